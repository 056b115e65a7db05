#include "twingrad/train/module.h"

#include <map>
#include <set>

#include "absl/functional/function_ref.h"
#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/tensor_impl.h"
#include "twingrad/core/dtype_traits.h"
#include "twingrad/core/io/file.h"
#include "twingrad/train/member_list.h"
#include "twingrad/train/optim/gradients.h"
#include "twingrad/train/parameters.h"
#include "twingrad/train/state_transfer.h"

namespace twingrad {

using namespace detail;

namespace {

// Gives each tensor the value that `change` makes of it, once all are made. Tapes that were
// recorded earlier keep the old leaves.
void replace_tensors(const MemberList& all, absl::FunctionRef<Tensor(const Tensor&)> change) {
  refuse_in_capture("convert the module outside it");
  std::map<const void*, std::pair<Tensor, Tensor>> changes;
  for (const auto& [name, x, is_parameter] : all.tensors) {
    if (changes.contains(identity_of(*x))) continue;
    const Tensor fresh = change(x->detach());
    if (array_of(fresh).id() == array_of(*x).id()) continue;
    if (!x->is_leaf()) fail(ErrorCode::kInvalidArgument, excerpt(name), " is not a leaf");
    if (edge_of(*x).node) {
      fresh.requires_grad_();
      if (x->grad().defined()) set_grad(fresh, x->grad());
      fresh.requires_grad_(x->requires_grad());
    }
    changes[identity_of(*x)] = {*x, fresh};
  }
  for (const auto& [identity, pair] : changes) {
    TensorImpl& live = *TensorImpl::of(pair.first);
    TensorImpl& fresh = *TensorImpl::of(pair.second);
    if (live.edge.node) std::swap(live.edge.node->extras, fresh.edge.node->extras);  // The hooks.
    std::swap(live.array, fresh.array);
    std::swap(live.edge, fresh.edge);
  }
}

}  // namespace

void Members::operator()(const std::string& name, Tensor& parameter) {
  list_.add(name, parameter, true);
}
void Members::buffer(const std::string& name, Tensor& tensor) { list_.add(name, tensor, false); }

void Members::operator()(const std::string& name, Module& module) {
  list_.modules.push_back(&module);
  if (list_.prefix.empty()) list_.own.push_back({name, nullptr, &module});
  const std::string outer = std::exchange(list_.prefix, text(list_.prefix, name, "."));
  module.list(*this);
  list_.prefix = outer;
}

std::vector<std::pair<std::string, Tensor>> Module::named_parameters() const {
  const CallScope scope("parameters");
  std::vector<std::pair<std::string, Tensor>> named;
  std::set<const void*> seen;
  std::set<std::string> names;
  const MemberList all(*this);
  for (const auto& [name, x, is_parameter] : all.tensors) {
    if (!names.insert(name).second) {
      fail(ErrorCode::kInvalidArgument, "the module lists two members as ", excerpt(name));
    }
    if (is_parameter && seen.insert(identity_of(*x)).second) named.emplace_back(name, *x);
  }
  return named;
}

std::vector<Tensor> Module::parameters() const {
  std::vector<Tensor> tensors;
  for (const auto& [name, x] : named_parameters()) tensors.push_back(x);
  return tensors;
}

void Module::train(bool training) {
  const MemberList all(*this);
  for (Module* module : all.modules) module->training_ = training;
}

void Module::freeze(bool frozen) const {
  const CallScope scope("freeze");
  for (const Tensor& x : parameters()) x.requires_grad_(!frozen);
}

void Module::zero_grad() const {
  for (const Tensor& x : parameters()) x.zero_grad();
}

void Module::to(DType dtype) const {
  const CallScope scope("to");
  require_dtype(dtype, kFloats);
  replace_tensors(MemberList(*this), [dtype](const Tensor& x) {
    if (!is_differentiable(x.dtype())) return x;
    return cast(x, is_complex(x.dtype()) ? complex_type(dtype) : dtype);
  });
}

void Module::to(Device device) const {
  const CallScope scope("to");
  replace_tensors(MemberList(*this), [device](const Tensor& x) { return x.to(device); });
}

void Module::exchange(StateExchange& state) {
  const MemberList all(*this);
  for (const auto& [name, x, module] : all.own) {
    if (x != nullptr) state.in_place(name, *x);
    if (module != nullptr) state.part(name, *module);
  }
}

void save_weights(const std::string& path, const Module& module) {
  const CallScope scope("save_weights");
  save_safetensors(path, module.state_dict(), {.metadata = {{"format", "pt"}}});
}

LoadReport load_weights(const std::string& path, Module& module, const LoadOptions& options) {
  const CallScope scope("load_weights");
  return load_state(load_safetensors(path), options, path,
                    [&](StateExchange& state) { module.exchange(state); });
}

}  // namespace twingrad
