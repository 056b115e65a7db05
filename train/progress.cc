#include "twingrad/train/progress.h"

#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/tape/leaf_grad.h"
#include "twingrad/autograd/tensor_impl.h"
#include "twingrad/core/dtype_traits.h"
#include "twingrad/train/member_list.h"
#include "twingrad/train/optim/optimizer.h"
#include "twingrad/train/parameters.h"

namespace twingrad::detail {

void Progress::operator()(StateExchange& state, Stateful& part) {
  if (const auto* const optimizer = dynamic_cast<Optimizer*>(&part)) {
    for (std::size_t i = 0; i < optimizer->parameters().size(); ++i)
      list(state, text(i), optimizer->parameters()[i]);
  }
  auto* const module = dynamic_cast<Module*>(&part);
  if (module == nullptr) return;
  if (state.has("training", true)) {
    state.on_commit(
        [module, on = is_on(state, "training", module->is_training())] { module->training_ = on; });
  }
  const MemberList all(*module);
  for (const auto& [name, x, inner] : all.own) {
    if (x != nullptr) list(state, name, *x);
  }
}

bool Progress::is_on(StateExchange& state, const std::string& name, bool now) const {
  const Tensor stored = state.fresh(name, tensor(now, {.device = Device::cpu()}), {}, kBool);
  return stored.item<bool>() && (now || !keeps_off_);
}

void Progress::list(StateExchange& state, const std::string& name, const Tensor& x) {
  const std::string trainable = name + ".requires_grad";
  if (!x.is_leaf() || !is_differentiable(x.dtype())) return;
  if (!state.has(trainable, listed_.insert(identity_of(x)).second)) return;
  const bool required = is_on(state, trainable, x.requires_grad());
  const Tensor gradient = state.has(name + ".grad", x.grad().defined())
                              ? state.fresh(name + ".grad", x.grad(), x.shape(), x.dtype())
                              : Tensor();
  if (!state.is_loading()) return;
  // The leaf gets its node now, since nothing may fail in the commit.
  if (!edge_of(x).node && (required || gradient.defined()))
    x.requires_grad_().requires_grad_(false);
  state.on_commit(
      [x, required, held = gradient.defined() ? array_of(gradient.to(x.device())) : Array()] {
        if (edge_of(x).node) assign_grad(*edge_of(x).node, held);
        x.requires_grad_(required);
      });
}

}  // namespace twingrad::detail
