// layer_norm along the last dim, forward and backward, by the method of
// kernels/cpu/normalize/layer_norm_simd.cc.
#include "twingrad/kernels/cuda/lines/states.h"

namespace twingrad::detail::gpu {
namespace {

struct Standardizer {
  TG_DEVICE double deviation(double x) const { return x - rough_mean - correction; }
  TG_DEVICE double operator()(double x) const { return deviation(x) * inverse_spread; }

  double rough_mean;
  double correction;
  /// One over the widest deviation, if that is above 1.
  double shrink;
  double inverse_spread;
};

struct Deviations {
  TG_DEVICE Deviations then(const Deviations& later) const {
    return {mean + later.mean, ::fmax(widest, later.widest)};
  }
  double mean;
  double widest;
};

template <class T>
Temporary<Standardizer> standardizers_of(const Lines& lines, const T* x, const Array& eps_array) {
  const double eps = number_in(eps_array).real();
  const double share = 1 / static_cast<double>(lines.rows);
  Temporary<Standardizer> memory(lines.count());
  Standardizer* const of = memory.get();
  fold_lines(
      lines, Sum<double>{}, [=] TG_DEVICE(Spot at) { return Sum<double>{x[at.element] * share}; },
      [=] TG_DEVICE(int64_t line, Sum<double> mean) { of[line].rough_mean = mean.value; });
  fold_lines(
      lines, Deviations{},
      [=] TG_DEVICE(Spot at) {
        const double deviation = x[at.element] - of[at.line].rough_mean;
        return Deviations{deviation * share, ::fabs(deviation)};
      },
      [=] TG_DEVICE(int64_t line, Deviations all) {
        of[line].correction = all.mean;
        of[line].shrink = 1 / ::fmax(all.widest, 1.0);
      });
  fold_lines(
      lines, Sum<double>{},
      [=] TG_DEVICE(Spot at) {
        const double scaled = of[at.line].deviation(x[at.element]) * of[at.line].shrink;
        return Sum<double>{scaled * scaled};
      },
      [=] TG_DEVICE(int64_t line, Sum<double> squares) {
        const double shrink = squares.value == 0 ? 1 : of[line].shrink;
        of[line].inverse_spread = shrink / ::sqrt(squares.value * share + eps * shrink * shrink);
      });
  return memory;
}

// (x, weight, bias, eps)
struct LayerNorm {
  template <class T>
  static void run(const Lines& lines, Arrays in, Arrays out) {
    const T* const x = data<T>(in[0]);
    const T* const weight = data<T>(in[1]);
    const T* const bias = data<T>(in[2]);
    const auto memory = standardizers_of(lines, x, in[3]);
    const Standardizer* const of = memory.get();
    map_lines(lines, data<T>(out[0]), [=] TG_DEVICE(Spot at) {
      const double y = of[at.line](x[at.element]) * (weight != nullptr ? weight[at.row] : 1);
      return bias != nullptr ? y + bias[at.row] : y;
    });
  }
};

// The means of the weighted cotangent h, and of h x̂.
struct Projections {
  TG_DEVICE Projections then(const Projections& later) const {
    return {mean + later.mean, slope + later.slope};
  }
  double mean;
  double slope;
};

// (g, x, weight, eps) to dx, and to g x̂, whose column sums are the weight's gradient.
struct LayerNormGrad {
  template <class T>
  static void run(const Lines& lines, Arrays in, Arrays out) {
    const T* const g = data<T>(in[0]);
    const T* const x = data<T>(in[1]);
    const T* const weight = data<T>(in[2]);
    const auto standardizers = standardizers_of(lines, x, in[3]);
    const Standardizer* const of = standardizers.get();
    if (out[1].defined()) {
      map_lines(lines, data<T>(out[1]),
                [=] TG_DEVICE(Spot at) { return g[at.element] * of[at.line](x[at.element]); });
    }
    if (!out[0].defined()) return;
    const auto count = static_cast<double>(lines.rows);
    const Temporary<Projections> memory(lines.count());
    Projections* const along = memory.get();
    fold_lines(
        lines, Projections{},
        [=] TG_DEVICE(Spot at) {
          const double h = g[at.element] * (weight != nullptr ? weight[at.row] : 1);
          return Projections{h, h * of[at.line](x[at.element])};
        },
        [=] TG_DEVICE(int64_t line, Projections sums) {
          along[line] = {sums.mean / count, sums.slope / count};
        });
    map_lines(lines, data<T>(out[0]), [=] TG_DEVICE(Spot at) {
      const double h = g[at.element] * (weight != nullptr ? weight[at.row] : 1);
      return (h - along[at.line].mean - of[at.line](x[at.element]) * along[at.line].slope) *
             of[at.line].inverse_spread;
    });
  }
};

}  // namespace

void add_layer_norm_kernels(KernelTable& table) {
  table.add_dense("layer_norm", by_dtype<OnLastDim<LayerNorm, 0>, kComputeFloats>);
  table.add_dense("layer_norm_grad", by_dtype<OnLastDim<LayerNormGrad, 0>, kComputeFloats>);
}

}  // namespace twingrad::detail::gpu
