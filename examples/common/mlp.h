#pragma once

#include <twingrad/twingrad.h>

#include <cstdint>
#include <vector>

namespace examples {

namespace tg = twingrad;

/// Linear layers with an activation between them, initialized as PyTorch's are.
class Mlp {
 public:
  using Activation = tg::Tensor (*)(const tg::Tensor&);

  Mlp(const std::vector<std::int64_t>& widths, Activation activation);

  tg::Tensor operator()(const tg::Tensor& x) const;
  /// Weights and biases, alternating.
  const std::vector<tg::Tensor>& parameters() const { return parameters_; }

 private:
  std::vector<tg::Tensor> parameters_;
  Activation activation_;
};

}  // namespace examples
