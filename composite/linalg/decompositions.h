// Orthogonal decompositions of floating or complex matrices, in the last two dims of a batch. They
// are computed in float64, and their derivatives of every order reuse the factors.
//
// Where two eigenvalues or singular values coincide, the values keep their first derivative. Any
// derivative that goes through the vectors is NaN, and that includes the values' second.
#pragma once

#include <optional>

#include "twingrad/autograd/tensor.h"

namespace twingrad {

enum class Triangle { kBoth, kLower, kUpper };

struct EighOptions {
  /// `kBoth` takes (a + aᴴ) / 2, and refuses a matrix that is far from that.
  Triangle triangle = Triangle::kBoth;
};

struct SvdOptions {
  /// Makes `u` and `vh` square. Otherwise they have one vector for each value.
  bool full_matrices = true;
};

enum class QrMode { kReduced, kComplete };

struct QrOptions {
  /// `kComplete` makes `q` square.
  QrMode mode = QrMode::kReduced;
};

/// A singular value counts as 0 up to `atol`, or up to `rtol` times the largest. With neither, it
/// does if rounding could have made it.
struct RankOptions {
  std::optional<double> atol{};
  std::optional<double> rtol{};
};

struct Eigenpairs {
  /// In rising order.
  Tensor eigenvalues;
  /// As columns. The largest element of each is real and positive.
  Tensor eigenvectors;
};

/// a = u diag(s) vh, with `s` in falling order.
struct SvdFactors {
  Tensor u;
  Tensor s;
  Tensor vh;
};

/// a = q r, with no negative element on the diagonal of `r`.
struct QrFactors {
  Tensor q;
  Tensor r;
};

/// For symmetric or Hermitian matrices. These four refuse inf and NaN.
Eigenpairs eigh(const Tensor& a, const EighOptions& options = {});
Tensor eigvalsh(const Tensor& a, const EighOptions& options = {});
SvdFactors svd(const Tensor& a, const SvdOptions& options = {});
Tensor svdvals(const Tensor& a);
/// Its derivatives are NaN if the leading columns are dependent.
QrFactors qr(const Tensor& a, const QrOptions& options = {});

/// The pseudoinverse. Its derivatives are those at a constant rank, and singular values may
/// coincide.
Tensor pinv(const Tensor& a, const RankOptions& options = {});
/// The least x among those that minimize |a x - b|. `b` is vectors or matrices, as for `solve`.
Tensor lstsq(const Tensor& a, const Tensor& b, const RankOptions& options = {});

}  // namespace twingrad
