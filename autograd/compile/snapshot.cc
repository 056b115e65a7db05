#include "twingrad/autograd/compile/snapshot.h"

#include <cstring>

#include "twingrad/autograd/dispatch.h"
#include "twingrad/core/backend.h"

namespace twingrad::detail::compiler {
namespace {

std::size_t size_in_bytes(const Array& array) { return array.numel() * itemsize(array.dtype()); }

void copy(const Array& from, const Array& to) {
  kernel_on(to.device(), op<"cast">()).run({from}, {to}, kNoAttrs);
}

Array dense_on_host(const Array& array) {
  Array dense = array.is_contiguous() ? array : copy_of(array);
  if (dense.device().is_cpu()) return dense;
  Array host = Array::empty(dense.shape(), dense.dtype());
  dense.device().backend().copy(host.bytes(), dense.bytes(), size_in_bytes(dense));
  return host;
}

}  // namespace

Array copy_of(const Array& array) {
  Array result = Array::empty(array.shape(), array.dtype(), array.device());
  copy(array, result);
  return result;
}

bool same_bits(const Array& a, const Array& b) {
  return std::memcmp(dense_on_host(a).bytes(), dense_on_host(b).bytes(), size_in_bytes(a)) == 0;
}

// Latest first, so that the earliest value of each thing stays.
void Journal::undo() const {
  for (std::size_t i = arrays.size(); i-- > 0;) copy(arrays[i].copy, arrays[i].live);
  for (std::size_t i = objects.size(); i-- > 0;) {
    if (!objects[i].first.expired()) objects[i].second();
  }
}

}  // namespace twingrad::detail::compiler
