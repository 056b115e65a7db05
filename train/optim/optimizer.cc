#include "twingrad/train/optim/optimizer.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/tensor_impl.h"
#include "twingrad/core/dtype_traits.h"
#include "twingrad/train/optim/gradients.h"
#include "twingrad/train/parameters.h"

namespace twingrad {

using namespace detail;

void Optimizer::add_parameters(const TensorList& parameters) {
  if (parameters.empty()) fail(ErrorCode::kInvalidArgument, "got no parameters");
  std::set<const void*> seen;
  for (const Tensor& x : parameters_) seen.insert(identity_of(x));
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Tensor& x = parameters[i];
    require_dtype(x.dtype(), kInexact);
    if (!x.is_leaf()) {
      fail(ErrorCode::kNoGradient, "parameter ", i,
           " is the result of an op, so it gets no grad(); ",
           "call requires_grad_() last, or detach() first");
    }
    if (!array_of(x).is_writable()) {
      fail(ErrorCode::kNotWritable, "parameter ", i, " is read-only or broadcast; clone it first");
    }
    if (!seen.insert(identity_of(x)).second) {
      fail(ErrorCode::kInvalidArgument, "parameter ", i, " was given before");
    }
  }
  scheduled_.resize(group_ends_.size() + 1);
  group_ends_.reserve(group_ends_.size() + 1);
  parameters_.insert(parameters_.end(), parameters.begin(), parameters.end());
  group_ends_.push_back(parameters_.size());
}

std::size_t Optimizer::group_of(std::size_t parameter) const {
  return std::upper_bound(group_ends_.begin(), group_ends_.end(), parameter) - group_ends_.begin();
}

std::size_t Optimizer::checked_group(std::size_t group) const {
  if (group < group_count()) return group;
  const CallScope scope("Optimizer");
  fail(ErrorCode::kIndex, "there is no group ", group, " among ", group_count());
}

void Optimizer::zero_grad() const {
  for (const Tensor& x : parameters_) x.zero_grad();
}

double Optimizer::lr(std::size_t group) const {
  return const_cast<Optimizer*>(this)->lr_of(checked_group(group));
}

void Optimizer::set_lr(double lr, std::size_t group) {
  const CallScope scope("set_lr");
  require_nonnegative("lr", lr);
  refuse_in_capture(kStepOutside);
  lr_of(checked_group(group)) = lr;
}

void Optimizer::set_lr(double lr) {
  for (std::size_t group = 0; group < group_count(); ++group) set_lr(lr, group);
}

void Optimizer::exchange(StateExchange& state) {
  state.constant("groups", std::ssize(group_ends_), "groups");
  for (std::size_t group = 0; group < group_count(); ++group) {
    const std::size_t size = group_ends_[group] - (group == 0 ? 0 : group_ends_[group - 1]);
    state.constant(text("group.", group, ".size"), static_cast<std::int64_t>(size), "parameters");
  }
  for (std::size_t i = 0; i < parameters().size(); ++i)
    state.belongs_to(text("parameter.", i, ".is"), parameters()[i]);
}

}  // namespace twingrad
