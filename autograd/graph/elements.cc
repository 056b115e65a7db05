#include "twingrad/autograd/graph/elements.h"

#include <algorithm>
#include <numeric>

#include "twingrad/autograd/op/copies.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/tape/tangents.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/core/views.h"

namespace twingrad::detail {

namespace {

using std::int64_t;

// 0, 1, 2, ... in row-major order. A view of it tells where that view's elements come from.
Array numbering(const Shape& shape) {
  Array numbers = Array::empty(shape, kInt64);
  std::iota(numbers.data<int64_t>(), numbers.data<int64_t>() + numbers.numel(), 0);
  return numbers;
}

std::vector<int64_t> numbers_in(const Array& view) {
  std::vector<int64_t> numbers(view.numel(), 0);
  for (int64_t i = 0; i < view.numel(); ++i) {
    const Shape index = unravel(i, view.shape());
    const int64_t at =
        std::inner_product(index.begin(), index.end(), view.strides().begin(), int64_t{0});
    numbers[i] = view.data<int64_t>()[at];
  }
  return numbers;
}

// How many scalar ops an equation becomes, or nothing if it cannot.
std::optional<int64_t> scalar_ops(const Equation& equation, const std::vector<GraphValue>& values) {
  const Op& op = *equation.op;
  const Fusing& fusing = op.primitive.fusing;
  const GraphValue& y = values[std::ranges::max(equation.outputs)];
  const int64_t count = checked_numel(y.shape);
  if (op.primitive.view != nullptr) return 0;
  if (op.has(kElementwise) || fusing.kind == Fusing::kCopy) return count;
  if (y.dtype != kFloat32 && y.dtype != kFloat64) return {};
  if (fusing.kind == Fusing::kJoin || fusing.kind == Fusing::kPad) return count;
  if (fusing.kind == Fusing::kFold && fusing.fold == Fold::kSum && !fusing.squares)
    return checked_numel(values[equation.inputs[0]].shape);
  if (fusing.kind == Fusing::kProduct && rank(y.shape) == 2)
    return count * values[equation.inputs[0]].shape.back();
  return {};
}

class ElementInterpreter {
 public:
  explicit ElementInterpreter(const Equations& equations)
      : equations_(equations), values_(equations.values.size()) {}

  std::vector<TensorVector> run(const TensorVector& arguments) {
    for (std::size_t id = 0; id < values_.size(); ++id) {
      if (const Tensor& x = equations_.values[id].constant; x.defined())
        values_[id] = elements_of(x);
    }
    for (std::size_t i = 0; i < arguments.size(); ++i)
      values_[equations_.arguments[i]] = elements_of(arguments[i]);
    for (const Equation& equation : equations_.list) step(equation);
    std::vector<TensorVector> results;
    for (const ValueId id : equations_.results) results.push_back(values_[id]);
    return results;
  }

 private:
  static TensorVector elements_of(const Tensor& x) {
    if (x.dim() == 0) return {x};
    const Array dense = array_of(x).is_contiguous() ? array_of(x) : copy_of(array_of(x));
    TensorVector elements;
    for (int64_t i = 0; i < x.numel(); ++i) elements.push_back(make_tensor(dense.view({}, {}, i)));
    return elements;
  }

  const Shape& shape_of(ValueId id) const { return equations_.values[id].shape; }

  TensorVector picked(ValueId id, const Array& positions) const {
    TensorVector elements;
    for (const int64_t position : numbers_in(positions)) elements.push_back(values_[id][position]);
    return elements;
  }

  TensorVector spread(ValueId id, const Shape& shape) const {
    if (id == kNoValue) return TensorVector(checked_numel(shape));
    return picked(id, broadcast(numbering(shape_of(id)), shape));
  }

