// Reading and replacing the parts of a tensor that NumPy's subscripts name.
#pragma once

#include <vector>

#include "twingrad/autograd/subscript.h"

namespace twingrad {

struct IndexPutOptions {
  /// Adds the values to the elements, once for each time that an element is named.
  bool accumulate = false;
};

/// `x[subscripts...]`, as in NumPy. It is a view unless a subscript is a tensor. Negative positions
/// count from the end, in tensors too.
///
///   index(x, {kAll, Slice(0, 1)})   x[:, 0:1]
///   index(x, {i, j})                x[i, j], for integers or for tensors that broadcast
///   index(x, {kEllipsis, mask})     x[..., mask]
Tensor index(const Tensor& x, const std::vector<Subscript>& subscripts);

/// A copy of `x` after `x[subscripts...] = values`, with gradients for both. The values broadcast.
/// Of those for one element the last wins, and the others get a gradient of 0.
Tensor index_put(const Tensor& x, const std::vector<Subscript>& subscripts, const Operand& values,
                 const IndexPutOptions& options = {});

}  // namespace twingrad
