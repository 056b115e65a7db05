#include "twingrad/train/parameters.h"

#include <cmath>

#include "twingrad/autograd/tensor_impl.h"
#include "twingrad/core/fail.h"

namespace twingrad::detail {

const void* identity_of(const Tensor& x) { return TensorImpl::of(x).get(); }

Tensor live_grad(const Tensor& parameter) {
  checked_array(parameter);
  return parameter.requires_grad() ? parameter.grad() : Tensor();
}

void require_nonnegative(const char* name, double value) {
  if (value >= 0 && std::isfinite(value)) return;
  fail(ErrorCode::kInvalidArgument, name, " must be finite and 0 or more, got ", value);
}

}  // namespace twingrad::detail
