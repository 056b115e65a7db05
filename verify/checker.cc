// The checks of one `gradcheck` call, order by order. Each returns false at the first failure.
#include "twingrad/verify/checker.h"

#include <algorithm>
#include <cmath>

#include "twingrad/autograd/observe/twin_check.h"
#include "twingrad/verify/differences/differences.h"
#include "twingrad/verify/findings.h"
#include "twingrad/verify/reference/judge.h"
#include "twingrad/verify/witness.h"

namespace twingrad::detail {
namespace {

constexpr Route kCompositeRoute{Backward::kComposite};

class Checker {
 public:
  Checker(const Function& f, const std::vector<Tensor>& inputs, const CheckOptions& options,
          bool diagnoses)
      : options_(options),
        diagnoses_(diagnoses),
        tower_(f, inputs.size(), variables_of(inputs, options), options.seed, options.progress),
        draws_(options.seed) {
    for (const Tensor& x : inputs) own_.push_back(x.defined() ? x.detach() : x);
    for (std::size_t i = 0; i < inputs.size(); ++i)
      report_.input_names.push_back(text("input ", i));
  }

  CheckReport run() {
    choose_precisions();
    bool sound = check_values();
    const bool differentiable = !tower_.variables(1).empty() && !below_.empty();
    while (sound && differentiable && level_ < options_.order) {
      sound = climb() && check_determinism() && check_twins() && check_against_differences() &&
              check_precision() && check_symmetry();
    }
    for (const OrderErrors& order : report_.orders)
      report_.resolution = coarser(report_.resolution, order.resolution);
    report_.evaluations = tower_.evaluations();
    return report_;
  }

 private:
  void choose_precisions() {
    {
      Witness witness;
      for (const std::size_t i : tower_.variables(1)) witness.include(own_[i].dtype());
      below_ = tower_.evaluate(own_, 0);
      own_precision_ = witness.precision;
      has_custom_op_ = witness.saw_custom_op;
    }
    wide_ = own_;
    report_.difference_dtype = own_precision_;
    // A kernel may take one dtype only, where its composite takes any.
    if (own_precision_ != kFloat64 && !widen({}) && has_custom_op_) widen({.is_unfused = true});
  }

  bool widen(const Route& route) {
    try {
      const Point wide = widest(own_);
      const Witness witness;
      tower_.evaluate(wide, 0, route);
      if (epsilon(witness.precision) >= epsilon(own_precision_)) return false;
      wide_ = wide;
      wide_route_ = route;
      report_.difference_dtype = witness.precision;
      return true;
    } catch (const std::exception& error) {
      if (is_out_of_memory(error)) throw;
      return false;  // It ran on its own inputs, so it is float64 that it cannot take.
    }
  }

  bool runs_wider() const { return report_.difference_dtype != own_precision_; }

  // An output that is not finite gets the cotangent 0, so that the others can still be judged.
  Point draw_cotangents() {
    Point cotangents;
    for (const Tensor& y : below_) {
      Numbers weights = numbers_of(y);
      for (double& w : weights) w = std::isfinite(w) ? draws_.weight() : 0;
      cotangents.push_back(tensor_of(weights.data(), y));
    }
    return cotangents;
  }

  void begin(const char* stage) { tower_.set_stage(text("order ", level_, ", ", stage)); }

  bool climb() {
    if (level_ > 0) below_ = current_;
    ++level_;
    begin("kernel against composite");
    tower_.add_level(below_.size());
    for (const Tensor& w : draw_cotangents()) {
      own_.push_back(w);
      wide_.push_back(runs_wider() ? widest({w})[0] : w);
    }
    report_.orders.emplace_back();
    try {
      const Witness witness;
      current_ = tower_.evaluate(own_, level_);
      has_twins_ = !witness.backward_kernel.empty();
      hidden_terms_ = witness.hidden_terms();
      if (const std::string op = witness.bare_rule(); !op.empty())
        note(text(op, " has no composite, so only finite differences judge its backward"));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kNoGradient) throw;
      note(error.what());
      if (level_ > 1)
        note(text("to check only the orders that exist, pass {.order = ", level_ - 1, "}"));
      return reject({.comparison = Comparison::kMissing, .order = level_, .input = -1});
    }
    return true;
  }

  // Fused forward ops against their composites.
  bool check_values() {
    current_ = below_;
    if (const std::optional<TwinsDisagree> twins = twins_that_disagree()) {
      return reject({.comparison = Comparison::kTwins,
                     .input = static_cast<int>(twins->output),
                     .index = twins->kernel.index,
                     .value = twins->kernel.value,
                     .expected = twins->composite.value,
                     .tolerance = twins->tolerance,
                     .op = twins->op});
    }
    return check_determinism();
  }

