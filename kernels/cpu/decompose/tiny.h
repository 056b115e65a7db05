// Matrices of up to 3 × 3, by the formulas of their cofactors. Those are as accurate as elimination
// only for a matrix that is far from singular, and from the ends of the range.
#pragma once

#include <Eigen/Core>
#include <cmath>
#include <optional>
#include <span>

#include "twingrad/kernels/cpu/decompose/matrices.h"

namespace twingrad::detail::cpu {

template <class T>
class Tiny {
 public:
  static constexpr Eigen::Index kMostRows = 3;
  /// A smaller matrix lies in its corner.
  using Square = Eigen::Matrix<T, kMostRows, kMostRows>;

  /// None if the formulas do not suit `a`.
  static std::optional<Tiny> of(const RowMajorView<T>& a) {
    constexpr double kLargestCondition = 0x1p9;
    const Tiny tiny(a);
    const double norm = a.norm();
    double bound = 1;
    for (Eigen::Index k = 0; k < a.rows(); ++k) bound *= norm;
    if (is_moderate(norm) && bound < kLargestCondition * magnitude(tiny.determinant_)) return tiny;
    return {};
  }

  T determinant() const { return determinant_; }

  /// Replaces b by x.
  void solve(RowMajorView<T> b, bool adjoint) const {
    Square inverse = cofactors_.transpose() / determinant_;
    if (adjoint) inverse.adjointInPlace();
    for (Eigen::Index j = 0; j < b.cols(); ++j) {
      Eigen::Vector3<T> x = Eigen::Vector3<T>::Zero();
      for (Eigen::Index k = 0; k < b.rows(); ++k) x += inverse.col(k) * b(k, j);
      for (Eigen::Index k = 0; k < b.rows(); ++k) b(k, j) = x[k];
    }
  }

  /// As `cofactors_of`, along matrix i of each direction. None unless those are moderate too.
  std::optional<Square> cofactors(std::span<const Array> directions, std::int64_t i) const {
    for (const Array& v : directions) {
      if (!is_moderate(matrix_at<T>(v, i).norm())) return {};
    }
    if (directions.empty()) return cofactors_;
    if (directions.size() > 2) return Square::Zero();
    const auto direction = [&](int k) {
      return padded(matrix_at<T>(directions[k], i), Square::Zero());
    };
    const Square v = direction(0);
    const Square w = directions.size() == 1 ? a_ : direction(1);
    return minors(v, w) + minors(w, v);
  }

 private:
  explicit Tiny(const RowMajorView<T>& a)
      : a_(padded(a, Square::Identity())),
        cofactors_(minors(a_, a_)),
        determinant_(a_.row(0).cwiseProduct(cofactors_.row(0)).sum()) {}

  static bool is_moderate(double norm) { return norm > 0x1p-100 && norm < 0x1p100; }

  static Square padded(const RowMajorView<T>& a, Square around) {
    for (Eigen::Index i = 0; i < a.rows(); ++i) {
      for (Eigen::Index j = 0; j < a.rows(); ++j) around(i, j) = a(i, j);
    }
    return around;
  }

  // The signed 2 × 2 determinants that take one row from each matrix.
  static Square minors(const Square& a, const Square& b) {
    Square result;
    for (int i = 0; i < kMostRows; ++i) {
      for (int j = 0; j < kMostRows; ++j) {
        result(i, j) = a((i + 1) % 3, (j + 1) % 3) * b((i + 2) % 3, (j + 2) % 3) -
                       a((i + 1) % 3, (j + 2) % 3) * b((i + 2) % 3, (j + 1) % 3);
      }
    }
    return result;
  }

  Square a_;
  Square cofactors_;
  T determinant_;
};

}  // namespace twingrad::detail::cpu
