#include "twingrad/composite/family.h"
#include "twingrad/composite/layers.h"

namespace twingrad {

using namespace detail;

Tensor dropout(const Tensor& x, const DropoutOptions& options) {
  const CallScope scope("dropout");
  if (!(options.p >= 0 && options.p <= 1)) {
    fail(ErrorCode::kInvalidArgument, "p must lie in [0, 1], got ", options.p);
  }
  require_dtype(x.dtype(), kInexact);
  // A copy, so that writing to the result means the same in training and in evaluation.
  if (!options.training || options.p == 0) return clone(x);
  const Tensor dropped = rand(x.shape(), {.device = x.device()}) < options.p;
  return where(dropped, 0, options.p == 1 ? x : x / (1 - options.p));
}

Ops detail::dropout_ops() {
  return {
      {.name = "dropout",
       .function = {"x, p=0.5, training=True", bind([](const Tensor& x, double p, bool training) {
                      return dropout(x, {p, training});
                    })},
       .traits = kRandom,
       .dtypes = kInexact}};
}

}  // namespace twingrad
