// `Pack<T>`: one SIMD vector of floats, with operators and literals, so that kernels read like
// their formulas. Highway includes this once per target, hence the toggling guard.
#if defined(TWINGRAD_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINGRAD_PACK_INL_H
#undef TWINGRAD_PACK_INL_H
#else
#define TWINGRAD_PACK_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstdint>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_MEM_OPS_MIGHT_FAULT && HWY_TARGET != HWY_SCALAR
// Part of a vector in halves, quarters and so on. `count` is less than its lanes, and a load leaves
// zeros in the others.
template <class D>
HWY_INLINE hn::Vec<D> load_part(D d, const hn::TFromD<D>* from, std::size_t count) {
  if constexpr (hn::MaxLanes(D()) == 1) {
    return hn::Zero(d);
  } else {
    const hn::Half<D> half;
    constexpr std::size_t kHalf = hn::MaxLanes(hn::Half<D>());
    if (count < kHalf) return hn::Combine(d, hn::Zero(half), load_part(half, from, count));
    return hn::Combine(d, load_part(half, from + kHalf, count - kHalf), hn::LoadU(half, from));
  }
}

template <class D>
HWY_INLINE void store_part(hn::Vec<D> v, D /*d*/, hn::TFromD<D>* to, std::size_t count) {
  if constexpr (hn::MaxLanes(D()) > 1) {
    const hn::Half<D> half;
    constexpr std::size_t kHalf = hn::MaxLanes(hn::Half<D>());
    if (count < kHalf) return store_part(hn::LowerHalf(half, v), half, to, count);
    hn::StoreU(hn::LowerHalf(half, v), half, to);
    store_part(hn::UpperHalf(half, v), half, to + kHalf, count - kHalf);
  }
}
#endif

template <class T>
struct Pack {
  using Element = T;
  using Tag = hn::ScalableTag<T>;
  static constexpr auto kLanes = static_cast<std::int64_t>(hn::MaxLanes(Tag()));

  HWY_INLINE Pack() : v(hn::Zero(Tag())) {}
  HWY_INLINE Pack(hn::Vec<Tag> vector) : v(vector) {}
  HWY_INLINE Pack(double value) : v(hn::Set(Tag(), static_cast<T>(value))) {}

  static HWY_INLINE Pack load(const T* from) { return hn::LoadU(Tag(), from); }
  HWY_INLINE void store(T* to) const { hn::StoreU(v, Tag(), to); }

  /// Touches only the first `count` elements, and fills the other lanes with `rest`.
  static HWY_INLINE Pack load(const T* from, std::int64_t count, Pack rest = Pack()) {
    if (count >= kLanes) return load(from);
#if HWY_TARGET == HWY_SCALAR
    return rest;
#elif HWY_MEM_OPS_MIGHT_FAULT
    return hn::IfThenElse(hn::FirstN(Tag(), count), load_part(Tag(), from, count), rest.v);
#else
    const auto first = hn::FirstN(Tag(), count);
    return hn::IfThenElse(first, hn::MaskedLoad(first, Tag(), from), rest.v);
#endif
  }

  HWY_INLINE void store(T* to, std::int64_t count) const {
    if (count >= kLanes) return store(to);
#if HWY_TARGET == HWY_SCALAR
    return;
#elif HWY_MEM_OPS_MIGHT_FAULT
    store_part(v, Tag(), to, count);
#else
    hn::BlendedStore(v, hn::FirstN(Tag(), count), Tag(), to);
#endif
  }

  /// This with zeros from lane `count` on.
  HWY_INLINE Pack first(std::int64_t count) const {
    return count >= kLanes ? v : hn::IfThenElseZero(hn::FirstN(Tag(), count), v);
  }

  HWY_INLINE T first_lane() const { return hn::GetLane(v); }
  HWY_INLINE T sum_of_lanes() const { return hn::GetLane(hn::SumOfLanes(Tag(), v)); }
  HWY_INLINE T max_of_lanes() const { return hn::GetLane(hn::MaxOfLanes(Tag(), v)); }

  hn::Vec<Tag> v;
};

