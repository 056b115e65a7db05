#include "twingrad/autograd/observe/capture.h"

namespace twingrad::detail {

void Capture::refuse(const char* way_out) const {
  fail(ErrorCode::kNotCompilable, "a compiled function cannot replay this; ", way_out);
}

void refuse_in_capture(const char* way_out) {
  if (capture() != nullptr) capture()->refuse(way_out);
}

}  // namespace twingrad::detail
