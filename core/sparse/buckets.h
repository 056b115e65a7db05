// Lists of numbers, sorted by a key.
#pragma once

#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

namespace twingrad::detail {

/// Puts `items[n]` into bucket `keys[n]`, and keeps their order.
class Buckets {
 public:
  Buckets(std::span<const std::int64_t> keys, std::span<const std::int64_t> items,
          std::int64_t count)
      : ends_(count + 1), items_(items.size()) {
    for (const std::int64_t key : keys) ++ends_[key + 1];
    std::exclusive_scan(ends_.begin(), ends_.end(), ends_.begin(), std::int64_t{0});
    for (std::size_t n = 0; n < keys.size(); ++n) items_[ends_[keys[n] + 1]++] = items[n];
  }

  std::int64_t count() const { return std::ssize(ends_) - 1; }
  std::span<const std::int64_t> operator[](std::int64_t key) const {
    return {items_.data() + ends_[key], items_.data() + ends_[key + 1]};
  }

 private:
  std::vector<std::int64_t> ends_;
  std::vector<std::int64_t> items_;
};

}  // namespace twingrad::detail
