#include "twingrad/kernels/cuda/elementwise/formula_functors.h"

namespace twingrad::detail::gpu {
namespace math {
#include "twingrad/kernels/math/binary.inc"
}  // namespace math

void add_binary_formulas(std::vector<FormulaKernel>& kernels) {
  add_formulas(kernels, "BinaryFormulas", math::BinaryFormulas{});
  add_formulas(kernels, "MixedBinaryFormulas", math::MixedBinaryFormulas{});
}

}  // namespace twingrad::detail::gpu
