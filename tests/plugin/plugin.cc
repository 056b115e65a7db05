#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/unary.h"
#include "twingrad/core/runtime/threads.h"

extern "C" [[gnu::visibility("default")]] long compute() {
  const twingrad::ThreadsGuard threads(3);
  return twingrad::exp(twingrad::ones({1 << 20})).numel();
}
