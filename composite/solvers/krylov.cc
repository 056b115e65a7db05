// The solution is refined in cycles. Each starts from the true residual, scaled to length 1, and
// runs conjugate gradients or GMRES as in Saad's Iterative Methods for Sparse Linear Systems.
#include "twingrad/composite/solvers/krylov.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/statistics.h"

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

class Krylov {
 public:
  Krylov(const LinearMap& apply, const LinearMap& precondition, const Tensor& b,
         const KrylovSettings& settings)
      : apply_(apply),
        precondition_(precondition),
        b_(b),
        settings_(settings),
        most_iterations_(settings.max_iterations.value_or(std::max<int64_t>(1000, 10 * b.numel()))),
        seems_definite_(settings.symmetric) {}

  Tensor solve() {
    const double size = length(b_);
    if (!std::isfinite(size)) return full_like(b_, NAN);
    const double unit = epsilon(b_.dtype());
    Tensor x = zeros_like(b_);
    double previous = INFINITY;
    for (;;) {
      const Tensor residual = b_ - apply_(x);
      const double left = length(residual);
      // A singular system reaches any small multiple of its rounding, as x grows without bound.
      const auto roundings = [&](double count) {
        return std::min(count * unit * (gain_ * length(x) + size), std::cbrt(unit) * size);
      };
      const double goal =
          std::max(settings_.enough * size,
                   settings_.tolerance ? *settings_.tolerance * size : roundings(2));
      if (left <= goal || (!settings_.tolerance && left > previous / 2 && left <= roundings(1000)))
        return x;
      const bool was_definite = seems_definite_;
      if (iterations_ >= most_iterations_ || !(left < previous))
        refuse(left / size, !(left < previous));
      const double fall = std::min(goal / left, 1.0) / 2;
      x.add_(seems_definite_ ? conjugate_gradients(residual / left, fall)
                             : gmres(residual / left, fall),
             {left});
      previous = was_definite == seems_definite_ ? left : INFINITY;
    }
  }

 private:
  Tensor preconditioned(const Tensor& r) const { return precondition_ ? precondition_(r) : r; }

  // It also learns how much the map can lengthen a vector, from the first few of a cycle.
  Tensor image_of(const Tensor& v, int64_t step) {
    ++iterations_;
    Tensor image = apply_(v);
    constexpr int64_t kMeasured = 8;
    if (step < kMeasured) gain_ = std::fmax(gain_, length(image) / length(v));
    return image;
  }

  Tensor conjugate_gradients(Tensor residual, double goal) {
    Tensor x = zeros_like(residual);
    Tensor direction;
    double overlap = 0;
    double first_stride = 0;
    for (int64_t step = 0; iterations_ < most_iterations_; ++step) {
      const Tensor z = preconditioned(residual);
      const double before = std::exchange(overlap, inner(residual, z));
      if ((precondition_ ? length(residual) : std::sqrt(overlap)) <= goal) break;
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
    const int64_t most = std::min(settings_.restart, residual.numel());
    const Tensor basis = zeros({most, residual.numel()}, {residual.dtype(), residual.device()});
    Hessenberg problem;
    Tensor next = residual;
    for (int64_t step = 0;
         step < most && iterations_ < most_iterations_ && problem.residual() > goal; ++step) {
      select(basis, 0, step).copy_(next);
      next = image_of(preconditioned(next), step);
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
    const std::vector<double> weights = problem.solution();
    return preconditioned(matmul(tensor(weights, {residual.dtype(), residual.device()}),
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
  int64_t iterations_ = 0;
  double gain_ = 0;
};

}  // namespace

Tensor krylov_solve(const LinearMap& apply, const LinearMap& precondition, const Tensor& b,
                    const KrylovSettings& settings) {
  return Krylov(apply, precondition, b, settings).solve();
}

}  // namespace twingrad::detail
