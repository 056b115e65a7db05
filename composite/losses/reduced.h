// What all the losses share.
#pragma once

#include "twingrad/composite/family.h"
#include "twingrad/composite/loss.h"

namespace twingrad::detail {

/// Under a weight of 0, even an infinite loss costs nothing. An undefined weight is 1.
inline Tensor priced(const Tensor& loss, const Tensor& weight) {
  return weight.defined() ? chain_mul(weight, loss) : loss;
}

inline Tensor reduced(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::kNone) return losses;
  if (reduction == Reduction::kBatchMean && losses.dim() > 0) return sum(losses / losses.size(0));
  return reduction == Reduction::kMean ? mean(losses) : sum(losses);
}

inline Reduction reduction_named(const std::string& name) {
  return choice<Reduction>("reduction", name,
                           {{"mean", Reduction::kMean},
                            {"sum", Reduction::kSum},
                            {"none", Reduction::kNone},
                            {"batchmean", Reduction::kBatchMean}});
}

}  // namespace twingrad::detail
