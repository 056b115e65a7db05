// Tensors in NumPy's .npy format and in .safetensors. Small and unsigned integer types load as
// int32 or int64. A header is checked against the file's size before anything is allocated. A save
// replaces its file in one step, so a failure leaves the old one whole.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "twingrad/autograd/tensor.h"

namespace twingrad {

using NamedTensors = std::map<std::string, Tensor>;

struct SafetensorsOptions {
  std::map<std::string, std::string> metadata{};
};

/// Versions 1 to 3, in C or Fortran order and either byte order. Pickled objects are refused.
Tensor load_npy(const std::filesystem::path& path);
/// NumPy has no bfloat16, so that is written as float32.
void save_npy(const std::filesystem::path& path, const Tensor& x);

NamedTensors load_safetensors(const std::filesystem::path& path);
/// Reads only this tensor.
Tensor load_safetensors(const std::filesystem::path& path, const std::string& name);
std::map<std::string, std::string> load_safetensors_metadata(const std::filesystem::path& path);
/// The format has no complex128.
void save_safetensors(const std::filesystem::path& path, const NamedTensors& tensors,
                      const SafetensorsOptions& options = {});

namespace detail {

class AtomicFile;

/// The saves without their last step, for a caller that commits several files together.
void stage_npy(AtomicFile& file, const Tensor& x);
void stage_safetensors(AtomicFile& file, const NamedTensors& tensors,
                       const SafetensorsOptions& options = {});

}  // namespace detail
}  // namespace twingrad