template <class T>
inline constexpr bool kIsPack = false;
template <class T>
inline constexpr bool kIsPack<Pack<T>> = true;

/// The pack among two operands, of which the other may be a number.
template <class A, class B>
using PackOf = std::enable_if_t<kIsPack<A> || kIsPack<B>, std::conditional_t<kIsPack<A>, A, B>>;

// clang-format off
template <class A, class B, class P = PackOf<A, B>> HWY_INLINE P operator+(A a, B b) { return hn::Add(P(a).v, P(b).v); }
template <class A, class B, class P = PackOf<A, B>> HWY_INLINE P operator-(A a, B b) { return hn::Sub(P(a).v, P(b).v); }
template <class A, class B, class P = PackOf<A, B>> HWY_INLINE P operator*(A a, B b) { return hn::Mul(P(a).v, P(b).v); }
template <class A, class B, class P = PackOf<A, B>> HWY_INLINE P operator/(A a, B b) { return hn::Div(P(a).v, P(b).v); }
template <class T, class B> HWY_INLINE auto operator<(Pack<T> a, B b) { return hn::Lt(a.v, Pack<T>(b).v); }
template <class T, class B> HWY_INLINE auto operator<=(Pack<T> a, B b) { return hn::Le(a.v, Pack<T>(b).v); }
template <class T, class B> HWY_INLINE auto operator>(Pack<T> a, B b) { return hn::Gt(a.v, Pack<T>(b).v); }
template <class T, class B> HWY_INLINE auto operator>=(Pack<T> a, B b) { return hn::Ge(a.v, Pack<T>(b).v); }
template <class T> HWY_INLINE auto operator==(Pack<T> a, Pack<T> b) { return hn::Eq(a.v, b.v); }

template <class Mask> HWY_INLINE Mask logical_and(Mask a, Mask b) { return hn::And(a, b); }
template <class Mask> HWY_INLINE Mask logical_or(Mask a, Mask b) { return hn::Or(a, b); }
template <class T> HWY_INLINE auto isnan(Pack<T> x) { return hn::IsNaN(x.v); }

template <class T> HWY_INLINE Pack<T> operator-(Pack<T> x) { return hn::Neg(x.v); }
template <class T> HWY_INLINE Pack<T> abs(Pack<T> x) { return hn::Abs(x.v); }
template <class T> HWY_INLINE Pack<T> conj(Pack<T> x) { return x; }
template <class T> HWY_INLINE Pack<T> product(Pack<T> a, Pack<T> b) { return a * b; }
template <class T> HWY_INLINE Pack<T> quotient(Pack<T> a, Pack<T> b) { return a / b; }
template <class T> HWY_INLINE Pack<T> reciprocal(Pack<T> x) { return 1 / x; }
template <class T> HWY_INLINE Pack<T> sqrt(Pack<T> x) { return hn::Sqrt(x.v); }
// clang-format on

template <class Mask, class A, class B, class P = PackOf<A, B>>
HWY_INLINE P where(Mask condition, A a, B b) {
  return hn::IfThenElse(condition, P(a).v, P(b).v);
}

/// The products of the chain rule; see autograd/primitives/chain.h.
template <class T>
HWY_INLINE Pack<T> chain_mul(Pack<T> g, Pack<T> slope) {
  return where(g == Pack<T>(), g, g * slope);
}
template <class T>
HWY_INLINE Pack<T> chain_div(Pack<T> g, Pack<T> y) {
  return where(g == Pack<T>(), g, g / y);
}
template <class T>
HWY_INLINE Pack<T> chain_both(Pack<T> u, Pack<T> g) {
  return where(g == Pack<T>(), g, chain_mul(u, g));
}

/// Whether every lane holds such a number, so that a formula may skip its rare cases.
template <class T>
HWY_INLINE bool all_within(Pack<T> x, double low, double high) {
  return hn::AllTrue(typename Pack<T>::Tag(), hn::And(x >= low, x <= high));
}

/// a b + c, fused where the target can.
template <class T>
HWY_INLINE Pack<T> mul_add(Pack<T> a, Pack<T> b, Pack<T> c) {
  return hn::MulAdd(a.v, b.v, c.v);
}

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
