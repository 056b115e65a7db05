#pragma once

#include <complex>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "twingrad/core/dtype.h"
#include "twingrad/core/shape.h"

namespace twingrad {

enum class Verdict {
  kPass,
  kFail,
  /// Nothing is wrong where it could be judged, but some elements sit at a kink or a non-finite
  /// value, where differences prove nothing.
  kInconclusive,
};

enum class Comparison {
  kTwins,        ///< The kernel path against the composite path.
  kDifferences,  ///< The derivative against finite differences.
  kPrecision,    ///< The derivative in the inputs' dtype against the same in float64.
  kSymmetry,     ///< uᵀHv against vᵀHu.
  kDeterminism,  ///< One run against the next.
  kMissing,      ///< An op cannot give a derivative of this order.
};

/// One element that failed, or could not be judged.
struct Finding {
  Comparison comparison = Comparison::kDifferences;
  /// The order of the derivative; 0 is the value itself.
  int order = 0;
  /// The input that the last derivative is for. From the second order on, the cotangents of the
  /// earlier passes are checked too, and are numbered after the inputs.
  int input = 0;
  Shape index{};
  /// The two sides, in the order that `Comparison` names them.
  std::complex<double> value{};
  std::complex<double> expected{};
  double tolerance = 0;
  /// The first op that fails the same check by itself, and the backward op whose twins disagree,
  /// where there are such.
  std::string op{};
  std::string backward_op{};
};

/// The worst errors at one order, relative to the size of the values.
struct OrderErrors {
  double twins = 0;
  double differences = 0;
};

struct CheckReport {
  Verdict verdict = Verdict::kPass;
  /// The first failure or, if there is none, the first element that could not be judged.
  std::optional<Finding> finding{};
  /// Entry 0 is the first order. Checking stops at the first order that fails.
  std::vector<OrderErrors> orders{};
  /// float64, unless the function cannot run in it.
  DType difference_dtype = kFloat64;
  /// Used in the printed report; "input 0" and so on until the caller changes them.
  std::vector<std::string> input_names{};
  /// How often the function ran, not counting the search for the op at fault.
  std::int64_t evaluations = 0;
  std::vector<std::string> notes{};

  bool ok() const { return verdict == Verdict::kPass; }
};

/// "pass", "fail" or "inconclusive".
std::string to_string(Verdict verdict);
std::string to_string(const CheckReport& report);
std::ostream& operator<<(std::ostream& out, Verdict verdict);
std::ostream& operator<<(std::ostream& out, const CheckReport& report);

}  // namespace twingrad
