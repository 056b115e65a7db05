// NumPy's format: a magic string, a version, and a Python dict that describes the data after it.
#pragma once

#include "twingrad/core/array.h"
#include "twingrad/core/io/file.h"

namespace twingrad::detail {

/// A file in Fortran order gives a view with those strides.
Array read_npy(const InputFile& file);
/// Version 1.0, little-endian, C order, from a contiguous array on the CPU that is not bfloat16.
void write_npy(AtomicFile& file, const Array& array);

}  // namespace twingrad::detail
