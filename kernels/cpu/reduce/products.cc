// Products along a dim and over groups, and their gradients. Nothing divides, so zeros need no
// care.
#include "twingrad/core/runtime/scratch.h"
#include "twingrad/kernels/cpu/reduce/running_products.h"

namespace twingrad::detail::cpu {
namespace {

using std::int64_t;

// Fills `before` with the conjugate product before each position, in the order of `forward`.
// Returns whether no product is NaN.
template <class T, class Lines, class N>
bool products_before(const Lines& lines, const T* x, N one, N* before) {
  Carry<N> total(lines, one);
  for (int64_t i = 0; i < lines.length; ++i, before += lines.width) {
    lines.forward(i, i + 1, [&](int64_t k, int64_t at) {
      before[k] = total[k];
      total[k] = total[k] * conjugate<N>(x[at]);
    });
  }
  bool has_nan = false;
  for (int64_t k = 0; k < lines.width; ++k) has_nan = has_nan || scalar::isnan(Wide<T>(total[k]));
  return !has_nan;
}

void cumprod_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  visit_dtype<kAccumulated>(in[0].dtype(), [&]<class T>() {
    along_dim<T>(in[0], attrs, [&](const auto& lines, auto one) {
      running(lines, in[0].data<T>(), out[0].data<T>(), attrs.exclusive, one, std::multiplies());
      return true;
    });
  });
}

// (g, x): dx[i] = P[i] λ[i], where P[i] is the product before i, λ[i] = G[i] + x[i+1] λ[i+1], and G
// is g, or g shifted by one for an exclusive product.
void cumprod_grad_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  visit_dtype<kComputeInexact>(in[0].dtype(), [&]<class T>() {
    const auto kernel = [g = in[0].data<T>(), x = in[1].data<T>(), dx = out[0].data<T>(),
                         exclusive = attrs.exclusive]<class N>(const auto& lines, N one) {
      using W = Wide<T>;
      const Scratch<N> products(lines.length * lines.width);
      bool is_done = products_before(lines, x, one, products.data());
      const int64_t last = lines.length - 1;
      const int64_t shift = exclusive ? 0 : -lines.step;  // From x[i] to G[i-1].
      Carry<N> lambda(lines, N(W(0)));
      lines.forward(last, last + 1,
                    [&](int64_t k, int64_t at) { lambda[k] = N(W(exclusive ? 0 : g[at])); });
      for (int64_t i = last; i > 0; --i) {
        const N* const before = products.data() + i * lines.width;
        lines.forward(i, i + 1, [&](int64_t k, int64_t at) {
          dx[at] = T(W(times(before[k], lambda[k])));
          lambda[k] = N(W(g[at + shift])) + times(conjugate<N>(x[at]), lambda[k]);
        });
      }
      lines.forward(0, 1, [&](int64_t k, int64_t at) {
        dx[at] = T(W(lambda[k]));
        is_done = is_done && !scalar::isnan(dx[at]);
      });
      return is_done;
    };
    along_dim<T>(in[0], attrs, kernel);
  });
}

// The two kernels below take a `result_of(k)`: where line k has its product, or its cotangent.
template <class T, class Lines, class N, class ResultOf>
bool multiply(const Lines& lines, N one, const T* x, T* y, const ResultOf& result_of) {
  Carry<N> total(lines, one);
  lines.forward(0, lines.length,
                [&](int64_t k, int64_t at) { total[k] = total[k] * N(Wide<T>(x[at])); });
  for (int64_t k = 0; k < lines.width; ++k) y[result_of(k)] = T(Wide<T>(total[k]));
  return true;
}

// (g, x): g times the product before each element and the product after it.
template <class T, class Lines, class N, class ResultOf>
bool multiply_others(const Lines& lines, N one, Arrays in, T* dx, const ResultOf& result_of) {
  using W = Wide<T>;
  const T* const g = in[0].data<T>();
  const T* const x = in[1].data<T>();
  const Scratch<N> products(lines.length * lines.width);
  products_before(lines, x, one, products.data());
  Carry<N> after(lines, one);
  for (int64_t k = 0; k < lines.width; ++k) after[k] = N(W(g[result_of(k)]));
  for (int64_t i = lines.length - 1; i >= 0; --i) {
    const N* const before = products.data() + i * lines.width;
    lines.forward(i, i + 1, [&](int64_t k, int64_t at) {
      dx[at] = T(W(before[k] * after[k]));
      after[k] = after[k] * conjugate<N>(x[at]);
    });
  }
  for (int64_t k = 0; k < lines.width; ++k) {
    for (int64_t i = 0; g[result_of(k)] == T(0) && i < lines.length; ++i) dx[lines.at(i, k)] = 0;
  }
  return true;
}

