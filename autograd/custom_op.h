// Your own op, with the dispatch and verification of a built-in one. Give it any of three parts:
//
//   CustomOp cube = custom_op("cube", {
//       .kernel = [](const Tensor& x) { /* a loop over x.data<float>() */ },
//       .composite = [](const Tensor& x) { return x * x * x; },
//       .backward = [](CustomCall& call) { /* a loop over call.grad() and call.input(0) */ }});
//   Tensor y = cube(x);
//
// The composite defines what the op means: it is what the composite path and higher orders
// differentiate, and what `kBoth` and `gradcheck` hold the other two against. Without one, higher
// orders come from `backward`, if that uses only twingrad's ops. If it reads or detaches a value or
// uses saved state, asking for a higher derivative is an error, never a silent zero.
//
// Two more parts may serve the transforms: `jvp` for forward mode, and `batch` for `vmap`.
#pragma once

#include <any>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "twingrad/autograd/function.h"

namespace twingrad {
namespace detail {
struct CustomDefinition;
struct CustomFrame;
[[noreturn]] void fail_any_cast(const char* what, const std::any& held);

template <class T>
const T& held_as(const char* what, const std::any& held) {
  const T* const value = std::any_cast<T>(&held);
  if (value == nullptr) fail_any_cast(what, held);
  return *value;
}
}  // namespace detail

/// What a part of a custom op can see. Unless a derivative is being recorded, the tensors that a
/// kernel, a backward or a jvp gets are contiguous.
class CustomCall {
 public:
  explicit CustomCall(detail::CustomFrame& frame) : frame_(frame) {}

  /// An optional input that the caller left out is undefined. For a sparse one, these give its
  /// values.
  const std::vector<Tensor>& inputs() const;
  const Tensor& input(std::size_t i) const;
  SparseTensor sparse_input(std::size_t i) const;
  /// What the caller passed after the inputs.
  template <class T>
  const T& attributes() const {
    return detail::held_as<T>("the attributes", held_attributes());
  }

  /// In the kernel: keeps anything for the backward of this call.
  void save(std::any state) const;

  /// In the batch rule: if not, all the samples of input i are the same.
  bool is_mapped(std::size_t i) const;

  /// In the jvp: the tangent of an input; zeros if it has none, and undefined for an integer one.
  const Tensor& tangent(std::size_t i = 0) const;

  // In the backward. The jvp has `output` and `saved` too.

  /// The cotangent of an output; zeros if nothing depends on it.
  const Tensor& grad(std::size_t output = 0) const;
  const Tensor& output(std::size_t k = 0) const;
  /// If not, the gradient for input i may be left undefined.
  bool wants(std::size_t i) const;
  template <class T>
  const T& saved() const {
    return detail::held_as<T>("the saved state", held_state());
  }

 private:
  friend class CustomPart;

  std::vector<Value> inputs_as_given() const;
  const std::any& held_attributes() const;
  const std::any& held_state() const;

  detail::CustomFrame& frame_;
};

/// A callable that takes a `CustomCall&` or, like a `Function`, just the inputs. It returns a
/// tensor, or a vector, pair or tuple of them.
class CustomPart {
 public:
  CustomPart() = default;
  CustomPart(Function::Unary f);
  CustomPart(Function::Binary f);
  CustomPart(Function::Arithmetic f);
  template <class F>
  requires(!std::is_same_v<F, CustomPart> && std::is_constructible_v<Function, F>) CustomPart(F f)
      : body_(on_inputs(std::move(f))) {}
  template <class F>
  requires(!std::is_same_v<F, CustomPart> && !std::is_constructible_v<Function, F> &&
           std::is_invocable_v<F&, CustomCall&>) CustomPart(F f)
      : body_([f = std::move(f)](CustomCall& call) mutable { return detail::as_values(f(call)); }) {
  }

  explicit operator bool() const { return static_cast<bool>(body_); }
  std::vector<Value> operator()(CustomCall& call) const;

 private:
  using Body = std::function<std::vector<Value>(CustomCall&)>;

  static Body on_inputs(Function function);

  Body body_;
};

struct CustomOpParts {
  /// Computes the outputs in any way, from inputs that are on no tape.
  CustomPart kernel{};
  /// Computes the same outputs from twingrad's ops.
  CustomPart composite{};
  /// Returns a gradient for each input. An undefined one is zero; broadcast dims are summed for
  /// you. That for a sparse input is a sparse tensor, or a tensor like the input's values.
  CustomPart backward{};
  /// Returns a tangent for each output; an undefined one is zero. Without it, forward mode takes
  /// the composite or the transpose of the backward. It can in turn stand in for a backward.
  CustomPart jvp{};
  /// Computes the outputs for a batch of samples, which run along a new first dim of each input and
  /// output. If it returns an empty vector, or is absent, `vmap` runs the op for each sample.
  CustomPart batch{};
};

class CustomOp {
 public:
  explicit CustomOp(std::shared_ptr<const detail::CustomDefinition> definition)
      : definition_(std::move(definition)) {}

  /// Any of the inputs may be integer, sparse or undefined. The outputs are dense.
  std::vector<Tensor> operator()(const ValueList& inputs, std::any attributes = {}) const;

  /// For an op with one output and no attributes.
  template <std::convertible_to<Value>... Inputs>
  Tensor operator()(const Inputs&... inputs) const {
    return single({Value(inputs)...});
  }

 private:
  Tensor single(const ValueList& inputs) const;

  std::shared_ptr<const detail::CustomDefinition> definition_;
};

/// `name` appears in errors and reports. At least a kernel or a composite is needed.
CustomOp custom_op(const std::string& name, const CustomOpParts& parts);

}  // namespace twingrad
