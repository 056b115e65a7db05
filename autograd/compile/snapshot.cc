#include "twingrad/autograd/compile/snapshot.h"

#include <cstring>

#include "twingrad/autograd/dispatch.h"
#include "twingrad/core/backend.h"

namespace twingrad::detail::compiler {
namespace {

std::size_t size_in_bytes(const Array& array) { return array.numel() * itemsize(array.dtype()); }

void copy_into(const Array& from, const Array& to) {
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
  if (!array.defined()) return array;
  Array result = Array::empty(array.shape(), array.dtype(), array.device());
  copy_into(array, result);
  return result;
}

bool same_bits(const Array& a, const Array& b) {
  return std::memcmp(dense_on_host(a).bytes(), dense_on_host(b).bytes(), size_in_bytes(a)) == 0;
}

void Snapshot::restore() const { copy_into(copy, live); }

}  // namespace twingrad::detail::compiler