// Up to `kMaxBundle` columns of the rows of one group.
struct GroupLines {
  int64_t at(int64_t i, int64_t k) const {
    return first + (order != nullptr ? order[begin + i] : begin + i) * columns + k;
  }

  template <class F>
  void forward(int64_t from, int64_t to, const F& f) const {
    for (int64_t i = from; i < to; ++i) {
      for (int64_t k = 0, row = at(i, 0); k < width; ++k) f(k, row + k);
    }
  }

  const int64_t* order;
  int64_t columns;
  int64_t first;
  int64_t begin;
  int64_t length;
  int64_t width;
};

template <bool IsGrad, class T, class Lines, class ResultOf>
void run_product(const Lines& all, Arrays in, const Array& out, const ResultOf& result_of) {
  run_on_lines<T>(all, [&](const Lines& lines, auto one) {
    if constexpr (IsGrad) {
      return multiply_others(lines, one, in, out.data<T>(), result_of);
    } else {
      return multiply(lines, one, in[0].data<T>(), out.data<T>(), result_of);
    }
  });
}

template <bool IsGrad>
void prod_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  const Array& x = in[IsGrad ? 1 : 0];
  const Axis axis(x.shape(), attrs.dim);
  const HostFlags kept;
  visit_dtype<(IsGrad ? kComputeInexact : kAccumulated)>(x.dtype(), [&]<class T>() {
    if (axis.length == 0) std::fill_n(out[0].data<T>(), out[0].numel(), T(1));
    for_each_bundle(axis, false, [&](const auto& lines) {
      const int64_t first =
          lines.first / (axis.length * axis.inner) * axis.inner + lines.first % axis.inner;
      run_product<IsGrad, T>(lines, in, out[0], [=](int64_t k) { return first + k; });
    });
  });
}

// The last three inputs are the groups; see autograd/primitives/groups.h.
template <bool IsGrad>
void group_prod_kernel(Arrays in, Arrays out, const Attrs& /*attrs*/) {
  const Axis axis(in[in.size() - 4].shape(), 1);
  const int64_t groups = in[in.size() - 2].shape()[0];
  const auto* const bounds = in[in.size() - 2].data<int64_t>();
  const Array& order = in[in.size() - 1];
  const HostFlags kept;
  visit_dtype<(IsGrad ? kComputeInexact : kAccumulated)>(in[0].dtype(), [&]<class T>() {
    const int64_t work = 4 * (axis.length / std::max<int64_t>(groups, 1) + 8) * axis.inner;
    parallel_for(axis.outer * groups, work, [&](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) {
        const int64_t* const range = bounds + 2 * (line % groups);
        for (int64_t column = 0; column < axis.inner; column += kMaxBundle) {
          const GroupLines lines{order.defined() ? order.data<int64_t>() : nullptr,
                                 axis.inner,
                                 line / groups * axis.length * axis.inner + column,
                                 range[0],
                                 range[1] - range[0],
                                 std::min(kMaxBundle, axis.inner - column)};
          run_product<IsGrad, T>(lines, in, out[0],
                                 [=](int64_t k) { return line * axis.inner + column + k; });
        }
      }
    });
  });
}

}  // namespace

void add_product_kernels(KernelTable& table) {
  table.add_dense("cumprod", cumprod_kernel);
  table.add_dense("cumprod_grad", cumprod_grad_kernel);
  table.add_dense("prod", prod_kernel<false>);
  table.add_dense("prod_grad", prod_kernel<true>);
  table.add_dense("group_prod", group_prod_kernel<false>);
  table.add_dense("group_prod_grad", group_prod_kernel<true>);
}

}  // namespace twingrad::detail::cpu
