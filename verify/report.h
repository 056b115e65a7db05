#pragma once

#include <complex>
#include <cstdint>
#include <functional>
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
  /// Nothing was found wrong, but the resolution is too coarse, or some elements could not be
  /// judged: at a kink, behind a mask that rounding flips, or at a value that is not finite.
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

/// The smallest relative errors that a check would have caught.
struct Resolution {
  /// In the one element that is hardest to judge, relative to the larger of its own size and the
  /// gradient's root mean square.
  double element = 0;
  /// In a factor on the whole gradient.
  double whole = 0;
};

/// A picture of one gradient's errors. The last dim runs across, and all the others run down. A
/// cell of a large tensor stands for several elements.
struct ErrorMap {
  /// Numbered as in `Finding`.
  int input = 0;
  Shape shape{};
  std::int64_t columns = 0;
  /// Row by row, the largest error over its tolerance; NaN where nothing was judged.
  std::vector<float> cells{};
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
  /// More than 1 for an error that shows only in this many elements together. The two sides are
  /// then weighted sums of them, and `index` is one of them.
  std::int64_t elements = 1;
  /// The first op that fails the same check by itself, and the backward op whose twins disagree,
  /// where there are such.
  std::string op{};
  std::string backward_op{};
};

/// One order of a check. What is empty was not compared.
struct OrderErrors {
  /// The worst errors, relative to the size of the values.
  std::optional<double> twins{};
  std::optional<double> differences{};
  /// Also empty if the derivative is 0, and so has no size for an error to be relative to.
  std::optional<Resolution> resolution{};
};

/// One way to a derivative, held against another.
struct CrossCheck {
  /// Such as "forward vs reverse".
  std::string name;
  /// The largest difference, relative to the terms behind the values. Empty if nothing was
  /// compared, as when the function is not one that the transform takes.
  std::optional<double> error{};
  /// The worst number that rounding does not explain, if there is one.
  std::string fault{};
};

struct CheckReport {
  Verdict verdict = Verdict::kPass;
  /// The coarsest among the inputs and the orders that were checked to the end.
  std::optional<Resolution> resolution{};
  /// The first failure or, if there is none, the first element that could not be judged.
  std::optional<Finding> finding{};
  /// What a failure looks like, such as "1.05 times too large everywhere".
  std::string diagnosis{};
  /// Entry 0 is the first order. Checking stops at the first order that fails.
  std::vector<OrderErrors> orders{};
  /// Filled in if `CheckOptions::transforms` asks, and no order failed. A fault among these fails
  /// the check, without a `finding`.
  std::vector<CrossCheck> transforms{};
  /// Of the gradient that failed or, if none did, of each first derivative.
  std::vector<ErrorMap> maps{};
  /// float64, unless the function cannot run in it.
  DType difference_dtype = kFloat64;
  /// Used in the printed report; "input 0" and so on until the caller changes them.
  std::vector<std::string> input_names{};
  /// How often the function ran, not counting the search for the op at fault.
  std::int64_t evaluations = 0;
  std::vector<std::string> notes{};

  bool ok() const { return verdict == Verdict::kPass; }
};

/// Is told before each evaluation of the function what a check is doing, in one line.
using CheckProgress = std::function<void(const std::string&)>;

/// "pass", "fail" or "inconclusive".
std::string to_string(Verdict verdict);
std::string to_string(const CheckReport& report);
/// A page that needs no other file, with the report and a heat map of the errors.
std::string to_html(const CheckReport& report);
std::ostream& operator<<(std::ostream& out, Verdict verdict);
std::ostream& operator<<(std::ostream& out, const CheckReport& report);

}  // namespace twingrad