  std::optional<TwinsDisagree> twins_that_disagree() {
    try {
      const TwinSlack slack(options_.rtol, options_.atol);
      tower_.evaluate(own_, level_, {Backward::kBoth});
      return std::nullopt;
    } catch (const TwinsDisagree& error) {
      return error;
    }
  }

  bool check_determinism() {
    if (!options_.check_determinism) return true;
    const Numbers first = numbers_of(current_);
    const Numbers again = tower_.numbers(own_, level_);
    if (again.size() != first.size()) {
      fail(ErrorCode::kInvalidArgument,
           "the shapes of the function's outputs change between calls");
    }
    for (std::size_t i = 0; i < again.size(); ++i) {
      if (again[i] == first[i] || (std::isnan(again[i]) && std::isnan(first[i]))) continue;
      return reject(
          placed(Comparison::kDeterminism, finding_at(segments_of(current_), i, first, again)));
    }
    return true;
  }

  JudgeOptions judge_options(bool from_float64) const {
    return {.precision = own_precision_,
            .allowances = {true, has_custom_op_ ? Formulas::kOtherSlopes : Formulas::kOurs,
                           from_float64},
            .rtol = options_.rtol,
            .atol = options_.atol,
            .hidden_terms = hidden_terms_};
  }

  // The composite path is the reference for the kernel path, and for the forms that both take when
  // their result is to be differentiated again.
  bool check_twins() {
    Numbers composite;
    {
      const Witness witness;
      composite = tower_.numbers(own_, level_, kCompositeRoute);
      hidden_terms_ = std::max(hidden_terms_, witness.hidden_terms());
      if (!witness.backward_kernel.empty()) {
        note(text("the composite path ran the kernel of ", witness.backward_kernel,
                  ", which was so not compared with a twin"));
        report_.verdict = Verdict::kInconclusive;
      }
    }
    const auto rerun = [this](const Disturbance& d) {
      return tower_.numbers(disturbed(own_, d), level_, kCompositeRoute);
    };
    Judge judge(std::move(composite), segments_of(current_), rerun, judge_options(false));
    double worst = 0;
    for (const Route& route :
         {Route(), Route{Backward::kKernel, true}, Route{Backward::kComposite, true}}) {
      if (route.path == Backward::kComposite && !has_twins_) continue;
      const bool agrees =
          holds(Comparison::kTwins, judge,
                route.create_graph ? tower_.numbers(own_, level_, route) : numbers_of(current_));
      for (std::size_t k = 0; k < current_.size(); ++k)
        worst = std::max(worst, judge.relative_error(k));
      if (has_twins_ || !agrees) report_.orders.back().twins = worst;
      if (!agrees) return false;
    }
    return true;
  }

  bool check_against_differences() {
    begin("finite differences");
    DifferenceResult result = check_differences(
        {tower_, wide_, level_, wide_route_, report_.difference_dtype, has_custom_op_}, options_,
        draws_, diagnoses_);
    if (level_ == 1 || result.wrong) report_.maps = std::move(result.maps);
    if (result.wrong) {
      report_.orders.back().resolution = result.proofs[0].resolution;
      report_.diagnosis = std::move(result.diagnosis);
      return reject(*result.wrong);
    }
    report_.orders.back().differences = result.worst_error;
    if (result.unjudged) leave_open(*result.unjudged);
    for (const Proof& proof : result.proofs) {
      if (is_enough(proof)) continue;
      note(text("differences in ", report_.difference_dtype, " are too coarse to judge order ",
                level_,
                report_.difference_dtype == kFloat64
                    ? ": a derivative is tiny beside the function's values"
                    : ": let the function take float64, or check smaller inputs"));
    }
    return true;
  }

  // The differences have vouched for the wide derivative, which now vouches for the narrow one. A
  // built-in rule is the same in every dtype, so only a user's op can make the resolution coarser.
  bool check_precision() {
    if (!runs_wider()) return true;
    begin("against float64");
    const Route route{Backward::kComposite, false, wide_route_.is_unfused};
    Numbers wide = tower_.numbers(wide_, level_, route);
    Numbers narrow = numbers_of(current_);
    if (wide.size() != narrow.size()) return true;
    const auto rerun = [&](const Disturbance& d) {
      return tower_.numbers(disturbed(wide_, d), level_, route);
    };
    Judge judge(std::move(wide), segments_of(current_), rerun,
                judge_options(report_.difference_dtype == kFloat64));
    if (has_custom_op_) judge.measure();
    if (!holds(Comparison::kPrecision, judge, std::move(narrow))) return false;
    for (std::size_t k = 0; has_custom_op_ && k < current_.size(); ++k) {
      if (!is_enough(judge.proof(k)))
        note(text("rounding to ", own_precision_, " hides too much of order ", level_));
    }
    return true;
  }

