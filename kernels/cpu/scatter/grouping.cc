// Turns indices or pointers into groups of rows, checking them on the way. Each line along the last
// dim of the index has rows and groups of its own, which are numbered after those of the line
// before. autograd/primitives/groups.h describes the results.
#include <algorithm>

#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/elementwise/copy.h"
#include "twingrad/kernels/cpu/kernel_table.h"

namespace twingrad::detail::cpu {
namespace {

using std::int64_t;

// How many rows ahead a counter in a random place is fetched.
constexpr int64_t kAhead = 32;

// (index) to (keys, bounds), and to `order` unless the index must be sorted. An empty `order` is
// left so.
template <bool Sorted>
void group_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  const Shape& shape = in[0].shape();
  const int64_t length = shape.back();
  const int64_t size = attrs.size;
  auto* const keys = out[0].data<int64_t>();
  auto* const bounds = out[1].data<int64_t>();
  copy(in[0], out[0].view(shape, contiguous_strides(shape)));
  clear(out[1]);
  for (int64_t first = 0, base = 0; first < in[0].numel(); first += length, base += size) {
    for (int64_t row = first; row < first + length; ++row) {
      const int64_t index = keys[row];
      if (const int64_t later = keys[std::min(row + kAhead, first + length - 1)];
          !Sorted && later >= 0 && later < size) {
        __builtin_prefetch(bounds + 2 * (base + later));
      }
      if (index < 0 || index >= size) {
        fail(ErrorCode::kIndex, "index", unravel(row, shape), " is ", index, ", but dim_size is ",
             size, "; indices must lie in [0, ", size, ")");
      }
      if (Sorted && row > first && base + index < keys[row - 1]) {
        fail(ErrorCode::kIndex, "index", unravel(row, shape), " is ", index, ", after ",
             keys[row - 1] - base, "; segment indices must be sorted, and scatter takes any order");
      }
      keys[row] = base + index;
      ++bounds[2 * keys[row] + 1];
    }
  }
  const bool sorts = !Sorted && out[2].numel() > 0;
  // A counting sort, in which each group's end serves as its cursor.
  for (int64_t group = 0, position = 0; 2 * group < out[1].numel(); ++group) {
    bounds[2 * group] = position;
    position += bounds[2 * group + 1];
    bounds[2 * group + 1] = sorts ? bounds[2 * group] : position;
  }
  if (sorts) {
    auto* const order = out[2].data<int64_t>();
    const int64_t last = out[0].numel() - 1;
    for (int64_t row = 0; row <= last; ++row) {
      __builtin_prefetch(bounds + 2 * keys[std::min(row + 2 * kAhead, last)]);
      __builtin_prefetch(order + bounds[2 * keys[std::min(row + kAhead, last)] + 1]);
      order[bounds[2 * keys[row] + 1]++] = row;
    }
  }
}

// (indptr) to (keys, bounds), for lines of `attrs.size` rows.
void group_by_pointers_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  const Array indptr = copy_of(in[0], kInt64);
  const auto* const pointers = indptr.data<int64_t>();
  const int64_t per_line = indptr.shape().back();
  for (int64_t i = 0; i < indptr.numel(); ++i) {
    if (pointers[i] < 0 || pointers[i] > attrs.size) {
      fail(ErrorCode::kIndex, "indptr", unravel(i, indptr.shape()), " is ", pointers[i],
           ", but there are ", attrs.size, " elements; pointers must lie in [0, ", attrs.size, "]");
    }
    if (i % per_line != 0 && pointers[i] < pointers[i - 1]) {
      fail(ErrorCode::kIndex, "indptr", unravel(i, indptr.shape()), " is ", pointers[i], ", after ",
           pointers[i - 1], "; pointers must be sorted");
    }
  }
  auto* const keys = out[0].data<int64_t>();
  auto* const bounds = out[1].data<int64_t>();
  const int64_t groups = out[1].shape()[0];
  int64_t covered = 0;
  for (int64_t group = 0; group < groups; ++group) {
    const int64_t line = group / (per_line - 1);
    const int64_t begin = bounds[2 * group] = line * attrs.size + pointers[group + line];
    const int64_t end = bounds[2 * group + 1] = line * attrs.size + pointers[group + line + 1];
    std::fill(keys + covered, keys + begin, groups);
    std::fill(keys + begin, keys + end, group);
    covered = end;
  }
  std::fill(keys + covered, keys + out[0].numel(), groups);
}

}  // namespace

void add_grouping_kernels(KernelTable& table) {
  table.add("group_by", group_kernel<false>);
  table.add("group_by_sorted", group_kernel<true>);
  table.add("group_by_pointers", group_by_pointers_kernel);
}

}  // namespace twingrad::detail::cpu
