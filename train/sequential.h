#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <type_traits>
#include <utility>
#include <vector>

#include "twingrad/autograd/function.h"
#include "twingrad/composite/unary.h"
#include "twingrad/train/module.h"

namespace twingrad {

/// A copy of a module, a `std::ref` to one, or any function from one tensor to another.
class Layer {
 public:
  /// Picks the dense one of an overloaded op, such as `tanh`.
  Layer(Function::Unary f);
  /// An op such as `gelu`, with its default options.
  template <class Options>
  requires std::is_aggregate_v<Options> Layer(Tensor (*f)(const Tensor&, const Options&))
      : body_([f](const Tensor& x) { return f(x, {}); }) {}
  template <class F>
  requires(!std::is_same_v<F, Layer> && std::is_invocable_r_v<Tensor, F&, const Tensor&>) Layer(F f)
      : body_(std::move(f)) {
    using Held = std::remove_reference_t<std::unwrap_reference_t<F>>;
    if constexpr (std::derived_from<Held, Module>) {
      module_in_ = [](Body& body) -> Module* { return &static_cast<Held&>(*body.target<F>()); };
    }
  }

  Tensor operator()(const Tensor& x) const;

 private:
  friend class Sequential;
  using Body = std::function<Tensor(const Tensor&)>;

  /// Null for a function.
  Module* module();

  Body body_;
  Module* (*module_in_)(Body&) = nullptr;
};

/// Layers in a row: `Sequential net{Linear(4, 8), relu, Dropout(0.1), Linear(8, 2)};`. As in
/// PyTorch, each is named by its position, functions included: "0.weight", "3.bias".
class Sequential : public Module {
 public:
  Sequential() = default;
  Sequential(std::initializer_list<Layer> layers);

  void push_back(Layer layer);
  std::size_t size() const { return layers_.size(); }
  /// The layer at a position, which must be a module of this type.
  template <std::derived_from<Module> M = Module>
  M& at(std::size_t position) {
    M* const found = dynamic_cast<M*>(module_at(position));
    if (found == nullptr) refuse_type(position);
    return *found;
  }

  Tensor operator()(const Tensor& x) const;
  void list(Members& members) override;

 private:
  Module* module_at(std::size_t position);
  [[noreturn]] static void refuse_type(std::size_t position);

  std::vector<Layer> layers_;
};

struct MLPOptions {
  Layer activation = static_cast<Function::Unary>(relu);
  /// If not 0, a `Dropout` follows each activation.
  double dropout = 0;
  bool bias = true;
};

/// `Linear` layers from each width to the next, with an activation between them.
class MLP : public Sequential {
 public:
  explicit MLP(const std::vector<std::int64_t>& widths, const MLPOptions& options = {});
  explicit MLP(std::initializer_list<std::int64_t> widths);
};

}  // namespace twingrad
