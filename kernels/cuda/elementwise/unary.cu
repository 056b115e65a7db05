#include "twingrad/kernels/cuda/elementwise/formula_functors.h"

namespace twingrad::detail::gpu {
namespace math {
#include "twingrad/kernels/math/unary.inc"
}  // namespace math

void add_unary_formulas(std::vector<FormulaKernel>& kernels) {
  add_formulas(kernels, "UnaryFormulas", math::UnaryFormulas{});
  add_formulas(kernels, "MixedUnaryFormulas", math::MixedUnaryFormulas{});
}

}  // namespace twingrad::detail::gpu
