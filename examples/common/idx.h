#pragma once

#include <twingrad/twingrad.h>

#include <filesystem>

namespace examples {

/// Reads an IDX file of bytes with `rank` dims, as MNIST uses, into float32. If `path` does not
/// exist it reads `path`.gz; either may be compressed.
twingrad::Tensor read_idx(std::filesystem::path path, int rank);

}  // namespace examples
