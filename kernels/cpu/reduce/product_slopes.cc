// The higher derivatives of a running product. Element i stands for x[i] + Σ εₘ vₘ[i], where the vₘ
// are directions and each εₘ squares to 0. A product of such numbers has a term for each subset of
// the directions, and the term of them all is the derivative along each in turn.
#include "twingrad/core/runtime/scratch.h"
#include "twingrad/kernels/cpu/reduce/running_products.h"

namespace twingrad::detail::cpu {
namespace {

using std::int64_t;

// The first `count` inputs, (x, optional starts, directions...), as factors whose terms are of type
// N.
template <class T, class N, bool Conjugates>
class Factors {
 public:
  Factors(Arrays in, std::size_t count)
      : x_(in[0].data<T>()), starts_(in[1].defined() ? in[1].data<bool>() : nullptr) {
    for (std::size_t m = 2; m < count; ++m) directions_.push_back(in[m].data<T>());
  }

  /// The terms of a product. Bit m of a term's position stands for direction m.
  int64_t terms() const { return int64_t{1} << directions_.size(); }
  bool starts_at(int64_t at) const { return starts_ != nullptr && starts_[at]; }

  void set(N* product, Wide<T> value) const {
    std::fill_n(product, terms(), N(Wide<T>(0)));
    product[0] = N(value);
  }

  void multiply(N* product, int64_t at) const {
    const N x = read(x_[at]);
    for (int64_t subset = terms() - 1; subset >= 0; --subset) {
      N term = times(product[subset], x);
      for (std::size_t m = 0; m < directions_.size(); ++m) {
        const int64_t others = subset & ~(int64_t{1} << m);
        if (others != subset) term = term + times(product[others], read(directions_[m][at]));
      }
      product[subset] = term;
    }
  }

 private:
  static N read(T x) { return Conjugates ? conjugate<N>(x) : N(Wide<T>(x)); }

  const T* x_;
  const bool* starts_;
  SmallVector<const T*, 4> directions_;
};

// Calls `visit(i, k, at, product)` with the running product at position i of line k.
template <class T, class N, bool Conjugates, class Lines, class Visit>
void run_factors(const Factors<T, N, Conjugates>& factors, const Lines& lines, bool exclusive,
                 const Visit& visit) {
  const Scratch<N> products(lines.width * factors.terms());
  for (int64_t i = 0; i < lines.length; ++i) {
    lines.forward(i, i + 1, [&](int64_t k, int64_t at) {
      N* const product = products.data() + k * factors.terms();
      if (i == 0 || factors.starts_at(at)) factors.set(product, 1);
      if (exclusive) visit(i, k, at, product);
      factors.multiply(product, at);
      if (!exclusive) visit(i, k, at, product);
    });
  }
}

// A plain run leaves a NaN where a zero should have absorbed one.
template <class T, class Lines>
bool has_no_nan(const Lines& lines, const T* y) {
  bool has_nan = false;
  lines.forward(0, lines.length,
                [&](int64_t /*k*/, int64_t at) { has_nan = has_nan || scalar::isnan(y[at]); });
  return !has_nan;
}

void cumprod_slope_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  visit_dtype<kComputeInexact>(in[0].dtype(), [&]<class T>() {
    T* const y = out[0].data<T>();
    along_dim<T>(in[0], attrs, [&]<class N>(const auto& lines, N /*one*/) {
      const Factors<T, N, false> factors(in, in.size());
      run_factors(factors, lines, attrs.exclusive,
                  [&](int64_t /*i*/, int64_t /*k*/, int64_t at, const N* product) {
                    y[at] = T(Wide<T>(product[factors.terms() - 1]));
                  });
      return has_no_nan(lines, y);
    });
  });
}

// The last input is g. As for `cumprod_grad`, dx[i] = P[i] λ[i].
void cumprod_slope_grad_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  visit_dtype<kComputeInexact>(in[0].dtype(), [&]<class T>() {
    using W = Wide<T>;
    const T* const g = in[in.size() - 1].data<T>();
    T* const dx = out[0].data<T>();
    along_dim<T>(in[0], attrs, [&]<class N>(const auto& lines, N /*one*/) {
      const Factors<T, N, true> factors(in, in.size() - 1);
      const int64_t terms = factors.terms();
      const Scratch<N> befores(lines.length * lines.width * terms);
      const auto before = [&](int64_t i, int64_t k) {
        return befores.data() + (i * lines.width + k) * terms;
      };
      run_factors(factors, lines, true,
                  [&](int64_t i, int64_t k, int64_t /*at*/, const N* product) {
                    std::copy_n(product, terms, before(i, k));
                  });

      const Scratch<N> lambdas(lines.width * terms);
      for (int64_t i = lines.length - 1; i >= 0; --i) {
        lines.forward(i, i + 1, [&](int64_t k, int64_t at) {
          N* const lambda = lambdas.data() + k * terms;
          if (i == lines.length - 1 || factors.starts_at(at + lines.step)) factors.set(lambda, 0);
          if (!attrs.exclusive) lambda[0] = lambda[0] + N(W(g[at]));
          N sum(W(0));
          for (int64_t subset = 0; subset < terms; ++subset)
            sum = sum + times(before(i, k)[subset], lambda[terms - 1 - subset]);
          dx[at] = T(W(sum));
          factors.multiply(lambda, at);
          if (attrs.exclusive) lambda[0] = lambda[0] + N(W(g[at]));
        });
      }
      return has_no_nan(lines, dx);
    });
  });
}

}  // namespace

void add_product_slope_kernels(KernelTable& table) {
  table.add_dense("cumprod_slope", cumprod_slope_kernel);
  table.add_dense("cumprod_slope_grad", cumprod_slope_grad_kernel);
}

}  // namespace twingrad::detail::cpu
