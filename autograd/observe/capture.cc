#include "twingrad/autograd/observe/capture.h"

namespace twingrad::detail {

void refuse_in_capture(const char* way_out) {
  if (capture() != nullptr) capture()->refuse(way_out);
}

void require_visible(const Tensor& x) {
  const Capture* const blind = thread_state.blind_capture;
  if (blind != nullptr && x.defined() && blind->varies(x))
    blind->refuse("a custom op reads a mapped tensor that is not among its inputs, so make it one");
}

}  // namespace twingrad::detail
