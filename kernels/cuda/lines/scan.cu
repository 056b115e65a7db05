// Running sums, products and linear recurrences, and the gradients of products.
// kernels/cpu/reduce/scan.cc has the formulas.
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

// Writes the running products to y or, given g, takes y to g conj(y product).
template <class T>
void running_products(const Lines& lines, bool exclusive, const T* x, T* y, const T* g = nullptr) {
  using W = Wide<T>;
  using State = Product<W>;
  scan_lines(
      lines, exclusive, State{W(1), 0},
      [=] TG_DEVICE(Spot at) { return State::of(W(x[at.element])); },
      [=] TG_DEVICE(Spot at, State product) {
        using math::conj;
        y[at.element] = T(g == nullptr ? product.value()
                                       : W(g[at.line]) * conj(W(y[at.element]) * product.value()));
      });
}

struct Cumprod {
  template <class T>
  static void run(Arrays in, Arrays out, const Attrs& attrs) {
    running_products(lines_of(in[0], attrs), attrs.exclusive, data<T>(in[0]), data<T>(out[0]));
  }
};

// (g, x): g times the product before each element and the product after it.
struct ProdGrad {
  template <class T>
  static void run(const Lines& lines, Arrays in, Arrays out) {
    if (lines.keys != nullptr) clear(out[0]);
    running_products(lines, true, data<T>(in[1]), data<T>(out[0]));
    running_products(lines.reversed(), true, data<T>(in[1]), data<T>(out[0]), data<T>(in[0]));
  }
};

struct DenseProdGrad {
  template <class T>
  static void run(Arrays in, Arrays out, const Attrs& attrs) {
    ProdGrad::run<T>(Lines::along(Axis(in[1].shape(), attrs.dim)), in, out);
  }
};

// (a, b, optional starts)
struct LinearScan {
  template <class T>
  static void run(Arrays in, Arrays out, const Attrs& attrs) {
    using W = Wide<T>;
    using State = Affine<W>;
    const T* const a = data<T>(in[0]);
    const T* const b = data<T>(in[1]);
    const bool* const starts = data<bool>(in[2]);
    T* const h = data<T>(out[0]);
    scan_lines(
        lines_of(in[0], attrs), false, State{},
        [=] TG_DEVICE(Spot at) {
          return State{Product<W>::of(W(a[at.element])), W(b[at.element]),
                       starts != nullptr && starts[at.element]};
        },
        [=] TG_DEVICE(Spot at, State state) { h[at.element] = T(state.value); });
  }
};

// With finite inputs, a zero factor cancels everything beyond it, even an overflow.
struct Survey {
  TG_DEVICE Survey then(const Survey& later) const {
    return {is_finite && later.is_finite, first_zero >= 0 ? first_zero : later.first_zero};
  }

  bool is_finite;
  /// Its row, or negative.
  int64_t first_zero;
};

// (g, x, y)
struct CumprodGrad {
  template <class T>
  static void run(Arrays in, Arrays out, const Attrs& attrs) {
    using W = Wide<T>;
    using State = Affine<W>;
    const Lines lines = lines_of(in[0], attrs);
    const T* const g = data<T>(in[0]);
    const T* const x = data<T>(in[1]);
    const T* const y = data<T>(in[2]);
    T* const dx = data<T>(out[0]);

    const Temporary<Survey> memory(lines.count());
    Survey* const surveys = memory.get();
    fold_lines(
        lines, Survey{},
        [=] TG_DEVICE(Spot at) {
          return Survey{is_finite(x[at.element]) && is_finite(g[at.element]),
                        x[at.element] == T(0) ? at.row : -1};
        },
        [=] TG_DEVICE(int64_t line, Survey survey) { surveys[line] = survey; });

    const int64_t ahead = attrs.reverse ? -1 : 1;
    const int64_t first = attrs.reverse ? lines.rows - 1 : 0;
    const int64_t step = ahead * lines.columns;
    const int64_t lag = attrs.exclusive ? step : 0;  // From x[i] to G[i].
    scan_lines(
        lines.reversed(), false, State{},
        [=] TG_DEVICE(Spot at) {
          using math::conj;
          if (at.row == lines.rows - 1 - first)
            return State{{}, lag != 0 ? W(0) : W(g[at.element]), true};
          const W next = W(x[at.element + step]);
          return State{Product<W>::of(conj(next)), W(g[at.element + lag]),
                       surveys[at.line].is_finite && next == W(0)};
        },
        [=] TG_DEVICE(Spot at, State lambda) {
          using math::conj;
          const Survey survey = surveys[at.line];
          if (at.row == first) {
            dx[at.element] = T(lambda.value);
            return;
          }
          const W before = W(y[at.element + lag - step]);
          const bool is_behind_zero =
              survey.first_zero >= 0 && (at.row - survey.first_zero) * ahead > 0;
          const bool vanishes =
              survey.is_finite && (is_behind_zero || before == W(0) || lambda.value == W(0));
          dx[at.element] = vanishes ? T(0) : T(conj(before) * lambda.value);
        });
  }
};

}  // namespace

void add_scan_kernels(KernelTable& table) {
  table.add_dense("cumsum", by_dtype<Cumsum, kAccumulated>);
  table.add_dense("cumprod", by_dtype<Cumprod, kAccumulated>);
  table.add_dense("cumprod_grad", by_dtype<CumprodGrad, kComputeInexact>);
  table.add_dense("linear_scan", by_dtype<LinearScan, kAccumulated>);
  table.add_dense("prod_grad", by_dtype<DenseProdGrad, kComputeInexact>);
  table.add_dense("group_prod_grad", by_dtype<OnGroups<ProdGrad>, kComputeInexact>);
}

}  // namespace twingrad::detail::gpu
