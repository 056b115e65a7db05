// Tensors in NumPy's .npy and .npz formats, in .safetensors and in Matrix Market's .mtx. Small and
// unsigned integer types load as int32 or int64. A header is checked against the file's size before
// anything is allocated. A save replaces its file in one step, so a failure leaves the old one
// whole. A `std::filesystem::path` converts to the string that names a file.
#pragma once

#include <map>
#include <string>

#include "twingrad/autograd/sparse_tensor.h"
#include "twingrad/core/symmetry.h"

namespace twingrad {

using NamedTensors = std::map<std::string, Tensor>;

struct SafetensorsOptions {
  std::map<std::string, std::string> metadata{};
};

struct MtxOptions {
  /// Writes only the lower triangle. A matrix that lacks the symmetry, to the bit, is refused.
  Symmetry symmetry = Symmetry::kGeneral;
  /// Writes where a sparse matrix has entries, and not their values.
  bool pattern = false;
  std::string comment{};
};

/// Versions 1 to 3, in C or Fortran order and either byte order. Pickled objects are refused.
Tensor load_npy(const std::string& path);
/// NumPy has no bfloat16, so that is written as float32.
void save_npy(const std::string& path, const Tensor& x);

/// What `numpy.savez` and `savez_compressed` write.
NamedTensors load_npz(const std::string& path);
/// Reads only this tensor.
Tensor load_npz(const std::string& path, const std::string& name);

NamedTensors load_safetensors(const std::string& path);
/// Reads only this tensor.
Tensor load_safetensors(const std::string& path, const std::string& name);
std::map<std::string, std::string> load_safetensors_metadata(const std::string& path);
/// The format has no complex128.
void save_safetensors(const std::string& path, const NamedTensors& tensors,
                      const SafetensorsOptions& options = {});

/// A coordinate file gives a sparse COO matrix, and an array file a dense one, in float64, int64 or
/// complex128: `SparseTensor a = load_mtx(path);`. A pattern's values are 1. The other triangle of
/// a symmetric matrix is filled in, and duplicates are summed. The file may be gzipped.
Value load_mtx(const std::string& path);
/// A dense vector is written as a column. Numbers read back exactly.
void save_mtx(const std::string& path, const Value& matrix, const MtxOptions& options = {});

}  // namespace twingrad
