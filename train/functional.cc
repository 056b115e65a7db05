#include "twingrad/train/functional.h"

#include <algorithm>
#include <map>

#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/composite/shape.h"
#include "twingrad/core/io/file.h"
#include "twingrad/train/member_list.h"
#include "twingrad/train/parameters.h"

namespace twingrad {

using namespace detail;

Replacements::Replacements(NamedTensors named) : named_(std::move(named)) {}
Replacements::Replacements(std::initializer_list<NamedTensors::value_type> named) : named_(named) {}
Replacements::Replacements(std::vector<Tensor> in_order) : in_order_(std::move(in_order)) {}
Replacements::Replacements(std::initializer_list<Tensor> in_order) : in_order_(in_order) {}

NamedTensors Replacements::named_for(const Module& module) const {
  if (in_order_.empty()) return named_;
  const auto own = module.named_parameters();
  if (own.size() != in_order_.size()) {
    fail(ErrorCode::kInvalidArgument, "the module has ", own.size(), " parameters, got ",
         in_order_.size());
  }
  NamedTensors named;
  for (std::size_t i = 0; i < own.size(); ++i) named[own[i].first] = in_order_[i];
  return named;
}

// A tied weight is replaced under all its names, unless they are given separately.
Substitution::Substitution(Module& module, const Replacements& replacements) {
  const CallScope scope("functional_call");
  const NamedTensors tensors = replacements.named_for(module);
  const MemberList all(module);
  std::map<const void*, Tensor> by_identity;
  for (const auto& named : tensors) {
    const auto member =
        std::find_if(all.tensors.begin(), all.tensors.end(),
                     [&](const MemberList::Entry& e) { return e.name == named.first; });
    if (member == all.tensors.end()) {
      fail(ErrorCode::kInvalidArgument, "the module has no tensor ", excerpt(named.first));
    }
    if (named.second.shape() != member->tensor->shape()) {
      fail(ErrorCode::kShape, excerpt(named.first), " has shape ", member->tensor->shape(),
           ", got ", named.second.shape());
    }
    by_identity.emplace(identity_of(*member->tensor), named.second);
  }
  for (const auto& [name, x, is_parameter] : all.tensors) {
    const auto tied = by_identity.find(identity_of(*x));
    if (tied == by_identity.end()) continue;
    swapped_.emplace_back(x, tensors.contains(name) ? tensors.at(name) : tied->second);
  }
  for (auto& [member, other] : swapped_) std::swap(*member, other);
}

// In reverse, as a member may be listed twice.
Substitution::~Substitution() {
  for (; !swapped_.empty(); swapped_.pop_back())
    std::swap(*swapped_.back().first, swapped_.back().second);
}

Tensor parameters_to_vector(const std::vector<Tensor>& parameters) {
  const detail::CallScope scope("parameters_to_vector");
  std::vector<Tensor> parts = parameters;
  for (Tensor& part : parts) part = flatten(part);
  return cat(parts);
}

std::vector<Tensor> split_like(const Tensor& vector, const std::vector<Tensor>& parameters) {
  const detail::CallScope scope("split_like");
  std::int64_t total = 0;
  Shape sizes;
  for (const Tensor& parameter : parameters) total += sizes.emplace_back(parameter.numel());
  if (vector.shape() != Shape{total}) {
    detail::fail(ErrorCode::kShape, "the parameters have ", total,
                 " elements, but the vector has shape ", vector.shape());
  }
  std::vector<Tensor> parts = split(vector, sizes);
  for (std::size_t i = 0; i < parts.size(); ++i)
    parts[i] = cast(reshape(parts[i], parameters[i].shape()), parameters[i].dtype());
  return parts;
}

void vector_to_parameters(const Tensor& vector, const std::vector<Tensor>& parameters) {
  const detail::CallScope scope("vector_to_parameters");
  const NoGradGuard no_grad;
  const std::vector<Tensor> parts = split_like(vector, parameters);
  for (std::size_t i = 0; i < parts.size(); ++i) parameters[i].copy_(parts[i]);
}

}  // namespace twingrad
