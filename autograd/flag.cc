#include "twingrad/autograd/flag.h"

#include "twingrad/autograd/observe/capture.h"

namespace twingrad::detail {

bool Flag::get() const {
  if (capture() != nullptr) capture()->read_flag(*this, value_);
  return value_;
}

void Flag::set(bool value) {
  if (capture() != nullptr) capture()->set_flag(*this, value_, value);
  value_ = value;
}

}  // namespace twingrad::detail
