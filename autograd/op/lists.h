// The lists that functions take and return.
#pragma once

#include <vector>

#include "twingrad/autograd/sparse_tensor.h"
#include "twingrad/autograd/tensor_impl.h"

namespace twingrad::detail {

using TensorVector = std::vector<Tensor>;

/// `stored()` of each.
TensorVector stored_in(const std::vector<Value>& values);
/// `storing` for each.
std::vector<Value> storing(const std::vector<Value>& like, const TensorVector& stored);

/// The patterns and layouts of some values, without their elements.
class Forms {
 public:
  Forms() = default;
  explicit Forms(const std::vector<Value>& values);

  std::size_t size() const { return forms_.size(); }
  bool is_sparse(std::size_t i) const { return forms_[i].first.defined(); }
  Value storing(std::size_t i, const Tensor& stored) const;
  std::vector<Value> storing(const TensorVector& stored) const;

 private:
  std::vector<std::pair<SparsePattern, Layout>> forms_;
};

/// The same tensors, in the kind of list that ops return.
Tensors as_tensors(const TensorVector& values);
/// The result of a function that must have just one.
Tensor only_output(const TensorVector& outputs);

}  // namespace twingrad::detail
