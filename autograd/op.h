// The op: the engine's one concept. Read this first, then dispatch.h for how an op runs and sweep.h
// for how rules are chained.
//
// A backward kernel is itself an op, and its composite defines what it means. A rule may only call
// ops, so whatever it does can be recorded and differentiated again, on either path.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "twingrad/autograd/tensor_impl.h"
#include "twingrad/core/dtype_traits.h"
#include "twingrad/core/name.h"

namespace twingrad::detail {

class Argument;
class Arguments;
class Step;

/// An output's shape and dtype.
struct Spec {
  Spec(const Shape& sizes, DType type) : shape(sizes), dtype(type) {}
  Shape shape;
  DType dtype;
};
using Specs = SmallVector<Spec, 3>;

enum Trait : std::uint32_t {
  /// The inputs broadcast, and are promoted to one dtype.
  kElementwise = 1U << 0,
  /// The first input is a bool condition, which takes no part in promotion.
  kConditional = 1U << 1,
  /// A backward kernel: `Backward::kComposite` replaces it by its composite.
  kBackward = 1U << 2,
  /// Draws from a generator.
  kRandom = 1U << 3,
  /// Only copies or selects elements, so that its results can equal its inputs to the bit.
  kExact = 1U << 4,
  /// A backward op that other libraries compute with a cancellation, as in y (1 - y).
  kSaturating = 1U << 5,
  /// Its kernel checks the values that it gets, so it must run even if its results go unused.
  /// An elementwise one does so only for integers.
  kRefusing = 1U << 6,
  /// An elementwise op that takes as long as many additions.
  kCostly = 1U << 7,
  /// On another device, its work goes through the host.
  kOnHost = 1U << 8,
  /// Its result is on `attrs.device`, wherever its input is.
  kMoving = 1U << 9,
};

/// Bit i stands for input i. The last input bit stands for all later inputs too.
using InputMask = std::uint32_t;
constexpr InputMask input_bit(std::size_t i) { return InputMask{1} << (i < 30 ? i : 30); }
inline constexpr InputMask kOutputsBit = InputMask{1} << 31;

// What an op saves, given which of its inputs require gradients.
constexpr InputMask save_nothing(InputMask /*required*/) { return 0; }
constexpr InputMask save_inputs(InputMask /*required*/) { return ~kOutputsBit; }
constexpr InputMask save_first_input(InputMask /*required*/) { return input_bit(0); }
constexpr InputMask save_output(InputMask /*required*/) { return kOutputsBit; }
constexpr InputMask save_everything(InputMask /*required*/) { return ~InputMask{0}; }
/// For a product of the first two inputs, where each one's gradient needs only the other.
constexpr InputMask save_other_factor(InputMask required) {
  return (required & 1U) << 1 | (required & 2U) >> 1;
}

/// For an output that solves a system whose coefficients are the first input. Only their own
/// gradient needs the solution.
constexpr InputMask save_for_linear_system(InputMask required) {
  return input_bit(0) | ((required & input_bit(0)) != 0 ? kOutputsBit : 0);
}

struct Op {
  const char* name = "";

  /// The public function, for callers that hold arguments as data: its parameters in Python's
  /// syntax, and a way to call it (see arguments.h). An op that is only a function of other ops
  /// needs nothing more.
  const char* signature = "";
  Argument (*invoke)(const Arguments&) = nullptr;
  /// Takes the place of `invoke` if an argument is sparse. Without it, such a call is refused.
  Argument (*invoke_sparse)(const Arguments&) = nullptr;

  std::uint32_t traits = 0;
  /// The dtypes of the first input or, for an elementwise op, of the promoted inputs.
  DTypeSet dtypes = kAnyType;
  /// The inputs that may be undefined.
  InputMask optional = 0;
  /// Checks the shapes and dtypes, and describes the outputs.
  Specs (*check)(Inputs, const Attrs&) = nullptr;
  /// In place of a check and a kernel, for an op that only changes strides.
  Array (*view)(const Array&, const Attrs&) = nullptr;

  /// In place of a check and a kernel, for a user's kernel, which makes its own outputs.
  Tensors (*function)(Inputs, const Attrs&) = nullptr;

  /// The same outputs from other ops. An undefined output is zeros. Without a `backward`, this is
  /// what gets recorded and differentiated; without a kernel, it gives the value.
  Tensors (*composite)(Inputs, const Attrs&) = nullptr;
  /// Marks the output elements at which kernel and composite are known to differ.
  Tensor (*exempt)(Inputs, const Attrs&) = nullptr;

  InputMask (*saves)(InputMask required) = save_nothing;
  void (*backward)(Step&) = nullptr;

  /// The CPU's kernel. The table fills this in by name; other back ends are asked at each call.
  const Kernel* kernel = nullptr;

  bool has_kernel() const { return kernel != nullptr || function != nullptr; }
  bool has(Trait trait) const { return (traits & trait) != 0; }
};

/// The rows of the table. Defined in `composite/`.
std::vector<Op> builtin_ops();

/// Every built-in op, sorted by name.
std::span<const Op> op_table();
/// Null if there is no such op.
const Op* find_op(std::string_view name);
const Op& op_named(std::string_view name);

/// `op<"exp">()` looks its row up once.
template <Name OpName>
const Op& op() {
  static const Op& row = op_named(OpName.chars);
  return row;
}

}  // namespace twingrad::detail
