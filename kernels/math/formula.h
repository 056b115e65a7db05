// A formula is written once, over a type T, and serves as a SIMD kernel (T is a `Pack`), a scalar
// or GPU kernel (T is a number) and a composite rule (T is a `Tensor`). It may use operators,
// `where`, and the functions that all three provide under the names of the public API. An
// elementary function that has no SIMD code takes its value from the C library, by `by_lane`.
//
// The formulas live in `unary.inc` and `binary.inc`, which have no includes or namespace of their
// own: code for a SIMD target must be parsed anew inside that target's namespace, and NVRTC gets
// them as text. They spell out their return types, which nvcc's host pass cannot deduce.
#pragma once

#include <math.h>

#include <cmath>
#include <limits>

#include "twingrad/core/containers/name.h"
#include "twingrad/core/device_code.h"
#include "twingrad/core/dtype_traits.h"
#include "twingrad/kernels/math/wrapping.h"
#include "twingrad/kernels/op_facts.h"

namespace twingrad::detail {

/// The base of a formula with a static `value`.
template <Name OpName, const DTypeSet& Types> struct Formula {
  static constexpr auto kName = OpName;
  static constexpr const DTypeSet& kTypes = Types;
  /// The C++ operator, if there is one, that the formula is on real numbers.
  static constexpr char kOperator = 0;
  /// For a product: bit i is set if a zero as operand i gives 0 even against inf or NaN.
  static constexpr unsigned kAbsorbing = 0;
};

/// The same for one that refuses an integer divisor of 0.
template <Name OpName> struct Division : Formula<OpName, kReals> {
  static constexpr bool kDivides = true;
};

/// The one value that a unary op keeps for its gradient.
enum class Keeps { kInput, kOutput };

/// The base of a formula with `value(x, p...)` and `grad(g, kept, p...)`, where the parameters `p`
/// are constants. It defines two ops, NAME and NAME_grad, whose kernels, rows and samples are all
/// generated. A formula redeclares those of the facts below that differ for it.
template <Name OpName, const DTypeSet& Types, Keeps Kept> struct Unary : Formula<OpName, Types> {
  static constexpr auto kGradName = OpName + "_grad";
  static constexpr Keeps kKept = Kept;
  /// Of `value`.
  static constexpr Cost kCost = Cost::kCostly;
  /// The ends of an interval on which the function is smooth.
  static constexpr double kLow = -std::numeric_limits<double>::infinity();
  static constexpr double kHigh = std::numeric_limits<double>::infinity();
  /// Whether f(0) = 0 and the op takes sparse tensors.
  static constexpr bool kKeepsZero = false;
  /// Whether other libraries compute `grad` with a cancellation, which the verifier must allow for.
  static constexpr bool kSaturates = false;
  /// False where `grad` is a single primitive, which no kernel could beat.
  static constexpr bool kHasGradOp = true;
  /// Whether `value` is made of other ops, so that it is the op's composite too.
  static constexpr bool kHasComposite = false;
  /// The formula, if there is one, of the gradient of NAME_grad for the kept value.
  using DoubleGrad = void;
};

template <Name OpName, const DTypeSet& Types, Keeps Kept> struct Activation
    : Unary<OpName, Types, Kept> {
  static constexpr bool kHasComposite = true;
};

/// The base of a formula whose static `apply(io)` reads inputs that may be absent, and writes only
/// the outputs that are wanted.
template <Name OpName, const DTypeSet& Types, int Inputs, int Outputs> struct MultiOutput
    : Formula<OpName, Types> {
  static constexpr int kInputs = Inputs;
  static constexpr int kOutputs = Outputs;
};

template <class... Formulas> struct FormulaList {};

}  // namespace twingrad::detail
