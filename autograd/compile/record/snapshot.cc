#include "twingrad/autograd/compile/record/snapshot.h"

#include "twingrad/autograd/op/dispatch.h"

namespace twingrad::detail::compiler {

void Snapshot::restore() const {
  kernel_on(live.device(), op<"cast">()).run({copy}, {live}, kNoAttrs);
}

}  // namespace twingrad::detail::compiler