  bool holds(Comparison comparison, Judge& judge, Numbers values) {
    std::vector<Ruling> rulings = judge.rule_on(std::move(values));
    for (std::size_t k = 0; k < rulings.size(); ++k) {
      Ruling& ruling = rulings[k];
      // The narrow dtype may overflow where the wide one does not.
      const auto is_open = [&](std::size_t i) {
        return comparison == Comparison::kPrecision &&
               !std::isfinite(judge.value(i) - judge.expected(i));
      };
      const auto open = std::find_if(ruling.wrong.begin(), ruling.wrong.end(), is_open);
      if (open != ruling.wrong.end()) leave_open(placed(comparison, judge.finding(*open)));
      std::erase_if(ruling.wrong, is_open);
      if (!ruling.flipped.empty()) leave_open(placed(comparison, judge.finding(ruling.flipped[0])));
      if (!ruling.fails()) continue;
      const Finding finding = placed(comparison, judge.first_finding(k, ruling));
      report_.diagnosis = judge.diagnosis(k, ruling);
      report_.orders.back().resolution = judge.proof(k).resolution;
      report_.maps = {judge.map(k, ruling)};
      report_.maps[0].input = finding.input;
      return reject(finding);
    }
    return true;
  }

  bool is_enough(const Proof& proof) {
    std::optional<Resolution>& resolution = report_.orders.back().resolution;
    resolution = coarser(resolution, proof.resolution);
    if (proof.is_too_coarse) report_.verdict = Verdict::kInconclusive;
    return !proof.is_too_coarse;
  }

  // The inputs' part of level 2 is H u, where u is its cotangent.
  bool check_symmetry() {
    if (level_ != 2 || report_.verdict != Verdict::kPass) return true;
    begin("symmetry");
    const auto first = static_cast<std::ptrdiff_t>(tower_.first_cotangent(2));
    const Point u(wide_.begin() + first, wide_.end());
    const Point v = runs_wider() ? widest(draw_cotangents()) : draw_cotangents();
    const auto [u_h_v, tolerance] = bilinear_form(numbers_of(u), v);
    const auto [v_h_u, other_tolerance] = bilinear_form(numbers_of(v), u);
    if (!(std::abs(u_h_v - v_h_u) > tolerance + other_tolerance)) return true;
    return reject({.comparison = Comparison::kSymmetry,
                   .order = 2,
                   .input = -1,
                   .value = u_h_v,
                   .expected = v_h_u,
                   .tolerance = tolerance + other_tolerance});
  }

  std::pair<double, double> bilinear_form(const Numbers& left, const Point& right) {
    Point point = wide_;
    std::copy_backward(right.begin(), right.end(), point.end());
    const Numbers product = tower_.numbers(point, 2, wide_route_);
    const auto rerun = [&](const Disturbance& d) { return tower_.numbers(disturbed(point, d), 2); };
    Tolerance tolerance(product, report_.difference_dtype, rerun);
    tolerance.widen(options_.rtol, options_.atol);
    tolerance.refine_fully();
    std::pair<double, double> sums;
    for (std::size_t i = 0; i < left.size(); ++i) {
      sums.first += left[i] * product[i];
      sums.second += std::abs(left[i]) * tolerance.at(i);
    }
    return sums;
  }

  // From a position among the current level's tensors to one among the inputs.
  Finding placed(Comparison comparison, Finding finding) const {
    finding.comparison = comparison;
    finding.order = level_;
    if (level_ > 0) finding.input = static_cast<int>(tower_.variables(level_)[finding.input]);
    return finding;
  }

  bool reject(Finding finding) {
    if (finding.comparison == Comparison::kTwins && level_ > 0) {
      if (const auto twins = twins_that_disagree()) finding.backward_op = twins->op;
    }
    report_.verdict = Verdict::kFail;
    report_.finding = std::move(finding);
    return false;
  }

  void leave_open(const Finding& finding) {
    report_.verdict = Verdict::kInconclusive;
    if (!report_.finding) report_.finding = finding;
  }

  void note(const std::string& line) {
    if (std::count(report_.notes.begin(), report_.notes.end(), line) == 0)
      report_.notes.push_back(line);
  }

  const CheckOptions& options_;
  const bool diagnoses_;
  Tower tower_;
  Draws draws_;
  CheckReport report_;

  Point own_;   // The inputs as given, then the cotangents.
  Point wide_;  // The same in float64, if the function can run in it.
  Route wide_route_;
  DType own_precision_ = kFloat64;
  bool has_custom_op_ = false;

  int level_ = 0;
  std::vector<Tensor> below_;    // Level `level_ - 1` at `own_`.
  std::vector<Tensor> current_;  // Level `level_`, on the kernel path.
  bool has_twins_ = false;       // Whether that ran a backward op that has a composite.
  double hidden_terms_ = 0;
};

}  // namespace

CheckReport run_checks(const Function& f, const std::vector<Tensor>& inputs,
                       const CheckOptions& options, bool diagnoses) {
  return Checker(f, inputs, options, diagnoses).run();
}

}  // namespace twingrad::detail
