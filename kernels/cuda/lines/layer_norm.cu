// layer_norm and rms_norm along the last dim, forward and backward, by the method of
// kernels/cpu/normalize/layer_norm_simd.cc.
#include "twingrad/kernels/cuda/lines/states.h"

namespace twingrad::detail::gpu {
namespace {

using math::chain_mul;

struct Standardizer {
  TG_DEVICE double deviation(double x) const { return x * scale - rough_mean - correction; }
  TG_DEVICE double operator()(double x) const { return deviation(x) * inverse_spread; }
  TG_DEVICE double over_spread(double g) const {
    return chain_mul(g, inverse_spread) * last_factor;
  }

  double scale;
  double rough_mean;
  double correction;
  double inverse_spread;
  double last_factor;
};

struct FirstLook {
  TG_DEVICE FirstLook then(const FirstLook& later) const {
    return {half_mean + later.half_mean, ::fmax(largest, later.largest)};
  }

  double half_mean;
  double largest;
};

template <class T>
Temporary<Standardizer> standardizers_of(const Lines& lines, const T* x, const Array& eps_array,
                                         bool centres) {
  const double eps = number_in(eps_array).real();
  const double least = std::max(std::sqrt(eps), 0x1p-1022);
  const double share = 1 / static_cast<double>(lines.rows);
  Temporary<Standardizer> memory(lines.count());
  Standardizer* const of = memory.get();
  fold_lines(
      lines, FirstLook{},
      [=] TG_DEVICE(Spot at) {
        return FirstLook{x[at.element] * (share / 2), ::fabs(double(x[at.element]))};
      },
      [=] TG_DEVICE(int64_t line, FirstLook all) {
        const double scale = ::ldexp(1.0, -::ilogb(::fmin(::fmax(all.largest, least), 0x1p1022)));
        of[line] = {scale, centres ? all.half_mean * scale * 2 : 0, 0, 0, 0};
      });
  if (centres) {
    fold_lines(
        lines, Sum<double>{},
        [=] TG_DEVICE(Spot at) { return Sum<double>{of[at.line].deviation(x[at.element])}; },
        [=] TG_DEVICE(int64_t line, Sum<double> all) {
          of[line].correction = all.value / double(lines.rows);
        });
  }
  fold_lines(
      lines, Sum<double>{},
      [=] TG_DEVICE(Spot at) {
        const double d = of[at.line].deviation(x[at.element]);
        return Sum<double>{d * d};
      },
      [=] TG_DEVICE(int64_t line, Sum<double> squares) {
        const bool is_constant = squares.value == 0 && of[line].scale * least < 1;
        const double scale = of[line].last_factor = is_constant ? 1 : of[line].scale;
        of[line].inverse_spread = 1 / ::sqrt(squares.value * share + eps * scale * scale);
      });
  return memory;
}

// (x, weight, bias, eps)
template <bool Centres>
struct LayerNorm {
  template <class T>
  static void run(const Lines& lines, Arrays in, Arrays out) {
    const T* const x = data<T>(in[0]);
    const T* const weight = data<T>(in[1]);
    const T* const bias = data<T>(in[2]);
    const auto memory = standardizers_of(lines, x, in[3], Centres);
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
template <bool Centres>
struct LayerNormGrad {
  template <class T>
  static void run(const Lines& lines, Arrays in, Arrays out) {
    const T* const g = data<T>(in[0]);
    const T* const x = data<T>(in[1]);
    const T* const weight = data<T>(in[2]);
    const auto standardizers = standardizers_of(lines, x, in[3], Centres);
    const Standardizer* const of = standardizers.get();
    if (out[1].defined()) {
      map_lines(lines, data<T>(out[1]), [=] TG_DEVICE(Spot at) {
        return chain_mul(g[at.element], of[at.line](x[at.element]));
      });
    }
    if (!out[0].defined()) return;
    const auto count = static_cast<double>(lines.rows);
    const Temporary<Projections> memory(lines.count());
    Projections* const along = memory.get();
    fold_lines(
        lines, Projections{},
        [=] TG_DEVICE(Spot at) {
          const double h = chain_mul(g[at.element], weight != nullptr ? weight[at.row] : 1);
          return Projections{h, chain_mul(h, of[at.line](x[at.element]))};
        },
        [=] TG_DEVICE(int64_t line, Projections sums) {
          along[line] = {Centres ? sums.mean / count : 0, sums.slope / count};
        });
    map_lines(lines, data<T>(out[0]), [=] TG_DEVICE(Spot at) {
      const double h = chain_mul(g[at.element], weight != nullptr ? weight[at.row] : 1);
      return of[at.line].over_spread(h - along[at.line].mean -
                                     chain_mul(along[at.line].slope, of[at.line](x[at.element])));
    });
  }
};

}  // namespace

void add_layer_norm_kernels(KernelTable& table) {
  table.add_dense("layer_norm", by_dtype<OnLastDim<LayerNorm<true>, 0>, kComputeFloats>);
  table.add_dense("layer_norm_grad", by_dtype<OnLastDim<LayerNormGrad<true>, 0>, kComputeFloats>);
  table.add_dense("rms_norm", by_dtype<OnLastDim<LayerNorm<false>, 0>, kComputeFloats>);
  table.add_dense("rms_norm_grad", by_dtype<OnLastDim<LayerNormGrad<false>, 0>, kComputeFloats>);
}

}  // namespace twingrad::detail::gpu
