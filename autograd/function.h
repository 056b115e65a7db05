#pragma once

#include <cstddef>
#include <functional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "twingrad/autograd/tensor.h"

namespace twingrad {
namespace detail {

/// The result of a function that must have just one.
Tensor only_output(const std::vector<Tensor>& outputs);

template <std::size_t>
using TensorParameter = const Tensor&;

template <class F, std::size_t... Input>
constexpr bool takes_tensors(std::index_sequence<Input...> /*inputs*/) {
  return std::is_invocable_v<F&, TensorParameter<Input>...>;
}

// A function's own signature decides how many tensors it takes; 0 if it takes none of 1 to 16.
template <class F, std::size_t Count = 1>
constexpr std::size_t tensor_arity() {
  if constexpr (Count > 16 || requires { F::kTakesAnyNumber; }) {
    return 0;
  } else if constexpr (takes_tensors<F>(std::make_index_sequence<Count>())) {
    return Count;
  } else {
    return tensor_arity<F, Count + 1>();
  }
}

template <class F>
concept TensorFunction = tensor_arity<F>()
> 0 || std::is_invocable_v<F&, const std::vector<Tensor>&>;

template <class Result>
std::vector<Tensor> as_vector(Result result) {
  if constexpr (std::is_convertible_v<Result, std::vector<Tensor>>) {
    return result;
  } else if constexpr (std::is_convertible_v<Result, Tensor>) {
    return {std::move(result)};
  } else {
    return std::apply([](auto&... parts) { return std::vector<Tensor>{parts...}; }, result);
  }
}

}  // namespace detail

/// A parameter that takes any function of tensors. The callable declares one parameter for each
/// input, or one `std::vector<Tensor>`. It returns a tensor, or a vector, pair or tuple of them.
class Function {
 public:
  template <class F>
  requires(!std::is_same_v<F, Function> && detail::TensorFunction<F>) Function(F f) {
    constexpr std::size_t kArity = detail::tensor_arity<F>();
    body_ = [f = std::move(f)](const std::vector<Tensor>& inputs) mutable {
      if constexpr (kArity == 0) {
        return detail::as_vector(f(inputs));
      } else {
        return spread(f, inputs, std::make_index_sequence<kArity>());
      }
    };
    arity_ = kArity;
  }

  /// Errors inside the callable name its own calls, not the one that it was passed to.
  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs) const;

 private:
  template <class F, std::size_t... Input>
  static std::vector<Tensor> spread(F& f, const std::vector<Tensor>& inputs,
                                    std::index_sequence<Input...> /*positions*/) {
    return detail::as_vector(f(inputs[Input]...));
  }

  std::function<std::vector<Tensor>(const std::vector<Tensor>&)> body_;
  std::size_t arity_ = 0;  // 0 for a callable that takes a vector.
};

}  // namespace twingrad
