#include "twingrad/verify/check_vjp.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "twingrad/autograd/op/lists.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/entries.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/transforms/derivatives.h"
#include "twingrad/autograd/transforms/evaluation.h"
#include "twingrad/core/random.h"
#include "twingrad/core/runtime/memory.h"
#include "twingrad/verify/findings.h"
#include "twingrad/verify/gradcheck.h"
#include "twingrad/verify/reference/judge.h"
#include "twingrad/verify/stored_function.h"
#include "twingrad/verify/tower.h"
#include "twingrad/verify/witness.h"

namespace twingrad {

using namespace detail;

namespace {

constexpr std::size_t kMostShown = 5;

// The next stage needs blocks of other sizes, and the freed ones would add to its peak.
void release_cache_if_large() {
  if (memory_stats().cached_bytes > std::int64_t{32} << 20) empty_cache();
}

// The place of y on the tape, without its memory.
Tensor place_of(const Tensor& y) { return make_tensor(array_of(blank_like(y)), edge_of(y)); }

// The function's own gradients, in float64 if it can run in that.
class Reference {
 public:
  Reference(const Function& f, const TensorList& inputs, const TensorList& cotangents,
            const VjpOptions& options)
      : f_(f), options_(options), inputs_(std::ssize(inputs)) {
    for (const TensorList* list : {&inputs, &cotangents}) {
      for (const Tensor& x : *list) own_.push_back(x.defined() ? x.detach() : x);
    }
    {
      const Witness witness;
      gradients_at(own_);
      precision = dtype = witness.precision;
      bare_rule = witness.bare_rule();
      hidden_terms = witness.hidden_terms();
      has_custom_op_ = witness.saw_custom_op;
    }
    release_cache_if_large();
    try {
      const Witness witness;
      gradients = exact_gradients_at(widest(own_));
      dtype = witness.precision;
      is_wide_ = true;
    } catch (const std::exception& error) {
      if (is_out_of_memory(error)) throw;
      // It ran on its own inputs, so it is float64 that it cannot take.
      gradients = exact_gradients_at(own_);
    }
    release_cache_if_large();
  }

  TensorVector disturbed_gradients(const Disturbance& disturbance) {
    Point point;
    for (const Tensor& x : own_)
      point.push_back(disturbance.copy_of(is_wide_ ? widest({x})[0] : x));
    return exact_gradients_at(point);
  }
  TensorVector gradients;
  DType dtype;
  /// The coarsest dtype on the function's own tape.
  DType precision;
  /// As in `Witness`.
  std::string bare_rule;
  double hidden_terms;

 private:
  // A user's kernel and backward give way to their composite.
  TensorVector exact_gradients_at(const Point& point) {
    std::optional<Disturbance> unfused;
    if (has_custom_op_) unfused.emplace(Noise());
    return gradients_at(point);
  }

  TensorVector gradients_at(const Point& point) {
    if (options_.progress)
      options_.progress(text("measuring the rounding: evaluation ", ++evaluations_));
    const GeneratorGuard same_draws{Generator(options_.seed)};
    const TensorVector inputs(point.begin(), point.begin() + inputs_);
    const TensorVector cotangents(point.begin() + inputs_, point.end());
    const TransformOptions options{.create_graph = false, .backward = Backward::kKernel};
    if (cotangents.empty()) return value_and_grad(f_, inputs, options).derivative;
    const auto places = [this](const TensorVector& at) {
      TensorVector outputs = f_(at);
      for (Tensor& y : outputs) y = y.defined() ? place_of(y) : y;
      return outputs;
    };
    return vjp(places, inputs, cotangents, options).derivative;
  }

