// Saving in two phases: write a file beside its target now, and replace the target later.
#pragma once

#include "twingrad/autograd/files.h"
#include "twingrad/core/io/file.h"

namespace twingrad::detail {

/// The saves without their last step, for a caller that commits several files together.
void stage_npy(AtomicFile& file, const Tensor& x);
void stage_mtx(AtomicFile& file, const Value& matrix, const MtxOptions& options = {});
void stage_safetensors(AtomicFile& file, const NamedTensors& tensors,
                       const SafetensorsOptions& options = {});
/// Adds the tensors to those of the file that `file` replaces, if there is one, and keeps its
/// metadata.
void stage_safetensors_update(AtomicFile& file, const NamedTensors& tensors);

}  // namespace twingrad::detail
