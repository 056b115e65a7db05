// Powers of two for the rows and columns of a matrix, which take out their units and round nothing.
#pragma once

#include <Eigen/Core>
#include <cstdint>

namespace twingrad::detail::cpu {

/// Element (i, j) is multiplied by 2^(rows[i] + columns[j]). Both are empty for no scaling.
struct Scaling {
  bool is_none() const { return rows.size() == 0; }
  int at(Eigen::Index i, Eigen::Index j) const { return is_none() ? 0 : rows[i] + columns[j]; }
  /// The exponent that the determinant gains.
  std::int64_t total() const {
    return rows.cast<std::int64_t>().sum() + columns.cast<std::int64_t>().sum();
  }

  Eigen::ArrayXi rows{};
  Eigen::ArrayXi columns{};
};

/// Each leaves a largest element near 1 in every row and column.
enum class Balance {
  kRowsFirst,
  kColumnsFirst,
  /// Starts from the least squares of the elements' logarithms (Curtis and Reid, 1972). It costs
  /// more, but does not depend on the units at all.
  kLogarithms,
};

/// For a finite `Dense` or `Sparse` matrix. None if the matrix is nearly balanced as it is.
template <class M>
Scaling scaling_of(const M& a, Balance balance);

template <class M>
M scaled(M a, const Scaling& scaling);

}  // namespace twingrad::detail::cpu
