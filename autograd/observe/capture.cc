#include "twingrad/autograd/observe/capture.h"

namespace twingrad::detail {

void refuse_in_capture(const char* way_out) {
  if (capture() == nullptr) return;
  fail(ErrorCode::kNotCompilable, "a compiled function cannot replay this; ", way_out);
}

}  // namespace twingrad::detail
