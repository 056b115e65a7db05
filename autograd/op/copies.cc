#include "twingrad/autograd/op/copies.h"

#include <cstring>

#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/core/transfer.h"

namespace twingrad::detail {

Array copy_of(const Array& array) {
  if (!array.defined()) return array;
  array.settle();
  Array result = Array::empty(array.shape(), array.dtype(), array.device());
  kernel_on(array.device(), op<"cast">()).run({array}, {result}, kNoAttrs);
  return result;
}

Array dense_on_host(const Array& array) {
  return transferred(array.is_contiguous() ? array : copy_of(array), Device::cpu());
}

bool same_bits(const Array& a, const Array& b) {
  return a.numel() == 0 || std::memcmp(dense_on_host(a).bytes(), dense_on_host(b).bytes(),
                                       a.numel() * itemsize(a.dtype())) == 0;
}

}  // namespace twingrad::detail
