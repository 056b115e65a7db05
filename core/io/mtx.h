// Matrix Market files: a banner, a line of sizes, and then an entry on each line.
#pragma once

#include <array>
#include <string_view>

#include "twingrad/core/array.h"
#include "twingrad/core/dtype_traits.h"
#include "twingrad/core/io/file.h"
#include "twingrad/core/sparse_pattern.h"
#include "twingrad/core/symmetry.h"

namespace twingrad::detail {

inline constexpr DTypeSet kMtxTypes{kInt64, kFloat64, kComplex128};

/// The banner's words, in the order of `Symmetry`.
inline constexpr std::array<std::string_view, 4> kSymmetryNames = {"general", "symmetric",
                                                                   "skew-symmetric", "hermitian"};

/// The element across the diagonal from `value`.
template <class T>
T mirrored(T value, Symmetry symmetry) {
  if constexpr (kIsComplex<T>) {
    if (symmetry == Symmetry::kHermitian) return std::conj(value);
  }
  if (symmetry != Symmetry::kSkewSymmetric) return value;
  if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(0 - static_cast<std::uint64_t>(value));
  } else {
    return -value;
  }
}

struct MtxContent {
  Shape shape;
  /// [2, count], from 0, in any order and with any repeats. Undefined for an array file.
  Array indices;
  /// Of one of `kMtxTypes`: one for each entry, or else the whole matrix.
  Array values;
};

/// Both triangles, whatever the file's symmetry.
MtxContent read_mtx(const InputFile& file);

struct MtxMatrix {
  /// 2-D. Undefined for a dense matrix.
  SparsePattern pattern;
  /// As in `MtxContent`, contiguous and on the CPU. Undefined to write only the pattern.
  Array values;
};

void write_mtx(AtomicFile& file, const MtxMatrix& matrix, Symmetry symmetry,
               std::string_view comment);

}  // namespace twingrad::detail
