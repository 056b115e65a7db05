// Holds two ways to the same numbers against each other, within the rounding that they show.
#pragma once

#include "twingrad/verify/gradcheck.h"
#include "twingrad/verify/tower.h"

namespace twingrad::detail {

/// The floating and complex tensors among the inputs' stored values.
Point variables_in(const std::vector<Value>& inputs);

/// The outputs, and then the gradients of each order for random cotangents. `point` stands for
/// `variables_in(inputs)`.
Point derivatives(const Function& f, std::vector<Value> inputs, const Point& point, int order);

struct Way {
  /// Follows a number in a message, as "in a loop" does.
  std::string name;
  absl::FunctionRef<Point(const Point&)> run;
};

/// Adds the outcome to `check`. With `differs_in_method`, the rounding of `other` counts too.
void compare(CrossCheck& check, const Point& point, const Way& other, const Way& plain,
             std::uint64_t seed, bool differs_in_method = false);

}  // namespace twingrad::detail
