// Memory that a kernel will need next. Work that is bound by arithmetic fetches it a few cache
// lines at a time, so that neither waits for the other.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace twingrad::detail::cpu {

inline constexpr std::int64_t kCacheLine = 64;
template <class T>
inline constexpr std::int64_t kPerLine = kCacheLine / sizeof(T);
/// Beyond this, a kernel's arrays are taken to be in no cache.
inline constexpr std::int64_t kCachedBytes = 1 << 20;
/// How far ahead of its use a row that an index names is fetched.
inline constexpr std::int64_t kRowsAhead = 24;

/// The locality that `__builtin_prefetch` takes for it.
inline constexpr int kIntoL2 = 2;

/// How many elements ahead a pass through memory fetches. The hardware's own prefetching falls
/// behind on stores, and among accesses in random places.
template <class T>
inline constexpr std::int64_t kStreamAhead = 4096 / sizeof(T);

/// The later place may lie past the end of the array.
template <class T>
[[gnu::always_inline]] inline void fetch_later(const T* now, std::int64_t elements) {
  const std::uintptr_t later = reinterpret_cast<std::uintptr_t>(now) + elements * sizeof(T);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave the array.
  __builtin_prefetch(reinterpret_cast<const void*>(later), 0, kIntoL2);
}

class Lookahead {
 public:
  using Range = std::span<const std::byte>;

  Lookahead() = default;
  explicit Lookahead(std::span<const Range> ranges) : ranges_(ranges) {}

  void fetch(std::int64_t lines) {
    for (; lines > 0 && !ranges_.empty(); --lines) {
      __builtin_prefetch(ranges_.front().data() + at_, 0, kIntoL2);
      at_ += kCacheLine;
      if (at_ < ranges_.front().size()) continue;
      ranges_ = ranges_.subspan(1);
      at_ = 0;
    }
  }

 private:
  std::span<const Range> ranges_;
  std::size_t at_ = 0;
};

}  // namespace twingrad::detail::cpu
