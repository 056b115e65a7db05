// What the optimizers' ops carry in `Attrs::payload`. steps.inc has the formulas.
#pragma once

#include <cmath>
#include <cstdint>

#include "twingrad/core/device_code.h"

namespace twingrad::detail {

struct SgdConstants {
  double lr = 0;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  bool maximize = false;
};

struct AdamConstants {
  double lr = 0;
  double beta1 = 0;
  double beta2 = 0;
  double eps = 0;
  double weight_decay = 0;
  /// As in AdamW: the decay shrinks the parameter, and stays out of the moments.
  bool decoupled = false;
  bool maximize = false;
  /// Counted from 1.
  std::int64_t step = 1;

  // Both undo the moments' bias toward their first value, 0.
  double step_size = lr / (1 - std::pow(beta1, static_cast<double>(step)));
  double spread_factor = 1 / std::sqrt(1 - std::pow(beta2, static_cast<double>(step)));
};

}  // namespace twingrad::detail
