#pragma once

#include <memory>

#include "twingrad/kernels/fused.h"

namespace twingrad::detail::cpu {

/// Runs the group in tiles of rows, or as a chain of scalars if that is all it has.
std::shared_ptr<const FusedKernel> fuse(const FusedGroup& group);

/// Null unless every step maps or converts single elements.
std::shared_ptr<const FusedKernel> scalar_chain(const FusedGroup& group);

}  // namespace twingrad::detail::cpu
