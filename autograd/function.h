// `Function` holds any callable from tensors to tensors, as the transforms and the verifier
// take it.
#pragma once

#include <concepts>
#include <cstddef>
#include <functional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "twingrad/autograd/sparse_tensor.h"

namespace twingrad {

class CustomOp;
class Program;

namespace detail {

template <class Input, std::size_t>
using ParameterAt = const Input&;

template <class F, class Input, std::size_t... Position>
constexpr bool takes(std::index_sequence<Position...> /*positions*/) {
  return std::is_invocable_v<F&, ParameterAt<Input, Position>...>;
}

// A function's own signature decides how many inputs it takes; 0 if it takes none of 1 to 16, or
// any number.
template <class F, class Input, std::size_t Count = 1>
constexpr std::size_t arity_for() {
  if constexpr (Count > 16 || std::is_same_v<F, CustomOp> || std::is_same_v<F, Program>) {
    return 0;
  } else if constexpr (takes<F, Input>(std::make_index_sequence<Count>())) {
    return Count;
  } else {
    return arity_for<F, Input, Count + 1>();
  }
}

template <class Input>
using ListOf = const std::vector<Input>&;

template <class F, class Input>
concept FunctionOf = (arity_for<F, Input>() != 0) || std::is_invocable_v<F&, ListOf<Input>>;

// Only a callable that names its parameters' types gets `Value`s, which convert to those. A generic
// lambda gets tensors.
template <class F>
concept NamesItsTypes = std::is_pointer_v<F> || std::is_same_v<F, CustomOp> || requires {
  &F::operator();
};
template <class F>
concept ValueFunction = NamesItsTypes<F> && FunctionOf<F, Value>;

template <class F>
concept SparseListFunction = NamesItsTypes<F> && std::invocable<F&, ListOf<SparseTensor>>;
template <class F>
using InputOf = std::conditional_t<ValueFunction<F>, Value,
                                   std::conditional_t<SparseListFunction<F>, SparseTensor, Tensor>>;

template <class Result>
std::vector<Value> as_values(Result result) {
  if constexpr (std::is_convertible_v<Result, ValueList>) {
    return ValueList(std::move(result));
  } else {
    return std::apply([](auto&... parts) { return std::vector<Value>{Value(parts)...}; }, result);
  }
}

}  // namespace detail

/// A parameter that takes inputs of which some are sparse: `{s, x}`, or a vector of `Value`s or of
/// sparse tensors.
class MixedList : public std::vector<Value> {
 public:
  MixedList(std::vector<Value> values) : std::vector<Value>(std::move(values)) {}
  MixedList(const std::vector<SparseTensor>& all) : std::vector<Value>(all.begin(), all.end()) {}
  template <std::convertible_to<Value>... Inputs>
  requires(std::same_as<Inputs, SparseTensor> || ...) MixedList(const Inputs&... inputs)
      : std::vector<Value>{Value(inputs)...} {}
};

/// A parameter that takes any function of tensors. The callable declares a `Tensor`, `SparseTensor`
/// or `Value` parameter for each input, or one vector of them; `auto` means `Tensor`. It returns
/// one of the three, or a vector, pair or tuple of them.
class Function {
 public:
  /// These pick the dense one of an overloaded op, such as `tanh`, `matmul` or `mul`.
  using Unary = Tensor (*)(const Tensor&);
  using Binary = Tensor (*)(const Tensor&, const Tensor&);
  using Arithmetic = Tensor (*)(const Operand&, const Operand&);
  Function(Unary f);
  Function(Binary f);
  Function(Arithmetic f);

  template <class F>
  requires(!std::is_same_v<F, Function> && detail::FunctionOf<F, detail::InputOf<F>>)
      Function(F f) {
    using Input = detail::InputOf<F>;
    constexpr std::size_t kArity = detail::arity_for<F, Input>();
    body_ = [f = std::move(f)](const std::vector<Value>& inputs) mutable {
      if constexpr (std::is_same_v<Input, Value>) {
        return spread(f, inputs, std::make_index_sequence<kArity>());
      } else {
        return spread(f, detail::each_as<Input>(inputs), std::make_index_sequence<kArity>());
      }
    };
    arity_ = kArity;
  }

  /// Errors inside the callable name its own calls, not the one that it was passed to.
  std::vector<Value> on_values(const std::vector<Value>& inputs) const;
  /// Refuses a sparse output.
  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs) const;

 private:
  template <class F, class Input, std::size_t... Position>
  static std::vector<Value> spread(F& f, const std::vector<Input>& inputs,
                                   std::index_sequence<Position...> /*positions*/) {
    if constexpr (sizeof...(Position) == 0) {
      return detail::as_values(f(inputs));
    } else {
      return detail::as_values(f(inputs[Position]...));
    }
  }

  std::function<std::vector<Value>(const std::vector<Value>&)> body_;
  std::size_t arity_ = 0;  // 0 for a callable that takes a vector.
};

}  // namespace twingrad
