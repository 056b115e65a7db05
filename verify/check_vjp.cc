#include "twingrad/verify/check_vjp.h"

#include <algorithm>
#include <cmath>
#include <ostream>
#include <set>

#include "absl/strings/str_format.h"
#include "twingrad/autograd/observe/twin_check.h"
#include "twingrad/autograd/op/lists.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/transforms.h"
#include "twingrad/core/random.h"
#include "twingrad/verify/draws.h"
#include "twingrad/verify/findings.h"
#include "twingrad/verify/gradcheck.h"
#include "twingrad/verify/tower.h"
#include "twingrad/verify/witness.h"

namespace twingrad {

using namespace detail;

namespace {

constexpr std::size_t kMostShown = 5;

// The gradient for one input, at a point that holds the inputs and then the cotangents.
class Reference {
 public:
  Reference(const Function& f, std::size_t inputs, std::uint64_t seed)
      : f_(f), inputs_(static_cast<std::ptrdiff_t>(inputs)), seed_(seed) {}

  Numbers at(const Point& point, std::size_t input) const {
    const GeneratorGuard same_draws{Generator(seed_)};
    const TensorVector inputs(point.begin(), point.begin() + inputs_);
    const TensorVector cotangents(point.begin() + inputs_, point.end());
    const TransformOptions options{.create_graph = false, .backward = Backward::kComposite};
    return numbers_of((cotangents.empty()
                           ? value_and_grad(f_, inputs, options).derivative
                           : vjp(f_, inputs, cotangents, options).derivative)[input]);
  }

  /// The least and the greatest gradient a hair away from the point, where a kink shows as a jump.
  std::pair<Numbers, Numbers> range_beside(const Point& point, std::size_t input) const {
    constexpr int kDirections = 24;
    Draws draws(seed_);
    std::pair<Numbers, Numbers> range;
    for (int direction = 0; direction < kDirections; ++direction) {
      Point moved = point;
      for (std::ptrdiff_t i = 0; i < inputs_; ++i) {
        const Tensor& x = point[i];
        if (!x.defined() || !is_differentiable(x.dtype())) continue;
        Numbers numbers = numbers_of(x);
        for (double& n : numbers) n += 64 * epsilon(x.dtype()) * draws.weight() * (n == 0 ? 1 : n);
        moved[i] = tensor_of(numbers, x);
      }
      const Numbers there = at(moved, input);
      if (direction == 0) range = {there, there};
      for (std::size_t j = 0; j < there.size(); ++j) {
        range.first[j] = std::fmin(range.first[j], there[j]);
        range.second[j] = std::fmax(range.second[j], there[j]);
      }
    }
    return range;
  }

 private:
  const Function& f_;
  std::ptrdiff_t inputs_;
  std::uint64_t seed_;
};

// At a kink, any value between the two one-sided derivatives is a fair choice.
bool lies_within_a_jump(double claim, double a, double b, double tolerance) {
  const bool jumps = !(std::abs(a - b) <= 1e-4 * std::max(std::abs(a), std::abs(b)) + tolerance);
  return jumps && claim >= std::fmin(a, b) - tolerance && claim <= std::fmax(a, b) + tolerance;
}

ClaimReport judge(const Reference& reference, const Point& point, std::size_t input,
                  const Tensor& claim, DType precision, const VjpOptions& options) {
  const Tensor& x = point[input];
  const Numbers expected = reference.at(point, input);
  const Numbers claimed = numbers_of(cast(claim, widest_type(x.dtype())));
  const auto rerun = [&](const Disturbance& d) { return reference.at(disturbed(point, d), input); };
  Tolerance tolerance(expected, coarser(precision, claim.dtype()), rerun, true);
  tolerance.widen(options.rtol, options.atol);
  const std::vector<std::size_t> outliers = tolerance.outliers(claimed);

  ClaimReport report{.name = text("input ", input),
                     .input = static_cast<int>(input),
                     .elements = x.numel(),
                     .error = tolerance.relative_error(claimed)};
  const std::size_t parts = is_complex(x.dtype()) ? 2 : 1;
  std::set<std::size_t> wrong;
  std::set<std::size_t> unjudged;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (!std::isfinite(expected[i])) unjudged.insert(i / parts);
  }
  const auto [least, greatest] =
      outliers.empty() ? std::pair<Numbers, Numbers>() : reference.range_beside(point, input);
  for (const std::size_t i : outliers) {
    if (!std::isfinite(expected[i]) ||
        lies_within_a_jump(claimed[i], least[i], greatest[i], tolerance.at(i))) {
      unjudged.insert(i / parts);
    } else if (wrong.insert(i / parts).second && report.worst.size() < kMostShown) {
      const Element element(claimed, i, x.shape(), x.dtype());
      report.worst.push_back({.comparison = Comparison::kPrecision,
                              .order = 1,
                              .input = report.input,
                              .index = element.index,
                              .value = element.value,
                              .expected = Element(expected, i, x.shape(), x.dtype()).value,
                              .tolerance = tolerance.at(i)});
    }
  }

