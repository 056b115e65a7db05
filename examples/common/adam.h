#pragma once

#include <twingrad/twingrad.h>

#include <vector>

namespace examples {

namespace tg = twingrad;

/// Adam (Kingma and Ba 2015) with its usual constants, written with the public in-place calls.
class Adam {
 public:
  explicit Adam(const std::vector<tg::Tensor>& parameters);

  /// Uses up each parameter's `grad()`.
  void step(double learning_rate);

 private:
  struct State {
    tg::Tensor parameter;
    tg::Tensor mean;
    tg::Tensor mean_square;
  };

  std::vector<State> states_;
  int steps_ = 0;
};

}  // namespace examples
