// The shape and dtype checks that many ops share.
#pragma once

#include "twingrad/autograd/op/op.h"

namespace twingrad::detail {

Specs one_output(const Shape& shape, DType dtype);

/// The inputs' broadcast shape, in their promoted dtype.
Specs check_elementwise(Inputs inputs, const Attrs& attrs);
/// The same shape, in bool.
Specs check_predicate(Inputs inputs, const Attrs& attrs);
/// Like the inputs, which must all have one shape and dtype.
Specs check_alike(Inputs inputs, const Attrs& attrs);
/// `attrs.shape` and `attrs.dtype`.
Specs check_from_attrs(Inputs inputs, const Attrs& attrs);
/// `attrs.shape`, in the dtype of the first input.
Specs check_reshaping(Inputs inputs, const Attrs& attrs);

/// For an input, named in the error, that must be exactly so.
void require_like(const char* name, const Tensor& x, const Shape& shape, DType dtype);

}  // namespace twingrad::detail
