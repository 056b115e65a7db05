// Running sums, products and linear recurrences, and the gradients of products.
// kernels/cpu/reduce/scans.cc and products.cc have the formulas.
#include "twingrad/kernels/cuda/lines/states.h"

namespace twingrad::detail::gpu {
namespace {

Lines lines_of(const Array& x, const Attrs& attrs) {
  return Lines::along(Axis(x.shape(), attrs.dim)).reversed(attrs.reverse);
}

struct Cumsum {
  template <class T>
  static void run(Arrays in, Arrays out, const Attrs& attrs) {
    using State = Sum<Wide<T>>;
    const Lines lines = lines_of(in[0], attrs);
    if (std::is_integral_v<T> && lines.count() == 1 && !attrs.reverse)
      return integer_scan(in[0], out[0], attrs.exclusive);
    const T* const x = data<T>(in[0]);
    T* const y = data<T>(out[0]);
    scan_lines(
        lines, attrs.exclusive, State{},
        [=] TG_DEVICE(Spot at) { return State{Wide<T>(x[at.element])}; },
        [=] TG_DEVICE(Spot at, State total) { y[at.element] = T(total.value); });
  }
};

struct Cumprod {
  template <class T>
  static void run(Arrays in, Arrays out, const Attrs& attrs) {
    using W = Wide<T>;
    using State = Product<W>;
    const T* const x = data<T>(in[0]);
    T* const y = data<T>(out[0]);
    scan_lines(
        lines_of(in[0], attrs), attrs.exclusive, State{Scaled<W>(W(1))},
        [=] TG_DEVICE(Spot at) { return State{Scaled<W>(W(x[at.element]))}; },
        [=] TG_DEVICE(Spot at, State product) { y[at.element] = T(W(product.value)); });
  }
};

// For each element, the conjugate product of those before it.
template <class T>
Temporary<Scaled<Wide<T>>> products_before(const Lines& lines, const T* x) {
  using W = Wide<T>;
  using State = Product<W>;
  Temporary<Scaled<W>> memory(lines.batch * lines.rows * lines.columns);
  Scaled<W>* const before = memory.get();
  scan_lines(
      lines, true, State{Scaled<W>(W(1))},
      [=] TG_DEVICE(Spot at) {
        using math::conj;
        return State{Scaled<W>(conj(W(x[at.element])))};
      },
      [=] TG_DEVICE(Spot at, State product) { before[at.element] = product.value; });
  return memory;
}

// (g, x): g times the product before each element and the product after it.
struct ProdGrad {
  template <class T>
  static void run(const Lines& lines, Arrays in, Arrays out) {
    using W = Wide<T>;
    const T* const g = data<T>(in[0]);
    const auto forward = products_before(lines, data<T>(in[1]));
    const auto backward = products_before(lines.reversed(), data<T>(in[1]));
    const Scaled<W>* const before = forward.get();
    const Scaled<W>* const after = backward.get();
    map_lines(lines, data<T>(out[0]), [=] TG_DEVICE(Spot at) {
      return g[at.line] == T(0)
                 ? W(0)
                 : W(Scaled<W>(W(g[at.line])) * before[at.element] * after[at.element]);
    });
  }
};

struct DenseProdGrad {
  template <class T>
  static void run(Arrays in, Arrays out, const Attrs& attrs) {
    ProdGrad::run<T>(Lines::along(Axis(in[1].shape(), attrs.dim)), in, out);
  }
};

// (a, b, optional starts)
template <bool Absorbs>
struct LinearScan {
  template <class T>
  static void run(Arrays in, Arrays out, const Attrs& attrs) {
    using W = Wide<T>;
    using State = Affine<W, Absorbs>;
    const T* const a = data<T>(in[0]);
    const T* const b = data<T>(in[1]);
    const bool* const starts = data<bool>(in[2]);
    T* const h = data<T>(out[0]);
    scan_lines(
        lines_of(in[0], attrs), false, State{},
        [=] TG_DEVICE(Spot at) {
          return State::of(W(a[at.element]), W(b[at.element]),
                           starts != nullptr && starts[at.element]);
        },
        [=] TG_DEVICE(Spot at, State state) { h[at.element] = T(W(state.value)); });
  }
};

// (g, x)
struct CumprodGrad {
  template <class T>
  static void run(Arrays in, Arrays out, const Attrs& attrs) {
    using W = Wide<T>;
    using State = Affine<W, true>;
    const Lines lines = lines_of(in[0], attrs);
    const T* const g = data<T>(in[0]);
    const T* const x = data<T>(in[1]);
    T* const dx = data<T>(out[0]);
    const auto memory = products_before(lines, x);
    const Scaled<W>* const before = memory.get();
    const int64_t last = attrs.reverse ? 0 : lines.rows - 1;
    const int64_t step = attrs.reverse ? -lines.columns : lines.columns;
    const int64_t lag = attrs.exclusive ? step : 0;  // From x[i] to G[i].
    scan_lines(
        lines.reversed(), false, State{},
        [=] TG_DEVICE(Spot at) {
          using math::conj;
          if (at.row == last) return State::of(W(0), lag != 0 ? W(0) : W(g[at.element]), true);
          return State::of(conj(W(x[at.element + step])), W(g[at.element + lag]), false);
        },
        [=] TG_DEVICE(Spot at, State lambda) {
          dx[at.element] = T(W(chain_both(before[at.element], lambda.value)));
        });
  }
};

}  // namespace

void add_scan_kernels(KernelTable& table) {
  table.add_dense("cumsum", by_dtype<Cumsum, kAccumulated>);
  table.add_dense("cumprod", by_dtype<Cumprod, kAccumulated>);
  table.add_dense("cumprod_grad", by_dtype<CumprodGrad, kComputeInexact>);
  table.add_dense("linear_scan", by_dtype<LinearScan<false>, kAccumulated>);
  table.add_dense("chain_scan", by_dtype<LinearScan<true>, kComputeInexact>);
  table.add_dense("prod_grad", by_dtype<DenseProdGrad, kComputeInexact>);
  table.add_dense("group_prod_grad", by_dtype<OnGroups<ProdGrad>, kComputeInexact>);
}

}  // namespace twingrad::detail::gpu
