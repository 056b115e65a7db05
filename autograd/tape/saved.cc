#include "twingrad/autograd/tape/saved.h"

#include <algorithm>

#include "twingrad/autograd/op/copies.h"
#include "twingrad/core/backend.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/core/views.h"
#include "twingrad/kernels/kernel.h"

namespace twingrad::detail {
namespace {

// Each element once, in the order of memory, so that a transposed or broadcast array needs no copy.
Array distinct_elements(const Array& array) {
  if (array.is_contiguous()) return array;
  Shape shape = array.shape();
  for (std::int64_t d = 0; d < array.rank(); ++d) {
    if (array.strides()[d] == 0) shape[d] = 1;
  }
  Dims order = first_dims(array.rank());
  std::sort(order.begin(), order.end(), [&](std::int64_t a, std::int64_t b) {
    return array.strides()[a] > array.strides()[b];
  });
  const Array sorted = permuted(array.view(shape, array.strides()), order);
  return sorted.is_contiguous() ? sorted : copy_of(sorted);
}

}  // namespace

std::uint32_t fingerprint_of(const Array& array) {
  if (array.numel() == 0) return 1;
  const Array hash = Array::empty({}, kInt64, array.device());
  array.device()
      .backend()
      .find_kernel("fingerprint")
      ->run({distinct_elements(array)}, {hash}, kNoAttrs);
  return std::max(static_cast<std::uint32_t>(*dense_on_host(hash).data<std::int64_t>()), 1U);
}

// If this is the only way to the storage, then no tape has saved any of it.
void hand_to_host(const Array& array) {
  array.prepare_write();
  if (array.host_may_write()) return;
  array.begin_host_access(array.is_exclusive() ? 0 : fingerprint_of(array.whole()));
}

bool Saved::host_has_written() const {
  return fingerprint != 0 ? fingerprint_of(array) != fingerprint
                          : fingerprint_of(array.whole()) != array.first_fingerprint();
}

}  // namespace twingrad::detail
