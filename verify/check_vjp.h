// Judges gradients that were computed elsewhere, such as by your own backward kernel:
//
//   VjpReport report = check_vjp(f, {x, y}, {cotangent}, {my_dx, my_dy});
//
// Each element is held against float64 on the inputs as stored. Its tolerance follows the coarsest
// dtype involved and the size of the terms that cancel in it.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "twingrad/autograd/function.h"
#include "twingrad/autograd/grad.h"
#include "twingrad/verify/report.h"

namespace twingrad {

struct VjpOptions {
  /// Seeds any random op in the function.
  std::uint64_t seed = 0;
  /// Widen each tolerance by rtol |expected| + atol.
  double rtol = 0;
  double atol = 0;
  CheckProgress progress{};
};

struct ClaimReport {
  /// Used in the printed report; "input 0" and so on until the caller changes it.
  std::string name;
  int input = 0;
  Verdict verdict = Verdict::kPass;
  std::int64_t elements = 0;
  /// A claim fails with none of these if a factor shows only in all its elements together.
  std::int64_t wrong = 0;
  /// Elements at a kink, behind a mask that rounding flips, or whose reference is not finite.
  std::int64_t unjudged = 0;
  /// The largest error, measured as for `Resolution::element`. Empty if the reference has no size.
  std::optional<double> error{};
  /// Empty if the reference is 0.
  std::optional<Resolution> resolution{};
  /// What a failure looks like, such as "only the last row is wrong".
  std::string diagnosis{};
  ErrorMap map{};
  /// Up to five wrong elements, the worst first.
  std::vector<Finding> worst{};
  std::vector<std::string> warnings{};
};

struct VjpReport {
  Verdict verdict = Verdict::kPass;
  /// float64, unless the function cannot run in it.
  DType reference_dtype = kFloat64;
  std::vector<ClaimReport> claims{};
  /// The coarsest among the claims.
  std::optional<Resolution> resolution{};

  bool ok() const { return verdict == Verdict::kPass; }
};

/// `cotangents` has one for each output, where an undefined one is zero; it may be empty if the
/// output is one real number. `claims` has one for each input, where an undefined one is not
/// judged. A sparse input or output is judged on its stored values, and its claim or cotangent may
/// be dense or sparse.
VjpReport check_vjp(const Function& f, const ValueList& inputs, const ValueList& cotangents,
                    const ValueList& claims, const VjpOptions& options = {});

std::string to_string(const VjpReport& report);
std::string to_html(const VjpReport& report);
std::ostream& operator<<(std::ostream& out, const VjpReport& report);

}  // namespace twingrad