  void step(const Equation& equation) {
    const Primitive& primitive = equation.op->primitive;
    const Fusing::Kind kind = primitive.fusing.kind;
    const ValueId x = equation.inputs[0];
    const ValueId y = std::ranges::max(equation.outputs);
    if (primitive.view != nullptr) {
      values_[y] = picked(x, primitive.view(numbering(shape_of(x)), equation.attrs));
    } else if (kind == Fusing::kNone || kind == Fusing::kCopy) {
      map(equation, shape_of(y));
    } else {
      values_[y] = kind == Fusing::kFold      ? folded(equation)
                   : kind == Fusing::kProduct ? multiplied(equation)
                                              : placed(equation);
      const DType dtype = equations_.values[y].dtype;
      for (Tensor& sum : values_[y])
        sum = sum.defined() ? cast(sum, dtype) : zeros({}, {dtype, Device::cpu()});
    }
  }

  void map(const Equation& equation, const Shape& shape) {
    std::vector<TensorVector> inputs;
    for (const ValueId id : equation.inputs) inputs.push_back(spread(id, shape));
    Attrs attrs = equation.attrs;
    attrs.shape = {};
    for (int64_t i = 0; i < checked_numel(shape); ++i) {
      Tensors operands;
      for (const TensorVector& x : inputs) operands.push_back(x[i]);
      const Tensors outputs = call_all(*equation.op, borrow_all(operands), attrs);
      for (std::size_t k = 0; k < outputs.size(); ++k) {
        if (equation.outputs[k] != kNoValue) values_[equation.outputs[k]].push_back(outputs[k]);
      }
    }
  }

  // In these three, an undefined element is 0.
  TensorVector placed(const Equation& equation) const {
    const Array whole = numbering(shape_of(equation.outputs[0]));
    TensorVector sums(whole.numel());
    for (std::size_t i = 0; i < equation.inputs.size(); ++i) {
      auto term = values_[equation.inputs[i]].begin();
      for (const int64_t at : numbers_in(sliced(whole, equation.attrs.windows[i])))
        add_term(sums[at], *term++);
    }
    return sums;
  }

  TensorVector folded(const Equation& equation) const {
    const Shape& shape = shape_of(equation.inputs[0]);
    Shape kept = shape;
    for (const int64_t dim : equation.attrs.dims) kept[dim] = 1;
    TensorVector sums(checked_numel(kept));
    auto term = values_[equation.inputs[0]].begin();
    for (const int64_t at : numbers_in(broadcast(numbering(kept), shape)))
      add_term(sums[at], *term++);
    if (!equation.op->primitive.fusing.averages) return sums;
    for (Tensor& sum : sums) sum = div(sum, equation.attrs.size);
    return sums;
  }

  TensorVector multiplied(const Equation& equation) const {
    const Shape& shape = shape_of(equation.outputs[0]);
    const TensorVector& a = values_[equation.inputs[0]];
    const TensorVector& b = values_[equation.inputs[1]];
    const int64_t depth = shape_of(equation.inputs[0]).back();
    const bool transposes = equation.op->primitive.fusing.transposes;
    TensorVector sums = spread(equation.inputs.size() > 2 ? equation.inputs[2] : kNoValue, shape);
    for (int64_t i = 0; i < shape[0]; ++i) {
      for (int64_t j = 0; j < shape[1]; ++j) {
        for (int64_t k = 0; k < depth; ++k) {
          add_term(sums[i * shape[1] + j],
                   mul(a[i * depth + k], b[transposes ? j * depth + k : k * shape[1] + j]));
        }
      }
    }
    return sums;
  }

  const Equations& equations_;
  std::vector<TensorVector> values_;
};

}  // namespace

// A kernel's call costs about as much as a dozen scalar ops.
bool suits_elements(const Equations& equations) {
  constexpr int64_t kOpsPerKernel = 12;
  constexpr int64_t kMostElements = 64;
  const auto is_tiny = [](const GraphValue& value) {
    const int64_t count = checked_numel(value.shape);
    return count > 0 && count <= kMostElements;
  };
  if (!std::ranges::all_of(equations.values, is_tiny)) return false;
  int64_t gain = 0;
  for (const Equation& equation : equations.list) {
    const std::optional<int64_t> count = scalar_ops(equation, equations.values);
    if (!count) return false;
    if (*count > 0) gain += kOpsPerKernel - *count;
  }
  return gain > 0;
}

std::vector<TensorVector> run_by_elements(const Equations& equations,
                                          const TensorVector& arguments) {
  return ElementInterpreter(equations).run(arguments);
}

}  // namespace twingrad::detail