  const Function& f_;
  const VjpOptions& options_;
  std::ptrdiff_t inputs_;
  Point own_;
  bool is_wide_ = false;
  bool has_custom_op_ = false;
  std::int64_t evaluations_ = 0;
};

// How many elements have a number for which `is_marked` holds.
std::int64_t count_elements(const Segment& segment,
                            absl::FunctionRef<bool(std::size_t)> is_marked) {
  std::int64_t count = 0;
  for (std::size_t i = segment.begin; i < segment.end; i += segment.parts())
    count += is_marked(i) || (segment.parts() == 2 && is_marked(i + 1)) ? 1 : 0;
  return count;
}

ClaimReport report_on(const Judge& judge, const Segment& segment, std::size_t k, Ruling ruling) {
  // Where the reference is not finite, there is nothing to hold a claim against.
  std::erase_if(ruling.wrong, [&](std::size_t i) { return !std::isfinite(judge.expected(i)); });
  std::vector<bool> is_wrong(segment.size());
  std::vector<bool> is_flipped(segment.size());
  for (const std::size_t i : ruling.wrong) is_wrong[i - segment.begin] = true;
  for (const std::size_t i : ruling.flipped) is_flipped[i - segment.begin] = true;

  const Proof proof = judge.proof(k);
  ClaimReport report{
      .name = "",
      .elements = static_cast<std::int64_t>(segment.size() / segment.parts()),
      .wrong = count_elements(segment, [&](std::size_t i) { return is_wrong[i - segment.begin]; }),
      .unjudged = count_elements(segment,
                                 [&](std::size_t i) {
                                   return is_flipped[i - segment.begin] ||
                                          !std::isfinite(judge.expected(i));
                                 }),
      .error = judge.largest_error(k),
      .resolution = proof.resolution,
      .map = judge.map(k, ruling)};
  for (std::size_t n = 0; n < std::min(ruling.wrong.size(), Judge::kSortedWrong); ++n) {
    const Finding finding = judge.finding(ruling.wrong[n]);
    const auto is_same = [&](const Finding& other) { return other.index == finding.index; };
    if (report.worst.size() < kMostShown &&
        std::none_of(report.worst.begin(), report.worst.end(), is_same))
      report.worst.push_back(finding);
  }
  if (judge.vanishes(k) && !ruling.fails() && report.elements > report.unjudged) {
    report.warnings.emplace_back(
        "the reference is all zeros, to rounding, which proves little; try other cotangents or "
        "inputs");
  }
  if (proof.is_too_coarse || report.unjudged > 0) report.verdict = Verdict::kInconclusive;
  if (ruling.fails()) {
    report.verdict = Verdict::kFail;
    report.diagnosis = judge.diagnosis(k, ruling);
  } else if (proof.is_too_coarse) {
    report.warnings.emplace_back(
        "rounding hides too much of this gradient; if it underflows, scale the cotangent up, and "
        "if its terms cancel, use a wider dtype");
  } else if (ruling.needs_worst_order && report.unjudged == 0) {
    report.warnings.emplace_back(
        "only a long sum in an unlucky order explains errors this large; compare the resolution "
        "with what you expect");
  }
  return report;
}

// The claims at these positions share each run of the function.
std::vector<ClaimReport> judge_claims(Reference& reference, const TensorList& claims,
                                      const std::vector<std::size_t>& positions, DType precision,
                                      const VjpOptions& options) {
  const auto chosen = [&](const auto& tensors) {
    Point some;
    for (const std::size_t i : positions) some.push_back(tensors[i]);
    return some;
  };
  const auto rerun = [&](const Disturbance& d) {
    const Point gradients = chosen(reference.disturbed_gradients(d));
    release_cache_if_large();
    return numbers_of(gradients);
  };
  const Segments segments = segments_of(chosen(reference.gradients));
  const bool from_float64 = reference.dtype == kFloat64 && precision != kFloat64;
  Judge judge(numbers_of(chosen(reference.gradients)), segments, rerun,
              {precision,
               {true, Formulas::kOtherSlopes, from_float64},
               options.rtol,
               options.atol,
               reference.hidden_terms});
  for (const std::size_t i : positions) reference.gradients[i] = Tensor();
  judge.measure();

  Point claimed = chosen(claims);
  for (std::size_t k = 0; k < claimed.size(); ++k) {
    if (is_complex(segments[k].dtype)) claimed[k] = cast(claimed[k].detach(), kComplex128);
  }
  std::vector<Ruling> rulings = judge.rule_on(numbers_of(claimed));
  std::vector<ClaimReport> reports;
  for (std::size_t k = 0; k < positions.size(); ++k) {
    ClaimReport& report =
        reports.emplace_back(report_on(judge, segments[k], k, std::move(rulings[k])));
    report.name = text("input ", positions[k]);
    report.input = report.map.input = static_cast<int>(positions[k]);
    for (Finding& finding : report.worst) {
      finding.comparison = Comparison::kPrecision;
      finding.order = 1;
      finding.input = report.input;
    }
  }
  return reports;
}

// A user's backward that has no composite is the reference itself, so it must be vouched for.
void add_doubt(VjpReport& report, const std::string& op, const CheckReport& check) {
  for (ClaimReport& claim : report.claims) {
    if (claim.resolution) claim.resolution = coarser(claim.resolution, check.resolution);
    if (check.ok()) continue;
    const bool fails = check.verdict == Verdict::kFail;
    claim.verdict = fails ? Verdict::kInconclusive : worse(claim.verdict, check.verdict);
    claim.warnings.push_back(text("the reference rests on ", op, ", which ",
                                  fails ? "fails gradcheck" : "gradcheck cannot judge"));
  }
}

TensorList stored_claims(const ValueList& inputs, const ValueList& claims) {
  if (claims.size() != inputs.size() ||
      std::none_of(claims.begin(), claims.end(), std::mem_fn(&Value::defined))) {
    fail(ErrorCode::kInvalidArgument, "expected a claim, or an undefined tensor, for each of the ",
         inputs.size(), " inputs, and at least one claim");
  }
  TensorList stored;
  stored.resize(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!claims[i].defined()) continue;
    const DType input = inputs[i].stored().dtype();
    const DType claim = claims[i].stored().dtype();
    if (!is_differentiable(input) || !is_differentiable(claim) || kind(claim) > kind(input))
      fail(ErrorCode::kDType, "input ", i, " is ", input, ", and cannot have a gradient of ",
           claim);
    stored[i] = stored_like(inputs[i], claims[i], text("input ", i), "claimed gradient");
  }
  return stored;
}

// Only a run of the function tells which of its outputs are sparse.
TensorList stored_cotangents(StoredFunction& function, const ValueList& cotangents,
                             std::uint64_t seed) {
  TensorList stored = stored_in(cotangents);
  if (cotangents.empty()) return stored;
  const GeneratorGuard same_draws{Generator(seed)};
  const Evaluation run("check_vjp", function.function(), ValueList(function.inputs()), {},
                       {.create_graph = false});
  const std::vector<Value>& outputs = function.first_outputs();
  for (std::size_t k = 0; k < std::min(outputs.size(), cotangents.size()); ++k) {
    if (outputs[k].defined())
      stored[k] = stored_like(outputs[k], cotangents[k], text("output ", k));
  }
  return stored;
}

VjpReport judge_stored(const Function& f, const TensorList& inputs, const TensorList& cotangents,
                       const TensorList& claims, const VjpOptions& options) {
  Reference reference(f, inputs, cotangents, options);
  std::map<DType, std::vector<std::size_t>> by_precision;
  CheckOptions check{.order = 1, .seed = options.seed, .progress = options.progress};
  for (std::size_t i = 0; i < claims.size(); ++i) {
    if (!claims[i].defined()) continue;
    by_precision[coarser(reference.precision, coarser(inputs[i].dtype(), claims[i].dtype()))]
        .push_back(i);
    check.wrt.push_back(static_cast<int>(i));
  }
  VjpReport report{.reference_dtype = reference.dtype};
  for (const auto& [precision, positions] : by_precision) {
    for (ClaimReport& claim : judge_claims(reference, claims, positions, precision, options))
      report.claims.push_back(std::move(claim));
  }
  std::sort(report.claims.begin(), report.claims.end(),
            [](const ClaimReport& a, const ClaimReport& b) { return a.input < b.input; });
  if (!reference.bare_rule.empty())
    add_doubt(report, reference.bare_rule, gradcheck(f, inputs, check));
  for (const ClaimReport& claim : report.claims) {
    report.verdict = worse(report.verdict, claim.verdict);
    report.resolution = coarser(report.resolution, claim.resolution);
  }
  return report;
}

}  // namespace

VjpReport check_vjp(const Function& f, const ValueList& inputs, const ValueList& cotangents,
                    const ValueList& claims, const VjpOptions& options) {
  const CallScope scope("check_vjp");
  const TensorList claimed = stored_claims(inputs, claims);
  if (!(options.rtol >= 0 && options.atol >= 0)) {
    fail(ErrorCode::kInvalidArgument, "rtol and atol must be 0 or more");
  }
  StoredFunction stored(f, inputs);
  const TensorList vectors = stored_cotangents(stored, cotangents, options.seed);
  VjpReport report = judge_stored(stored.function(), stored.inputs(), vectors, claimed, options);
  for (ClaimReport& claim : report.claims) {
    qualify(claim.diagnosis, inputs[claim.input]);
    for (Finding& element : claim.worst) use_coordinates(element, inputs[claim.input]);
  }
  return report;
}

}  // namespace twingrad