  // A gradient that is zero in theory is rounding noise in practice.
  tolerance.refine();
  if (tolerance.relative_error(Numbers(expected.size())) <= 1e-12) {
    report.warnings.emplace_back(
        "the reference is all zeros, to rounding, which proves little; try other cotangents or "
        "inputs");
  } else {
    // An error as large as the gradient itself was allowed only because rounding can cross a kink.
    double largest = 0;
    for (const double g : expected)
      largest = std::isfinite(g) ? std::max(largest, std::abs(g)) : largest;
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const double error = std::abs(claimed[i] - expected[i]);
      const bool is_gross =
          std::isfinite(error) && error > largest / 4 &&
          error > 100 * epsilon(precision) + options.atol + options.rtol * largest;
      if (is_gross && !wrong.contains(i / parts)) unjudged.insert(i / parts);
    }
  }
  report.wrong = std::ssize(wrong);
  report.unjudged = std::ssize(unjudged);
  if (!unjudged.empty()) report.verdict = Verdict::kInconclusive;
  if (!wrong.empty()) report.verdict = Verdict::kFail;
  return report;
}

void require_claims(const TensorList& inputs, const TensorList& claims) {
  if (claims.size() != inputs.size() ||
      std::none_of(claims.begin(), claims.end(), std::mem_fn(&Tensor::defined))) {
    fail(ErrorCode::kInvalidArgument, "expected a claim, or an undefined tensor, for each of the ",
         inputs.size(), " inputs, and at least one claim");
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!claims[i].defined()) continue;
    if (!is_differentiable(inputs[i].dtype()) || !is_differentiable(claims[i].dtype()) ||
        kind(claims[i].dtype()) > kind(inputs[i].dtype())) {
      fail(ErrorCode::kDType, "input ", i, " is ", inputs[i].dtype(),
           ", and cannot have a gradient of ", claims[i].dtype());
    }
    if (claims[i].shape() != inputs[i].shape()) {
      fail(ErrorCode::kShape, "input ", i, " has shape ", inputs[i].shape(),
           ", but its claimed gradient has shape ", claims[i].shape());
    }
  }
}

}  // namespace

VjpReport check_vjp(const Function& f, const TensorList& inputs, const TensorList& cotangents,
                    const TensorList& claims, const VjpOptions& options) {
  const CallScope scope("check_vjp");
  require_claims(inputs, claims);
  if (!(options.rtol >= 0 && options.atol >= 0)) {
    fail(ErrorCode::kInvalidArgument, "rtol and atol must be 0 or more");
  }
  Point own;
  for (const TensorList* list : {&inputs, &cotangents}) {
    for (const Tensor& x : *list) own.push_back(x.defined() ? x.detach() : x);
  }
  Reference reference(f, inputs.size(), options.seed);
  const auto first = static_cast<std::size_t>(
      std::find_if(claims.begin(), claims.end(), std::mem_fn(&Tensor::defined)) - claims.begin());
  bool has_custom_rule = false;
  const auto precision_at = [&](const Point& point) {
    const Witness witness;
    reference.at(point, first);

    has_custom_rule = has_custom_rule || witness.saw_custom_rule;
    return witness.precision;
  };
  const DType precision = precision_at(own);

  VjpReport report{.reference_dtype = precision};
  Point point = own;
  try {
    report.reference_dtype = precision_at(widest(own));
    point = widest(own);
  } catch (const std::exception&) {
    // It ran on its own inputs, so it is float64 that it cannot take.
  }
  // A user's backward that has no composite is the reference itself, so it must be vouched for.
  const std::optional<Finding> doubt =
      has_custom_rule ? gradcheck(f, inputs, {.order = 1, .seed = options.seed}).finding
                      : std::nullopt;
  for (std::size_t i = 0; i < claims.size(); ++i) {
    if (!claims[i].defined()) continue;
    ClaimReport& claim = report.claims.emplace_back(judge(
        reference, point, i, claims[i].detach(), coarser(precision, inputs[i].dtype()), options));
    if (doubt && !doubt->op.empty() && doubt->comparison == Comparison::kDifferences) {
      claim.verdict = Verdict::kInconclusive;
      claim.warnings.push_back(
          text("the reference rests on ", doubt->op, ", which fails gradcheck"));
    }
    report.verdict = worse(report.verdict, claim.verdict);
  }
  return report;
}

std::string to_string(const VjpReport& report) {
  std::string lines =
      text("check_vjp: ", report.verdict, " (reference in ", report.reference_dtype, ")\n");
  for (const ClaimReport& claim : report.claims) {
    lines += text("  ", claim.name, ": ", claim.verdict, ", ", claim.wrong, " of ", claim.elements,
                  " elements wrong, largest error ", number_text(claim.error, 2),
                  claim.unjudged > 0 ? text(", ", claim.unjudged, " at a kink or not finite") : "",
                  "\n");
    constexpr absl::string_view kRow = "    %-14s %18s %18s %10s\n";
    if (!claim.worst.empty())
      lines += absl::StrFormat(kRow, "index", "claimed", "expected", "tolerance");
    for (const Finding& element : claim.worst) {
      lines += absl::StrFormat(kRow, to_string(element.index), value_text(element.value),
                               value_text(element.expected), number_text(element.tolerance, 2));
    }
    for (const std::string& warning : claim.warnings) lines += text("    warning: ", warning, "\n");
  }
  return lines;
}

std::ostream& operator<<(std::ostream& out, const VjpReport& report) {
  return out << to_string(report);
}

}  // namespace twingrad
