// The solution is refined in cycles. Each starts from the true residual, scaled to length 1, and
// runs conjugate gradients or GMRES as in Saad's Iterative Methods for Sparse Linear Systems.
//
// A small residual may still be all of a row that is smaller than the others. So at the end, each
// row is divided by its size, and the cycles go on if the residual is then more than rounding.
#include "twingrad/composite/solvers/krylov.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/statistics.h"
#include "twingrad/core/random.h"

namespace twingrad::detail {

namespace {

using std::int64_t;

double inner(const Tensor& a, const Tensor& b) { return sum(a * b).item<double>(); }
double length(const Tensor& x) { return norm(x).item<double>(); }

// The least-squares problem of GMRES, which rotations keep triangular.
class Hessenberg {
 public:
  double residual() const { return std::abs(right_.back()); }

  // False if the column adds nothing.
  bool add(std::vector<double> column) {
    for (std::size_t i = 0; i < rotations_.size(); ++i)
      rotate(rotations_[i], column[i], column[i + 1]);
    const double below = column.back();
    column.pop_back();
    const double size = std::hypot(column.back(), below);
    if (!(size > 0) || std::isinf(size)) return false;
    rotations_.emplace_back(column.back() / size, below / size);
    column.back() = size;
    right_.push_back(0);
    rotate(rotations_.back(), right_[right_.size() - 2], right_.back());
    columns_.push_back(std::move(column));
    return true;
  }

  std::vector<double> solution() const {
    std::vector<double> y(right_.begin(), right_.end() - 1);
    for (std::size_t j = y.size(); j-- > 0;) {
      y[j] /= columns_[j][j];
      for (std::size_t i = 0; i < j; ++i) y[i] -= columns_[j][i] * y[j];
    }
    return y;
  }

 private:
  using Rotation = std::pair<double, double>;

  static void rotate(const Rotation& by, double& a, double& b) {
    std::tie(a, b) = std::pair(by.first * a + by.second * b, by.first * b - by.second * a);
  }

  std::vector<std::vector<double>> columns_;
  std::vector<Rotation> rotations_;
  std::vector<double> right_{1};
};

// Where GMRES is slow, it keeps twice as many vectors, up to these limits.
constexpr int64_t kFirstRestart = 50;
constexpr int64_t kLongestRestart = 3200;
constexpr int64_t kLargestBasis = int64_t{1} << 25;

class Krylov {
 public:
  Krylov(const LinearMap& apply, const LinearMap& precondition, const Tensor& b,
         const KrylovSettings& settings)
      : apply_(apply),
        precondition_(precondition),
        b_(b),
        settings_(settings),
        most_iterations_(settings.max_iterations.value_or(std::max<int64_t>(1000, 10 * b.numel()))),
        seems_definite_(settings.symmetric),
        restart_(settings.restart.value_or(kFirstRestart)) {}

  Tensor solve() {
    if (!std::isfinite(length(b_))) return full_like(b_, NAN);
    Tensor x = refined(zeros_like(b_), INFINITY);
    if (settings_.tolerance || settings_.enough > 0) return x;
    row_sizes_ = sizes_of_rows();
    gain_ = 1;
    return refined(x, 0);
  }

 private:
  // `previous` is the length of the residual before x. If that is 0, x need not be the best.
  Tensor refined(Tensor x, double previous) {
    const double size = length(per_row(b_));
    const double unit = epsilon(b_.dtype());
    for (;;) {
      const Tensor residual = b_ - apply_(x);
      const double left = length(per_row(residual));
      // A singular system reaches any small multiple of its rounding, as x grows without bound.
      const auto roundings = [&](double count) {
        return std::min(count * unit * (gain_ * length(x) + size), std::cbrt(unit) * size);
      };
      const double goal =
          std::max(settings_.enough * size,
                   settings_.tolerance ? *settings_.tolerance * size : roundings(2));
      // A slow method is no sign of rounding, but a cycle that wrongly believes it has gained is.
      const bool is_slow = left > previous / 2;
      const bool is_rounding = is_slow && left <= roundings(previous == 0                     ? 16
                                                            : left > 2 * believed_ * previous ? 1000
                                                                                              : 0);
      if (left <= goal || (!settings_.tolerance && is_rounding)) return x;
      if (is_slow && previous > 0 && std::isfinite(left) && keeps_more_vectors())
        previous = INFINITY;
      const bool was_definite = seems_definite_;
      const bool has_stalled = previous > 0 ? !(left < previous) : !std::isfinite(left);
      if (iterations_ >= most_iterations_ || has_stalled) refuse(left / size, has_stalled);
      const double fall = std::min(goal / left, 1.0) / 2;
      x.add_(seems_definite_ ? conjugate_gradients(residual / left, fall)
                             : gmres(per_row(residual) / left, fall),
             {left});
      previous = was_definite == seems_definite_ ? left : INFINITY;
    }
  }

  bool keeps_more_vectors() {
    const bool may = !seems_definite_ && !settings_.restart &&
                     restart_ < std::min(b_.numel(), kLongestRestart) &&
                     2 * restart_ * b_.numel() <= kLargestBasis;
    if (may) restart_ *= 2;
    return may;
  }

