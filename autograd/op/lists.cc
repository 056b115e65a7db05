#include "twingrad/autograd/op/lists.h"

#include "twingrad/core/fail.h"

namespace twingrad::detail {

TensorVector stored_in(const std::vector<Value>& values) {
  TensorVector stored;
  stored.reserve(values.size());
  for (const Value& value : values) stored.push_back(value.stored());
  return stored;
}

std::vector<Value> storing(const std::vector<Value>& like, const TensorVector& stored) {
  std::vector<Value> values;
  for (std::size_t i = 0; i < like.size(); ++i) values.push_back(like[i].storing(stored[i]));
  return values;
}

Forms::Forms(const std::vector<Value>& values) {
  for (const Value& x : values) {
    const SparseTensor s = x.is_sparse() ? x.sparse() : SparseTensor();
    forms_.emplace_back(s.pattern(), s.layout());
  }
}

Value Forms::storing(std::size_t i, const Tensor& stored) const {
  if (!is_sparse(i)) return stored;
  return make_sparse(forms_[i].first, stored, forms_[i].second);
}

std::vector<Value> Forms::storing(const TensorVector& stored) const {
  std::vector<Value> values;
  for (std::size_t i = 0; i < size(); ++i) values.push_back(storing(i, stored[i]));
  return values;
}

Tensors as_tensors(const TensorVector& values) {
  Tensors tensors;
  tensors.append(values.begin(), values.end());
  return tensors;
}

Tensor only_output(const TensorVector& outputs) {
  if (outputs.size() == 1) return outputs[0];
  fail(ErrorCode::kInvalidArgument, "expected one output, got ", outputs.size(),
       "; pass the inputs in braces to get a list");
}

}  // namespace twingrad::detail
