#include "twingrad/autograd/compile/snapshot.h"

#include "twingrad/autograd/dispatch.h"

namespace twingrad::detail::compiler {

void Snapshot::restore() const {
  kernel_on(live.device(), op<"cast">()).run({copy}, {live}, kNoAttrs);
}

}  // namespace twingrad::detail::compiler