  // From random vectors, so within a small factor. A row of zeros gets 1.
  Tensor sizes_of_rows() const {
    constexpr int kSamples = 4;
    const GeneratorGuard same_in_each_call{Generator(0)};
    Tensor sizes = zeros_like(b_);
    for (int i = 0; i < kSamples; ++i)
      sizes = sizes + abs(apply_(randn(b_.shape(), {b_.dtype(), b_.device()}))) / kSamples;
    return where(sizes > 0, sizes, 1);
  }

  Tensor per_row(const Tensor& r) const { return row_sizes_.defined() ? r / row_sizes_ : r; }

  // For a residual that is not divided by the rows' sizes, and for one that is.
  Tensor preconditioned(const Tensor& r) const {
    return precondition_ ? precondition_(r) : per_row(r);
  }
  Tensor preconditioned_per_row(const Tensor& r) const {
    return precondition_ ? precondition_(row_sizes_.defined() ? r * row_sizes_ : r) : r;
  }

  // It also learns how much the map can lengthen a vector, from the first few of a cycle.
  Tensor image_of(const Tensor& v, int64_t step) {
    ++iterations_;
    Tensor image = apply_(v);
    constexpr int64_t kMeasured = 8;
    if (step < kMeasured) gain_ = std::fmax(gain_, length(per_row(image)) / length(v));
    return image;
  }

  // It overwrites the residual.
  Tensor conjugate_gradients(const Tensor& residual, double goal) {
    Tensor x = zeros_like(residual);
    Tensor direction;
    double overlap = 0;
    double first_stride = 0;
    for (int64_t step = 0; iterations_ < most_iterations_; ++step) {
      const Tensor z = preconditioned(residual);
      const double before = std::exchange(overlap, inner(residual, z));
      const bool is_plain = !precondition_ && !row_sizes_.defined();
      believed_ = is_plain ? std::sqrt(overlap) : length(per_row(residual));
      if (believed_ <= goal) break;
      direction = step == 0 ? clone(z) : add(z, direction, {overlap / before});
      const Tensor image = image_of(direction, step);
      const double stride = overlap / inner(direction, image);
      if (step == 0) first_stride = stride;
      seems_definite_ = stride / first_stride > 0 && std::isfinite(stride);
      if (!seems_definite_) return x.zero_();
      x.add_(direction, {stride});
      residual.sub_(image, {stride});
    }
    return x;
  }

  // The preconditioner comes first, so that the residual which falls is the true one.
  Tensor gmres(const Tensor& residual, double goal) {
    const int64_t most = std::min(restart_, residual.numel());
    const Tensor basis = zeros({most, residual.numel()}, {residual.dtype(), residual.device()});
    Hessenberg problem;
    Tensor next = residual;
    for (int64_t step = 0;
         step < most && iterations_ < most_iterations_ && problem.residual() > goal; ++step) {
      select(basis, 0, step).copy_(next);
      next = per_row(image_of(preconditioned_per_row(next), step));
      // Once is not enough to make it orthogonal.
      const Tensor known = narrow(basis, 0, 0, step + 1);
      Tensor overlaps;
      for (int pass = 0; pass < 2; ++pass) {
        const Tensor along = matmul(known, next);
        next = next - matmul(along, known);
        add_term(overlaps, along);
      }
      std::vector<double> column = overlaps.to_vector<double>();
      next = next / column.emplace_back(length(next));
      if (!problem.add(std::move(column))) break;
    }
    believed_ = problem.residual();
    const std::vector<double> weights = problem.solution();
    return preconditioned_per_row(matmul(tensor(weights, {residual.dtype(), residual.device()}),
                                         narrow(basis, 0, 0, std::ssize(weights))));
  }

  [[noreturn]] void refuse(double residual, bool has_stalled) const {
    fail(ErrorCode::kNotConverged, seems_definite_ ? "conjugate gradients" : "GMRES",
         has_stalled ? " stalled" : " did not converge", ": after ", iterations_,
         " iterations, the relative residual is ", number_text(residual, 3),
         "; check that the function is linear", seems_definite_ ? ", symmetric" : "",
         " and regular, or give a preconditioner, a tolerance or a larger ",
         has_stalled && !seems_definite_ ? "restart" : "max_iterations");
  }

  const LinearMap& apply_;
  const LinearMap& precondition_;
  const Tensor& b_;
  const KrylovSettings& settings_;
  const int64_t most_iterations_;
  bool seems_definite_;
  int64_t restart_;
  double believed_ = 1;  // By its own account, the share of the residual that the last cycle left.
  Tensor row_sizes_;     // Undefined until the residual as a whole is small.
  int64_t iterations_ = 0;
  double gain_ = 0;
};

}  // namespace

Tensor krylov_solve(const LinearMap& apply, const LinearMap& precondition, const Tensor& b,
                    const KrylovSettings& settings) {
  return Krylov(apply, precondition, b, settings).solve();
}

}  // namespace twingrad::detail
