#include "twingrad/autograd/op/checks.h"

#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {

Specs one_output(const Shape& shape, DType dtype) {
  Specs specs;
  specs.emplace_back(shape, dtype);
  return specs;
}

// After promotion, the last input that is not a C++ number has the dtype.
Specs check_elementwise(Inputs inputs, const Attrs& /*attrs*/) {
  Specs specs;
  for (const Tensor& x : inputs) {
    if (!x.defined() || array_of(x).is_weak()) continue;
    const Array& array = array_of(x);
    if (specs.empty()) {
      specs.emplace_back(array.shape(), array.dtype());
    } else if (array.shape() != specs[0].shape) {
      specs[0].shape = broadcast_shapes(specs[0].shape, array.shape());
    }
    specs[0].dtype = array.dtype();
  }
  return specs;
}

Specs check_predicate(Inputs inputs, const Attrs& attrs) {
  Specs specs = check_elementwise(inputs, attrs);
  specs[0].dtype = kBool;
  return specs;
}

Specs check_alike(Inputs inputs, const Attrs& /*attrs*/) {
  const Array& first = array_of(inputs[0]);
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    require_like("each operand", inputs[i], first.shape(), first.dtype());
  }
  return one_output(first.shape(), first.dtype());
}

Specs check_from_attrs(Inputs /*inputs*/, const Attrs& attrs) {
  return one_output(attrs.shape, attrs.dtype);
}

Specs check_reshaping(Inputs inputs, const Attrs& attrs) {
  return one_output(attrs.shape, inputs[0].dtype());
}

void require_like(const char* name, const Tensor& x, const Shape& shape, DType dtype) {
  if (x.shape() == shape && x.dtype() == dtype) return;
  fail(x.shape() != shape ? ErrorCode::kShape : ErrorCode::kDType, name, " must be ", dtype,
       " of shape ", shape, ", got ", x.dtype(), " of shape ", x.shape());
}

}  // namespace twingrad::detail
