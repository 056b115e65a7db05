#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "twingrad/core/containers/pooled_vector.h"

namespace twingrad::detail {

/// A flat table for inner loops, where a `HashMap` would allocate for each key. Keys are indices or
/// addresses, and are never removed. An allocation that throws leaves it as it was.
template <class Value>
class IntegerMap {
 public:
  explicit IntegerMap(std::size_t expected = 0) { reset(expected); }

  /// Empties it, in a time that follows `expected` and not the size that it had.
  void reset(std::size_t expected) {
    slots_.assign(std::bit_ceil(2 * expected + 2), Slot());
    size_ = 0;
  }

  /// The same without allocating.
  void shrink_to(std::size_t expected) noexcept {
    reset(std::min(expected, slots_.size() / 2 - 1));
  }

  /// The key's value, which starts as zero, and whether the key is new.
  std::pair<Value&, bool> emplace(std::int64_t key) {
    std::size_t at = position_of(key);
    if (slots_[at].key == key) return {slots_[at].value, false};
    if (2 * (size_ + 1) > slots_.size()) {
      grow();
      at = position_of(key);
    }
    ++size_;
    slots_[at].key = key;
    return {slots_[at].value, true};
  }
  Value& operator[](std::int64_t key) { return emplace(key).first; }

  const Value* find(std::int64_t key) const {
    const Slot& slot = slots_[position_of(key)];
    return slot.key == key ? &slot.value : nullptr;
  }

 private:
  static constexpr std::int64_t kVacant = -1;

  struct Slot {
    std::int64_t key = kVacant;
    Value value{};
  };

  // Linear probing from the top bits of the key times 2⁶⁴ over the golden ratio.
  std::size_t position_of(std::int64_t key) const {
    const std::uint64_t mask = slots_.size() - 1;
    std::size_t at = static_cast<std::uint64_t>(key) * 0x9E3779B97F4A7C15 >> std::countl_zero(mask);
    while (slots_[at].key != key && slots_[at].key != kVacant) at = (at + 1) & mask;
    return at;
  }

  [[gnu::noinline]] void grow() {
    PooledVector<Slot> others(2 * slots_.size());
    slots_.swap(others);
    for (const Slot& slot : others) {
      if (slot.key != kVacant) slots_[position_of(slot.key)] = slot;
    }
  }

  PooledVector<Slot> slots_;
  std::size_t size_ = 0;
};

}  // namespace twingrad::detail
