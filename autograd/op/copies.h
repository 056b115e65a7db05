// Strided arrays on any device, copied and compared without an op.
#pragma once

#include "twingrad/core/array.h"

namespace twingrad::detail {

/// A contiguous copy on the same device. An undefined array stays so.
Array copy_of(const Array& array);
/// `array` itself if it is contiguous and on the CPU.
Array dense_on_host(const Array& array);

/// For two arrays of one shape and dtype.
bool same_bits(const Array& a, const Array& b);

}  // namespace twingrad::detail
