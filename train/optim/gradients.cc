#include "twingrad/train/optim/gradients.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/op/promotion.h"
#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/unary.h"
#include "twingrad/autograd/tape/leaf_grad.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/statistics.h"
#include "twingrad/composite/unary.h"
#include "twingrad/train/parameters.h"

namespace twingrad {

using namespace detail;

namespace {

std::vector<Tensor> gradients_of(const TensorList& parameters) {
  std::vector<Tensor> gradients;
  std::set<const void*> seen;
  for (const Tensor& x : parameters) {
    const Tensor g = live_grad(x);
    if (g.defined() && g.numel() > 0 && seen.insert(identity_of(x)).second) gradients.push_back(g);
  }
  return gradients;
}

// The norm of all the gradients times `factor`, in float64 and on the device of the first.
Tensor joint_norm(const std::vector<Tensor>& gradients, double factor, double norm_type) {
  std::vector<Tensor> norms;
  norms.reserve(gradients.size());
  for (const Tensor& g : gradients) {
    const Tensor scaled = factor == 1 ? widened(g) : widened(g) * factor;
    const Tensor sizes = is_complex(g.dtype()) ? abs(scaled) : scaled;
    norms.push_back(cast(norm(sizes, norm_type), kFloat64).to(gradients[0].device()));
  }
  return norm(stack(norms), norm_type);
}

void require_limit(const char* name, double limit) {
  if (!(limit >= 0)) fail(ErrorCode::kInvalidArgument, name, " must be 0 or more, got ", limit);
}

}  // namespace

void set_grad(const Tensor& leaf, const Tensor& gradient) {
  const CallScope scope("set_grad");
  if (!leaf.is_leaf() || !leaf.requires_grad()) {
    fail(ErrorCode::kNoGradient, "only a leaf that requires gradients has a grad()");
  }
  if (gradient.shape() != leaf.shape()) {
    fail(ErrorCode::kShape, "the leaf has shape ", leaf.shape(), ", but the gradient ",
         gradient.shape());
  }
  const NoGradGuard no_grad;
  assign_grad(*edge_of(leaf).node, array_of(zeros_like(leaf).copy_(gradient)));
}

Tensor clip_grad_norm_(const TensorList& parameters, double max_norm,
                       const ClipNormOptions& options) {
  const CallScope scope("clip_grad_norm_");
  require_limit("max_norm", max_norm);
  if (!(options.norm_type > 0)) {
    fail(ErrorCode::kInvalidArgument, "norm_type must be positive, got ", options.norm_type);
  }
  const std::vector<Tensor> gradients = gradients_of(parameters);
  if (gradients.empty())
    return tensor(0.0, {.device = parameters.empty() ? default_device() : parameters[0].device()});
  // Finite gradients may have a norm, or need a factor, that their dtype cannot hold. Those are
  // shrunk first, by a power of 2. The choice is made without reading a value, as `compile` needs.
  constexpr double kShrink = 0x1p-64;
  const Tensor plain = joint_norm(gradients, 1, options.norm_type);
  const Tensor shrunk = joint_norm(gradients, kShrink, options.norm_type);
  Tensor total = where(isinf(plain), shrunk / kShrink, plain);
  if (options.error_if_nonfinite && !std::isfinite(shrunk.item<double>())) {
    fail(ErrorCode::kAnomaly, "the norm of the gradients is ", total.item<double>());
  }
  const Tensor is_huge = total > std::max(1 / kShrink, max_norm);
  const Tensor first = where(is_huge, kShrink, ones_like(total));
  // PyTorch's margin of 1e-6 would swamp a tiny norm.
  const Tensor padded = total + minimum(total / 1000, 1e-6);
  const Tensor second =
      where(is_huge, max_norm / shrunk, where(padded <= max_norm, 1, max_norm / padded));
  for (const Tensor& g : gradients) {
    for (const Tensor& factor : {first, second})
      g.mul_(cast(factor, compute_type(g.dtype())).to(g.device()));
  }
  return total;
}

void clip_grad_value_(const TensorList& parameters, double limit) {
  const CallScope scope("clip_grad_value_");
  require_limit("the limit", limit);
  const std::vector<Tensor> gradients = gradients_of(parameters);
  for (const Tensor& g : gradients) require_dtype(g.dtype(), kFloats);
  for (const Tensor& g : gradients) g.copy_(clamp(g, -limit, limit));
}

}  // namespace twingrad
