// Running sums, products and linear recurrences, and the gradients of products.
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/cpu/reduce/lines.h"
#include "twingrad/kernels/math/scalar.h"

namespace twingrad::detail::cpu {
namespace {

using scalar::conj;
using scalar::is_finite;

template <class State, class T, class Combine>
void running(const T* x, T* y, const Axis& axis, const Attrs& attrs, State identity,
             Combine combine) {
  for_each_bundle(axis, attrs.reverse, [=, exclusive = attrs.exclusive](const auto& lines) {
    // An exclusive scan is an inclusive one written a step later.
    const std::int64_t lag = exclusive ? lines.step : 0;
    if (exclusive) lines.forward(0, 1, [&](auto /*k*/, std::int64_t at) { y[at] = T(identity); });
    Carry<State> total(lines, identity);
    lines.forward(0, lines.length - (exclusive ? 1 : 0), [&](std::int64_t k, std::int64_t at) {
      total[k] = combine(total[k], State(x[at]));
      y[at + lag] = T(total[k]);
    });
  });
}

void cumsum_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  visit_dtype<kAccumulated>(in[0].dtype(), [&]<class T>() {
    running(in[0].data<T>(), out[0].data<T>(), Axis(in[0].shape(), attrs.dim), attrs, Wide<T>(0),
            std::plus());
  });
}

void cumprod_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  visit_dtype<kAccumulated>(in[0].dtype(), [&]<class T>() {
    running(in[0].data<T>(), out[0].data<T>(), Axis(in[0].shape(), attrs.dim), attrs, Wide<T>(1),
            std::multiplies());
  });
}

// (a, b, optional starts). A start forgets the state, as a factor of 0 would not if that were inf.
void linear_scan_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  visit_dtype<kAccumulated>(in[0].dtype(), [&]<class T>() {
    const T* const a = in[0].data<T>();
    const T* const b = in[1].data<T>();
    const bool* const starts = in[2].defined() ? in[2].data<bool>() : nullptr;
    T* const h = out[0].data<T>();
    for_each_bundle(Axis(in[0].shape(), attrs.dim), attrs.reverse, [=](const auto& lines) {
      Carry<Wide<T>> state(lines, 0);
      lines.forward(0, 1, [&](std::int64_t k, std::int64_t at) { state[k] = h[at] = b[at]; });
      lines.forward(1, lines.length, [&](std::int64_t k, std::int64_t at) {
        state[k] = starts != nullptr && starts[at] ? Wide<T>(b[at])
                                                   : Wide<T>(a[at]) * state[k] + Wide<T>(b[at]);
        h[at] = T(state[k]);
      });
    });
  });
}

// dx[i] = P[i] λ[i], where P[i] is the product before i, λ[i] = G[i] + x[i+1] λ[i+1], and G is g,
// or g shifted by one for an exclusive product. P is read from the output y, so nothing divides.
template <class T>
struct CumprodGrad {
  using W = Wide<T>;
  const T* g;
  const T* x;
  const T* y;
  T* dx;
  bool exclusive;

  template <class Lines>
  void operator()(const Lines& lines) const {
    const Lines back = lines.reversed();
    const std::int64_t shift = exclusive ? 0 : -lines.step;  // From x[i] to G[i-1] and to P[i].
    const std::int64_t last = lines.length - 1;
    Carry<W> lambda(lines, 0);
    if (!exclusive) back.forward(0, 1, [&](std::int64_t k, std::int64_t at) { lambda[k] = g[at]; });
    back.forward(0, last, [&](std::int64_t k, std::int64_t at) {
      dx[at] = T(conj(W(y[at + shift])) * lambda[k]);
      lambda[k] = W(g[at + shift]) + conj(W(x[at])) * lambda[k];
    });
    lines.forward(0, 1, [&](std::int64_t k, std::int64_t at) { dx[at] = T(lambda[k]); });

    // Whatever overflowed has stayed in λ or y to the end of its line.
    for (std::int64_t k = 0; k < lines.width; ++k) {
      if (is_finite(lambda[k]) && is_finite(y[lines.at(last, k)])) continue;
      redo_with_absorbing_zeros({lines.at(0, k), lines.step, lines.length, {}, {}}, shift);
    }
  }

  // With finite inputs, a zero factor cancels everything beyond it, even an overflow.
  [[gnu::noinline]] void redo_with_absorbing_zeros(const Bundle<Constant<1>, Constant<1>>& line,
                                                   std::int64_t shift) const {
    std::int64_t first_zero = line.length;
    for (std::int64_t i = line.length - 1; i >= 0; --i) {
      const std::int64_t at = line.at(i, 0);
      if (!is_finite(x[at]) || !is_finite(g[at])) return;
      if (x[at] == T(0)) first_zero = i;
    }
    const auto times = [](W a, W b) { return a == W(0) || b == W(0) ? W(0) : conj(a) * b; };
    W lambda = exclusive ? T(0) : g[line.at(line.length - 1, 0)];
    for (std::int64_t i = line.length - 1; i > 0; --i) {
      const std::int64_t at = line.at(i, 0);
      dx[at] = i > first_zero ? T(0) : T(times(y[at + shift], lambda));
      lambda = W(g[at + shift]) + times(x[at], lambda);
    }
    dx[line.first] = T(lambda);
  }
};

void cumprod_grad_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  visit_dtype<kComputeInexact>(in[0].dtype(), [&]<class T>() {
    for_each_bundle(Axis(in[0].shape(), attrs.dim), attrs.reverse,
                    CumprodGrad<T>{in[0].data<T>(), in[1].data<T>(), in[2].data<T>(),
                                   out[0].data<T>(), attrs.exclusive});
  });
}

// g times the product before each element and the product after it. g has length 1 along the dim.
void prod_grad_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  visit_dtype<kComputeInexact>(in[1].dtype(), [&]<class T>() {
    const T* const x = in[1].data<T>();
    T* const dx = out[0].data<T>();
    const Axis axis(in[1].shape(), attrs.dim);
    for_each_bundle(axis, false, [&](const auto& lines) {
      Carry<Wide<T>> before(lines, 1);
      lines.forward(0, lines.length, [&](std::int64_t k, std::int64_t at) {
        dx[at] = T(before[k]);
        before[k] *= x[at];
      });
      Carry<T> g(lines, 0);
      lines.forward(0, 1, [&](std::int64_t k, std::int64_t at) {
        g[k] = in[0].data<T>()[at / (axis.length * axis.inner) * axis.inner + at % axis.inner];
      });
      Carry<Wide<T>> after(lines, 1);
      lines.reversed().forward(0, lines.length, [&](std::int64_t k, std::int64_t at) {
        dx[at] = T(Wide<T>(g[k]) * conj(Wide<T>(dx[at]) * after[k]));
        after[k] *= x[at];
      });
    });
  });
}

}  // namespace

void add_scan_kernels(KernelTable& table) {
  table.add_dense("cumsum", cumsum_kernel);
  table.add_dense("cumprod", cumprod_kernel);
  table.add_dense("cumprod_grad", cumprod_grad_kernel);
  table.add_dense("linear_scan", linear_scan_kernel);
  table.add_dense("prod_grad", prod_grad_kernel);
}

}  // namespace twingrad::detail::cpu
