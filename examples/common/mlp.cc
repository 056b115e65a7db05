#include "mlp.h"

#include <cmath>

namespace examples {

Mlp::Mlp(const std::vector<std::int64_t>& widths, Activation activation) : activation_(activation) {
  for (std::size_t k = 1; k < widths.size(); ++k) {
    const double bound = 1 / std::sqrt(widths[k - 1]);
    for (const tg::Shape& shape : {tg::Shape{widths[k], widths[k - 1]}, tg::Shape{widths[k]}}) {
      parameters_.push_back(((2 * tg::rand(shape) - 1) * bound).requires_grad_());
    }
  }
}

tg::Tensor Mlp::operator()(const tg::Tensor& x) const {
  tg::Tensor h = tg::linear(x, parameters_[0], parameters_[1]);
  for (std::size_t k = 2; k < parameters_.size(); k += 2) {
    h = tg::linear(activation_(h), parameters_[k], parameters_[k + 1]);
  }
  return h;
}

}  // namespace examples
