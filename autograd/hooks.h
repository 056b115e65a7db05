#pragma once

#include <functional>
#include <memory>
#include <type_traits>
#include <utility>

#include "twingrad/autograd/tensor.h"

namespace twingrad {
namespace detail {
class Hook;
}

/// Dropping the handle leaves the hook in place.
class HookHandle {
 public:
  explicit HookHandle(std::weak_ptr<detail::Hook> hook) : hook_(std::move(hook)) {}

  /// Also frees what the hook captured.
  void remove() const;

 private:
  std::weak_ptr<detail::Hook> hook_;
};

namespace detail {
HookHandle add_hook(const Tensor& x, std::function<Tensor(const Tensor&)> hook);
}

/// Calls `hook(gradient)` in each backward pass, once the whole gradient for `x` is known. A tensor
/// that it returns takes the gradient's place; it must not write to its argument. Hooks run in the
/// order of their registration. One that captures `x` keeps it alive until it is removed.
template <class F>
HookHandle register_hook(const Tensor& x, F hook) {
  if constexpr (std::is_void_v<std::invoke_result_t<F&, const Tensor&>>) {
    return detail::add_hook(x, [hook = std::move(hook)](const Tensor& gradient) mutable {
      hook(gradient);
      return Tensor();
    });
  } else {
    return detail::add_hook(x, std::move(hook));
  }
}

template <class F>
HookHandle Tensor::register_hook(F hook) const {
  return twingrad::register_hook(*this, std::move(hook));
}

}  // namespace twingrad
