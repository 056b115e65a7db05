// Block kernels for float32 and float64, compiled once for each SIMD target.
#include <utility>

#include "twingrad/kernels/cpu/elementwise/blocks.h"
#include "twingrad/kernels/math/formula.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "twingrad/kernels/cpu/elementwise/blocks_simd.cc"
#include <hwy/foreach_target.h>

#include "twingrad/kernels/cpu/simd/pack_erf-inl.h"
#include "twingrad/kernels/cpu/simd/pack_pow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

template <class P>
struct Access {
  using Element = typename P::Element;
  static constexpr std::int64_t kLanes = P::kLanes;
  static HWY_INLINE P load(const Element* from) { return P::load(from); }
  static HWY_INLINE void store(P value, Element* to) { value.store(to); }
};

// The elements after the last whole pack go through the same loop, padded with a copy of the first,
// so an element's bits do not depend on its position.
template <class T>
HWY_NOINLINE void run_padded(BlockFunction loop, const Block& block) {
  constexpr std::int64_t kLanes = Pack<T>::kLanes;
  const std::int64_t left = block.size % kLanes;
  const std::int64_t whole = block.size - left;
  Block part = block;
  part.size = whole;
  if (whole > 0) loop(part);

  HWY_ALIGN T in[kMaxBlockInputs][kLanes];
  HWY_ALIGN T out[kMaxBlockOutputs][kLanes];
  for (int k = 0; k < kMaxBlockInputs; ++k) {
    if (block.in[k] == nullptr) continue;
    const T* const tail = static_cast<const T*>(block.in[k]) + whole;
    const Pack<T> first = hn::Set(Tag<T>(), *tail);
    (left == 1 ? first : Pack<T>::load(tail, left, first)).store(in[k]);
    part.in[k] = in[k];
  }
  for (int k = 0; k < kMaxBlockOutputs; ++k) {
    if (block.out[k] != nullptr) part.out[k] = out[k];
  }
  part.size = kLanes;
  loop(part);
  for (int k = 0; k < kMaxBlockOutputs; ++k) {
    if (block.out[k] == nullptr) continue;
    T* const tail = static_cast<T*>(block.out[k]) + whole;
    if (left == 1) {
      *tail = out[k][0];  // The next op could not read a masked store without a stall.
    } else {
      Pack<T>::load(out[k]).store(tail, left);
    }
  }
}

template <class T, BlockFunction Loop>
void any_size(const Block& block) {
  if (block.size % Pack<T>::kLanes == 0) return Loop(block);
  run_padded<T>(Loop, block);
}

#include "twingrad/kernels/cpu/elementwise/blocks.inc"
#include "twingrad/kernels/math/binary.inc"
#include "twingrad/kernels/math/unary.inc"

template <class T>
HWY_INLINE Pack<T> sigmoid(Pack<T> x) {
  return Sigmoid::value(x);
}

void add_blocks(std::vector<BlockKernel>& blocks) {
  add_formulas<Pack<float>>(blocks, UnaryFormulas{});
  add_formulas<Pack<float>>(blocks, BinaryFormulas{});
  add_formulas<Pack<double>>(blocks, UnaryFormulas{});
  add_formulas<Pack<double>>(blocks, BinaryFormulas{});
}

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twingrad::detail::cpu {

HWY_EXPORT(add_blocks);

void add_simd_blocks(std::vector<BlockKernel>& blocks) { HWY_DYNAMIC_DISPATCH(add_blocks)(blocks); }

}  // namespace twingrad::detail::cpu
#endif
