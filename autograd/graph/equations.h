// A function as data: values, and the equations that compute them from each other. recorder.h makes
// one, and interpreter.h runs it, on one sample or on a batch.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "twingrad/autograd/op/op.h"

namespace twingrad::detail {

using ValueId = std::int32_t;
using ValueIds = SmallVector<ValueId, 3>;
/// Stands for an undefined tensor.
inline constexpr ValueId kNoValue = -1;

struct GraphValue {
  Shape shape;
  DType dtype;
  /// Whether it depends on an argument, or differs from call to call because it is random.
  bool varies = false;
  /// Whether it depends on a tensor from outside the function.
  bool is_captured = false;
  /// Defined if no equation computes it and it is no argument.
  Tensor constant{};
};

struct Equation {
  const Op* op;
  Attrs attrs;
  ValueIds inputs;
  ValueIds outputs;
  /// Whether no derivative passes through it, as after `detach` or under a `NoGradGuard`.
  bool is_stopped;
  /// The values that nothing after it reads.
  ValueIds last_reads{};
};

struct Equations {
  std::vector<GraphValue> values;
  /// In a recording, they are the first values.
  ValueIds arguments;
  /// Each comes after those that it reads.
  std::vector<Equation> list;
  std::vector<ValueId> results;
  /// What the function takes gradients for: places on the tape from outside it, and arguments.
  /// Those gradients treat the arguments as independent of them.
  std::vector<Tensor> outer_targets;
  std::vector<std::size_t> target_arguments;
};

/// Drops the equations that no result needs, stops those that no derivative of a result reaches,
/// and fills in `last_reads`.
void prune(Equations& equations);

bool has_custom_op(const Equations& equations);

/// The memory of all the values that vary, for one sample.
std::int64_t varying_bytes(const Equations& equations);

std::string to_string(const Equations& equations);

}  // namespace twingrad::detail
