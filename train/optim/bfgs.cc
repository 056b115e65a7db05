// With s for the move, y for the gradient's change and H for the inverse Hessian, Broyden's family
// is
//
//   H ← (H - H y yᵀ H / yᵀHy + φ v vᵀ) / τ + s sᵀ / yᵀs,   v = √(yᵀHy) (s / yᵀs - H y / yᵀHy).
//
// BFGS has φ = τ = 1.
#include "twingrad/train/optim/bfgs.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"
#include "twingrad/train/optim/flat_parameters.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

constexpr int64_t kUpdateRank = 3;

struct Member {
  double phi = 1;
  double tau = 1;
};

// b is sᵀH⁻¹s / yᵀs, and h is yᵀHy / yᵀs. Their product exceeds 1 unless s lies along H y.
Member member_for(HessianUpdate update, double b, double h, int64_t size) {
  if (update == HessianUpdate::kBFGS || !(b > 0)) return {};
  const double most = std::min(1.0, 1 / b);
  const double a = b * h - 1;
  if (update == HessianUpdate::kSelfScaledBFGS || !(a > 1e-12) || size == 1) return {1, most};
  const double least = std::min(1.0, h / ((1 + a) * (1 + std::sqrt(a / (1 + a)))));
  const double theta = std::max((least - 1) / a, std::min(1 / least, (1 - b) / b));
  const double sigma = 1 + a * theta;
  const double power = std::pow(sigma, 1 / (1 - static_cast<double>(size)));
  const Member chosen{(1 - theta) / sigma, theta > 0 ? most * std::min(power, 1 / theta)
                                                     : std::min(most * power, sigma)};
  return chosen.tau > 0 && std::isfinite(chosen.phi) ? chosen : Member();
}

}  // namespace

BFGS::BFGS(const TensorList& parameters, const BFGSOptions& options) : options_(options) {
  const CallScope scope("BFGS");
  BFGS::settings();
  add_parameters(parameters);
}

QuasiNewton::Settings BFGS::settings() const {
  const BFGSOptions& o = options_;
  const Settings shared{o.lr, o.max_iter, o.max_eval, o.tolerance_grad, o.tolerance_change, true};
  require_valid(shared);
  return shared;
}

Tensor BFGS::products(const Tensor& first, const Tensor& second) {
  const Device device = first.device();
  for (Tensor* x : {&model_.matrix, &model_.left, &model_.right}) *x = x->to(device);
  const Tensor vectors = stack({first, second});
  const Tensor scale = Operand(model_.scale).tensor();
  const Tensor none = zeros_like(model_.left);
  Tensor found = zeros_like(vectors);
  if (device.is_cpu()) {
    const Array& matrix = array_of(model_.matrix);
    model_.matrix.mark_modified();
    kernel_on(device, op<"bfgs_step">())
        .run({matrix, array_of(model_.left), array_of(model_.right), array_of(vectors),
              array_of(scale)},
             {matrix, array_of(found)}, kNoAttrs);
  } else {
    const Tensors both =
        call_all(op<"bfgs_step">(), {model_.matrix, model_.left, model_.right, vectors, scale});
    std::tie(model_.matrix, found) = std::pair(both[0], both[1]);
  }
  model_ = {model_.matrix, 1, none, none};
  return found;
}

Tensor BFGS::direction_from(const Tensor& gradient) {
  if (!is_informed()) return -gradient;
  const bool is_known =
      last_gradient_.defined() && array_of(last_gradient_).id() == array_of(gradient).id();
  return is_known ? last_direction_ : -select(products(gradient, gradient), 0, 0);
}

// Each term is a vector times itself, so that the matrix stays symmetric to the bit.
void BFGS::remember(Pair pair, double expected, const Tensor& gradient) {
  const Tensor& s = pair.move;
  const Tensor& y = pair.change;
  const double ys = pair.curvature;
  if (!is_informed()) {
    const double scale = ys / inner_product(y, y);
    const Tensor none = zeros({kUpdateRank, s.numel()}, {kFloat64, s.device()});
    model_ = {eye(s.numel(), {kFloat64, s.device()}), scale, none, none};
    expected = inner_product(s, s) / scale;
  }
  last_gradient_ = {};
  const Tensor found = products(y, gradient);
  const Tensor hy = select(found, 0, 0);
  const double yhy = inner_product(y, hy);
  if (!(yhy > 0) || std::isinf(yhy)) return forget();
  const auto [phi, tau] = member_for(options_.update, expected / ys, yhy / ys, s.numel());
  const Tensor left =
      stack({hy / std::sqrt(yhy * tau), (s / ys - hy / yhy) * std::sqrt(yhy * std::abs(phi) / tau),
             s / std::sqrt(ys)});
  const Tensor right =
      left * tensor({{-1.0}, {std::copysign(1.0, phi)}, {1.0}}, {.device = s.device()});
  last_direction_ = select(found, 0, 1) / -tau - matmul(matmul(right, gradient), left);
  model_ = {model_.matrix, 1 / tau, left, right};
  last_gradient_ = gradient;
}

void BFGS::exchange(StateExchange& state) {
  state.kind("BFGS");
  Optimizer::exchange(state);
  state.number("lr", options_.lr);
  state.count("max_iter", options_.max_iter, std::numeric_limits<int64_t>::max());
  state.count("max_eval", options_.max_eval, std::numeric_limits<int64_t>::max());
  state.number("tolerance_grad", options_.tolerance_grad);
  state.number("tolerance_change", options_.tolerance_change);
  const auto update = static_cast<HessianUpdate>(state.length(
      "update", static_cast<int64_t>(options_.update), static_cast<int64_t>(HessianUpdate::kBFGS)));
  exchange_progress(state);
  Model model;
  if (state.length("models", is_informed() ? 1 : 0, 1) == 1) {
    const int64_t size = FlatParameters(parameters()).size();
    model = {state.fresh("model.matrix", model_.matrix, {size, size}, kFloat64),
             state.number("model.scale", model_.scale),
             state.fresh("model.left", model_.left, {kUpdateRank, size}, kFloat64),
             state.fresh("model.right", model_.right, {kUpdateRank, size}, kFloat64)};
  }
  state.on_commit(
      [this, update, model] { std::tie(options_.update, model_) = std::pair(update, model); });
}

}  // namespace twingrad
