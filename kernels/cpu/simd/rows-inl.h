// Helpers for fused kernels that make a few passes over each row of a contiguous array.
#if defined(TWINGRAD_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINGRAD_ROWS_INL_H
#undef TWINGRAD_ROWS_INL_H
#else
#define TWINGRAD_ROWS_INL_H
#endif

#include "twingrad/core/runtime/parallel.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/cpu/simd/lookahead.h"
#include "twingrad/kernels/cpu/simd/pack_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

/// Steps through a row a pack at a time; the last may be partial.
template <class T>
class Chunk {
 public:
  explicit Chunk(std::int64_t length) : length_(length) {}
  /// Only from element `first` on. Each access also fetches the element `ahead` places later.
  Chunk(std::int64_t first, std::int64_t length, std::int64_t ahead = 0)
      : length_(length), at_(first), ahead_(ahead) {}

  HWY_INLINE std::int64_t position() const { return at_; }
  HWY_INLINE explicit operator bool() const { return at_ < length_; }
  HWY_INLINE void operator++() { at_ += Pack<T>::kLanes; }

  HWY_INLINE Pack<T> load(const T* row, Pack<T> rest = Pack<T>()) const {
    fetch_ahead(row);
    return Pack<T>::load(row + at_, length_ - at_, rest);
  }
  HWY_INLINE void store(Pack<T> value, T* row) const {
    fetch_ahead(row);
    value.store(row + at_, length_ - at_);
  }
  /// `value` with zeros in the lanes past the row's end.
  HWY_INLINE Pack<T> inside(Pack<T> value) const { return value.first(length_ - at_); }

 private:
  HWY_INLINE void fetch_ahead(const T* row) const {
    if (ahead_ != 0) fetch_later(row + at_, ahead_);
  }

  std::int64_t length_;
  std::int64_t at_ = 0;
  std::int64_t ahead_ = 0;
};

/// A sum that moves its lanes into a float64 now and then, so that long rows do not drift.
template <class T>
class Total {
 public:
  // NOLINTNEXTLINE(modernize-use-equals-default): a defaulted one lacks the target's attributes.
  HWY_INLINE Total() {}

  HWY_INLINE void add(Pack<T> terms) {
    recent_ = recent_ + terms;
    if (++count_ % 32 != 0) return;
    earlier_ += recent_.sum_of_lanes();
    recent_ = Pack<T>();
  }
  HWY_INLINE double value() const { return earlier_ + recent_.sum_of_lanes(); }

 private:
  Pack<T> recent_;
  double earlier_ = 0;
  unsigned count_ = 0;
};

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
