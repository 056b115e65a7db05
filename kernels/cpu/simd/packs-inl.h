// `Packs<T, N>`: N packs side by side, with the arithmetic of one.
#if defined(TWINGRAD_PACKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINGRAD_PACKS_INL_H
#undef TWINGRAD_PACKS_INL_H
#else
#define TWINGRAD_PACKS_INL_H
#endif

#include "twingrad/kernels/cpu/simd/pack_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

template <class T, int N>
struct Packs {
  using Half = std::conditional_t<N == 2, Pack<T>, Packs<T, N / 2>>;
  static constexpr std::int64_t kLanes = N * Pack<T>::kLanes;

  HWY_INLINE Packs(Half first = Half(), Half second = Half()) : low(first), high(second) {}

  static HWY_INLINE Packs load(const T* from) {
    return {Half::load(from), Half::load(from + kLanes / 2)};
  }
  HWY_INLINE void store(T* to) const {
    low.store(to);
    high.store(to + kLanes / 2);
  }

  HWY_INLINE Packs operator+(const Packs& b) const { return {low + b.low, high + b.high}; }
  HWY_INLINE Packs operator-(const Packs& b) const { return {low - b.low, high - b.high}; }
  HWY_INLINE Packs operator*(const Packs& b) const { return {low * b.low, high * b.high}; }

  Half low;
  Half high;
};

template <class T, int N>
HWY_INLINE Packs<T, N> chain_mul(const Packs<T, N>& g, const Packs<T, N>& slope) {
  return {chain_mul(g.low, slope.low), chain_mul(g.high, slope.high)};
}

template <class T, int N>
HWY_INLINE Packs<T, N> exp(const Packs<T, N>& x) {
  return {exp(x.low), exp(x.high)};
}

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
