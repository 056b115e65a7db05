// The primitives that only the library calls. Each is defined beside its public relatives.
#pragma once

#include <cstdint>

#include "twingrad/autograd/tensor.h"
#include "twingrad/core/views.h"

namespace twingrad::detail {

/// A copy on that device, even if `x` is there already.
Tensor moved(const Tensor& x, Device device);
/// Refuses a number that the dtype cannot hold.
void require_representable(const Scalar& value, DType dtype);

/// Refuses any dtype but int32 and int64.
void require_indices(const char* name, const Tensor& x);
/// A private int64 copy of indices that all lie in [0, size), which kernels can trust.
Tensor checked_index(const Tensor& index, std::int64_t size);

/// The adjoints: `size` zeros along `dim`, with each part of `source` added where `index` says.
Tensor index_select_adjoint(const Tensor& source, std::int64_t dim, const Tensor& index,
                            std::int64_t size);
Tensor gather_adjoint(const Tensor& source, std::int64_t dim, const Tensor& index,
                      std::int64_t size);

/// The mean of the squares of all the elements, even where some square alone would overflow.
Tensor mean_square(const Tensor& x);

/// The positions that `slice` takes from a dim of this size.
Window slice_window(std::int64_t size, std::int64_t dim, std::int64_t start, std::int64_t end,
                    std::int64_t step);
/// `x` with the wrapped `dims` merged into one, which comes last.
Tensor merged_last(const Tensor& x, const Dims& dims);

}  // namespace twingrad::detail
