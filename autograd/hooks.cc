#include "twingrad/autograd/hooks.h"

#include <mutex>
#include <vector>

#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/op/checks.h"
#include "twingrad/autograd/tape/sweep.h"

namespace twingrad {
namespace detail {

class Hook {
 public:
  using Body = std::function<Tensor(const Tensor&)>;

  Hook(std::uint32_t which, Body body)
      : output(which), body_(std::make_shared<Body>(std::move(body))) {}

  /// Null once the hook is removed. A sweep that holds it can finish its call.
  std::shared_ptr<Body> body() {
    const std::lock_guard lock(mutex_);
    return body_;
  }

  /// The caller frees the body, outside the lock.
  std::shared_ptr<Body> remove() {
    const std::lock_guard lock(mutex_);
    return std::move(body_);
  }

  const std::uint32_t output;

 private:
  std::mutex mutex_;
  std::shared_ptr<Body> body_;
};

HookHandle add_hook(const Tensor& x, std::function<Tensor(const Tensor&)> hook) {
  const CallScope scope("register_hook");
  checked_array(x);
  if (!on_tape(x)) fail(ErrorCode::kNoGradient, "the tensor does not require gradients");
  if (!hook) fail(ErrorCode::kInvalidArgument, "the hook is empty");
  refuse_in_capture(kHookOutside);
  const auto added = std::make_shared<Hook>(edge_of(x).output, std::move(hook));
  Node& node = *edge_of(x).node;
  const std::lock_guard lock(node.lock);
  std::vector<std::shared_ptr<Hook>>& hooks = node.extras_to_write().hooks;
  std::erase_if(hooks, [](const auto& old) { return !old->body(); });
  hooks.push_back(added);
  return HookHandle(added);
}

void run_hooks(Node& node, Tensors& grads) {
  std::vector<std::shared_ptr<Hook>> hooks;
  {
    const std::lock_guard lock(node.lock);
    hooks = node.extras->hooks;
  }
  for (const std::shared_ptr<Hook>& hook : hooks) {
    Tensor& gradient = grads[hook->output];
    const auto body = hook->body();
    if (!body || !gradient.defined()) continue;
    refuse_in_capture(kHookOutside);
    Tensor replacement;
    {
      const CallbackScope callback;
      replacement = (*body)(gradient);
    }
    if (!replacement.defined()) continue;
    require_like("a hook's result", replacement, gradient.shape(), gradient.dtype());
    if (replacement.device() != gradient.device()) {
      fail(ErrorCode::kDevice, "a hook's result must be on ", gradient.device(), ", got one on ",
           replacement.device());
    }
    gradient = std::move(replacement);
  }
}

}  // namespace detail

void HookHandle::remove() const {
  if (const auto hook = hook_.lock()) hook->remove();
}

}  // namespace twingrad
