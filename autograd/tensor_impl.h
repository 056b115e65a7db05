// The inside of a `Tensor`. Except where it says so, a function here needs a defined one.
#pragma once

#include <utility>

#include "twingrad/autograd/tape/node.h"
#include "twingrad/autograd/tensor.h"
#include "twingrad/core/containers/operands.h"

namespace twingrad::detail {

struct TensorImpl : RefCounted, Pooled {
  TensorImpl(Array&& value, Edge&& place, bool counts)
      : array(std::move(value)), edge(std::move(place)), is_counted(counts && array.defined()) {
    if (is_counted) array.add_tensor();
  }
  ~TensorImpl() {
    if (is_counted) array.remove_tensor();
  }
  TensorImpl(const TensorImpl&) = delete;
  TensorImpl& operator=(const TensorImpl&) = delete;

  /// Makes every handle of this tensor show another array.
  void set_array(Array other) {
    other.add_tensor();
    if (std::exchange(is_counted, true)) array.remove_tensor();
    array = std::move(other);
  }

  static Tensor make(Array&& array, Edge&& edge, bool counts = true) {
    Tensor tensor;
    tensor.impl_ = Ref<TensorImpl>(new TensorImpl(std::move(array), std::move(edge), counts));
    return tensor;
  }
  static const Ref<TensorImpl>& of(const Tensor& tensor) { return tensor.impl_; }

  Array array;
  Edge edge;
  /// Among the tensors that show its storage. One that lives only inside a rule is spared the cost.
  bool is_counted;
};

using Tensors = SmallVector<Tensor, 3>;
using Inputs = Operands<Tensor>;

inline Tensor make_tensor(Array array, Edge edge = {}) {
  return TensorImpl::make(std::move(array), std::move(edge));
}

inline const Array& array_of(const Tensor& x) { return TensorImpl::of(x)->array; }
inline Edge& edge_of(const Tensor& x) { return TensorImpl::of(x)->edge; }

/// False for an undefined tensor.
inline bool on_tape(const Tensor& x) {
  return x.defined() && edge_of(x).node && !edge_of(x).node->frozen;
}

/// Whether `x` is the only way to its contiguous storage, so that writing to it changes nothing
/// else.
inline bool is_exclusive(const Tensor& x) {
  return TensorImpl::of(x).unique() && array_of(x).is_exclusive() && !edge_of(x).node;
}

/// `detach` for the library's own use, where no derivative is lost, as with a scale that cancels.
Tensor as_constant(const Tensor& x);

[[noreturn]] void fail_undefined();

/// The array of a tensor that a user passed, which may be undefined.
inline const Array& checked_array(const Tensor& x) {
  if (!x.defined()) fail_undefined();
  return array_of(x);
}

}  // namespace twingrad::detail
