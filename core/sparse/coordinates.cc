#include "twingrad/core/sparse/coordinates.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <utility>

#include "twingrad/core/runtime/scratch.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {
namespace {

using std::int64_t;

// The counters and the cache lines that they write to stay in L2.
constexpr int kDigitBits = 11;

struct Keyed {
  int64_t key;
  int64_t entry;
};

// One stable pass of a radix sort.
void sort_by_digit(const Keyed* from, Keyed* to, int64_t count, int shift) {
  const auto digit = [shift](const Keyed& item) {
    return item.key >> shift & ((1 << kDigitBits) - 1);
  };
  std::array<int64_t, 1 << kDigitBits> next{};
  for (int64_t i = 0; i < count; ++i) ++next[digit(from[i])];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), int64_t{0});
  for (int64_t i = 0; i < count; ++i) to[next[digit(from[i])]++] = from[i];
}

}  // namespace

Coordinates::Coordinates(const Array& all, const Shape& shape, const Dims& dims)
    : shape_(sizes_at(shape, dims)), count_(all.shape()[1]) {
  for (const int64_t d : dims) lines_.push_back(indices_in(all) + d * count_);
}

Coordinates::Coordinates(const Array& all, const Shape& shape)
    : Coordinates(all, shape, first_dims(rank(shape))) {}

Array Coordinates::sorted_order() const {
  int64_t sorted = 1;
  while (sorted < count_ && std::is_lteq(compare(sorted - 1, *this, sorted))) ++sorted;
  if (sorted >= count_) return {};

  const Scratch<Keyed> memory(2 * count_);
  Keyed* items = memory.data();
  Keyed* spare = items + count_;
  for (int64_t i = 0; i < count_; ++i) items[i].entry = i;
  for (int64_t d = rank(shape_) - 1; d >= 0; --d) {
    for (int64_t i = 0; i < count_; ++i) items[i].key = lines_[d][items[i].entry];
    const auto bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(shape_[d] - 1)));
    for (int shift = 0; shift < bits; shift += kDigitBits) {
      sort_by_digit(items, spare, count_, shift);
      std::swap(items, spare);
    }
  }
  Array order = index_array({count_});
  for (int64_t i = 0; i < count_; ++i) indices_in(order)[i] = items[i].entry;
  return order;
}

Array Coordinates::of_entries(const int64_t* entries, int64_t length) const {
  Array taken = index_array({rank(shape_), length});
  int64_t* to = indices_in(taken);
  for (const int64_t* line : lines_) {
    to = std::transform(entries, entries + length, to, [line](int64_t i) { return line[i]; });
  }
  return taken;
}

Grouping::Grouping(const Coordinates& coordinates)
    : order(coordinates.sorted_order()), keys(index_array({coordinates.count()})) {
  int64_t* const key = indices_in(keys);
  const Scratch<int64_t> starts(coordinates.count() + 1);
  int64_t groups = 0;
  for (int64_t at = 0; at < coordinates.count(); ++at) {
    if (at == 0 || std::is_neq(coordinates.compare(entry(at - 1), coordinates, entry(at)))) {
      starts.data()[groups++] = at;
    }
    key[entry(at)] = groups - 1;
  }
  starts.data()[groups] = coordinates.count();
  bounds = index_array({groups, 2});
  for (int64_t group = 0; group < groups; ++group) {
    std::copy_n(starts.data() + group, 2, indices_in(bounds) + 2 * group);
  }
}

}  // namespace twingrad::detail
