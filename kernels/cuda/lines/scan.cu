// Running sums, products and linear recurrences, and the gradients of products.
// kernels/cpu/reduce/scans.cc and products.cc have the formulas.
#include "twingrad/kernels/cuda/lines/states.h"

namespace twingrad::detail::gpu {
namespace {

template <class State, class Term, class Emit>
struct ScanLine {
  TG_DEVICE void operator()(Line& line) const { line.scan(order, empty, term, emit); }

  Line::Order order;
  State empty;
  Term term;
  Emit emit;
};

template <class State, class Term, class Emit>
void scan_lines(const Array& x, const Attrs& attrs, State empty, Term term, Emit emit) {
  for_each_line<State>(
      Lines::along(Axis(x.shape(), attrs.dim)), 1, Writes::kRows,
      ScanLine<State, Term, Emit>{{attrs.reverse, attrs.exclusive}, empty, term, emit});
}

struct Cumsum {
  template <class T>
  static void run(Arrays in, Arrays out, const Attrs& attrs) {
    using State = Total<T>;
    const T* const x = data<T>(in[0]);
    T* const y = data<T>(out[0]);
    scan_lines(
        in[0], attrs, State{}, [=] TG_DEVICE(Spot at) { return State::of(Wide<T>(x[at.element])); },
        [=] TG_DEVICE(Spot at, State total) { y[at.element] = T(total.over(1)); });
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
        in[0], attrs, State{Scaled<W>(W(1))},
        [=] TG_DEVICE(Spot at) { return State{Scaled<W>(W(x[at.element]))}; },
        [=] TG_DEVICE(Spot at, State product) { y[at.element] = T(W(product.value)); });
  }
};

// Calls `emit(spot, product)` with the conjugate product of the elements before each one.
template <class T, class Emit>
TG_DEVICE void products_before(Line& line, bool reverse, const T* x, const Emit& emit) {
  using math::conj;
  using W = Wide<T>;
  line.scan(
      {reverse, true}, Product<W>{Scaled<W>(W(1))},
      [&](Spot at) { return Product<W>{Scaled<W>(conj(W(x[at.element])))}; },
      [&](Spot at, const Product<W>& product) { emit(at, product.value); });
}

// (g, x): g times the product before each element and the product after it.
struct ProdGrad {
  template <class T>
  static void run(const Lines& lines, Arrays in, Arrays out) {
    using W = Wide<T>;
    const T* const g = data<T>(in[0]);
    const T* const x = data<T>(in[1]);
    const Stored<T> dx(out[0]);
    const Temporary<Scaled<W>> memory(in[1].numel());
    Scaled<W>* const before = memory.get();
    for_each_line<Product<W>>(lines, 2, Writes::kRows, [=] TG_DEVICE(Line & line) {
      products_before(line, false, x, [&](Spot at, Scaled<W> p) { before[at.element] = p; });
      products_before(line, true, x, [&](Spot at, Scaled<W> after) {
        const W factor(g[at.line]);
        dx.store(at.element,
                 factor == W(0) ? T(0) : T(W(Scaled<W>(factor) * before[at.element] * after)));
      });
      line.clear_gaps(dx);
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
        in[0], {.dim = attrs.dim, .reverse = attrs.reverse}, State{},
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
    const Lines lines = Lines::along(Axis(in[0].shape(), attrs.dim));
    const T* const g = data<T>(in[0]);
    const T* const x = data<T>(in[1]);
    T* const dx = data<T>(out[0]);
    const Temporary<Scaled<W>> memory(in[1].numel());
    Scaled<W>* const before = memory.get();
    const bool reverse = attrs.reverse;
    const int64_t last = reverse ? 0 : lines.rows - 1;
    const int64_t step = reverse ? -lines.columns : lines.columns;
    const int64_t lag = attrs.exclusive ? step : 0;  // From x[i] to G[i].
    for_each_line<State, Product<W>>(lines, 2, Writes::kRows, [=] TG_DEVICE(Line & line) {
      using math::conj;
      products_before(line, reverse, x, [&](Spot at, Scaled<W> p) { before[at.element] = p; });
      line.scan(
          {!reverse}, State{},
          [&](Spot at) {
            if (at.row == last) return State::of(W(0), lag != 0 ? W(0) : W(g[at.element]), true);
            return State::of(conj(W(x[at.element + step])), W(g[at.element + lag]), false);
          },
          [&](Spot at, const State& lambda) {
            dx[at.element] = T(W(chain_both(before[at.element], lambda.value)));
          });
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
