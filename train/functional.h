// Runs a module as a function of its parameters, or of one vector that holds them all.
#pragma once

#include <concepts>
#include <initializer_list>
#include <utility>
#include <vector>

#include "twingrad/train/module.h"

namespace twingrad {
namespace detail {
class Substitution;
}

/// A parameter that takes any of a module's tensors by name, or all its `parameters()` in order.
class Replacements {
 public:
  Replacements(NamedTensors named);
  Replacements(std::initializer_list<NamedTensors::value_type> named);
  Replacements(std::vector<Tensor> in_order);
  Replacements(std::initializer_list<Tensor> in_order);

 private:
  friend class detail::Substitution;

  NamedTensors named_for(const Module& module) const;

  NamedTensors named_;
  std::vector<Tensor> in_order_;
};

namespace detail {

/// Puts other tensors in a module's members for a scope.
class Substitution {
 public:
  Substitution(Module& module, const Replacements& replacements);
  ~Substitution();
  Substitution(const Substitution&) = delete;
  Substitution& operator=(const Substitution&) = delete;

 private:
  std::vector<std::pair<Tensor*, Tensor>> swapped_;
};

}  // namespace detail

/// Calls `module` with other tensors in place of its own, which makes it a function for `gradcheck`
/// and the transforms:
///
///   gradcheck([&](const std::vector<Tensor>& p) { return functional_call(net, p, x); },
///             net.parameters());
///
/// The members are swapped during the call, so `module` must not be const or in use on another
/// thread.
template <std::derived_from<Module> M, class... Args>
auto functional_call(M& module, const Replacements& replacements, Args&&... args) {
  const detail::Substitution substitution(module, replacements);
  return module(std::forward<Args>(args)...);
}

/// All the elements, one parameter after another. It is on the tape, as any `cat` is.
Tensor parameters_to_vector(const std::vector<Tensor>& parameters);
/// The parts of such a vector in the parameters' shapes and dtypes, on its tape. With
/// `functional_call`, they make a module a function of one vector.
std::vector<Tensor> split_like(const Tensor& vector, const std::vector<Tensor>& parameters);
/// Writes those parts to the parameters. It needs no `NoGradGuard`.
void vector_to_parameters(const Tensor& vector, const std::vector<Tensor>& parameters);

}  // namespace twingrad
