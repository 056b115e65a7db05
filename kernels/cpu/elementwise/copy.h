#pragma once

#include "twingrad/core/array.h"

namespace twingrad::detail::cpu {

/// Broadcasts and converts `from` into `to`. They must not overlap.
void copy(const Array& from, const Array& to);

/// A contiguous copy in `dtype`.
Array copy_of(const Array& array, DType dtype);

/// The array itself if it is contiguous or undefined, and otherwise such a copy.
Array dense(const Array& array);

/// Sets a contiguous array to zero.
void clear(const Array& array);

}  // namespace twingrad::detail::cpu
