// Block kernels as plain loops, which the compiler vectorizes where it can.
#include <utility>

#include "twingrad/kernels/cpu/elementwise/blocks.h"
#include "twingrad/kernels/math/formula.h"
#include "twingrad/kernels/math/scalar.h"

namespace twingrad::detail::scalar {
namespace {

using cpu::Block;
using cpu::BlockKernel;
using cpu::kMaxBlockInputs;
using cpu::kMaxBlockOutputs;

template <class T>
struct Access {
  using Element = T;
  static constexpr std::int64_t kLanes = 1;
  static T load(const T* from) { return *from; }
  static void store(T value, T* to) { *to = value; }
};

// As bytes, which the compiler can vectorize.
template <>
bool Access<bool>::load(const bool* from) {
  return *reinterpret_cast<const unsigned char*>(from) != 0;
}

template <class T, cpu::BlockFunction Loop>
constexpr cpu::BlockFunction any_size = Loop;

#include "twingrad/kernels/cpu/elementwise/blocks.inc"
#include "twingrad/kernels/math/binary.inc"
#include "twingrad/kernels/math/unary.inc"

template <class T>
void add_blocks(std::vector<BlockKernel>& blocks) {
  add_formulas<T>(blocks, MixedUnaryFormulas{});
  add_formulas<T>(blocks, MixedBinaryFormulas{});
  if constexpr (!std::is_floating_point_v<T>) {
    add_formulas<T>(blocks, UnaryFormulas{});
    add_formulas<T>(blocks, BinaryFormulas{});
  }
}

}  // namespace
}  // namespace twingrad::detail::scalar

namespace twingrad::detail::cpu {

void add_scalar_blocks(std::vector<BlockKernel>& blocks) {
  scalar::add_blocks<bool>(blocks);
  scalar::add_blocks<std::int32_t>(blocks);
  scalar::add_blocks<std::int64_t>(blocks);
  scalar::add_blocks<float>(blocks);
  scalar::add_blocks<double>(blocks);
  scalar::add_blocks<std::complex<float>>(blocks);
  scalar::add_blocks<std::complex<double>>(blocks);
}

}  // namespace twingrad::detail::cpu
