// The checks of one `gradcheck` call, order by order. Each returns false at the first failure.
#include "twingrad/verify/checker.h"

#include <algorithm>
#include <cmath>

#include "twingrad/autograd/observe/twin_check.h"
#include "twingrad/verify/differences.h"
#include "twingrad/verify/witness.h"

namespace twingrad::detail {
namespace {

constexpr Route kCompositeRoute{Backward::kComposite};

class Checker {
 public:
  Checker(const Function& f, const std::vector<Tensor>& inputs, const CheckOptions& options)
      : options_(options),
        tower_(f, inputs.size(), variables_of(inputs, options), options.seed),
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
    }
    wide_ = own_;
    report_.difference_dtype = own_precision_;
    if (own_precision_ == kFloat64) return;
    try {
      const Point wide = widest(own_);
      const Witness witness;
      tower_.evaluate(wide, 0);
      if (epsilon(witness.precision) < epsilon(own_precision_)) {
        wide_ = wide;
        report_.difference_dtype = witness.precision;
      }
    } catch (const std::exception&) {
      // It ran on its own inputs, so it is float64 that it cannot take.
    }
  }

  bool runs_wider() const { return report_.difference_dtype != own_precision_; }

  // An output that is not finite gets the cotangent 0, so that the others can still be judged.
  Point draw_cotangents() {
    Point cotangents;
    for (const Tensor& y : below_) {
      Numbers weights = numbers_of(y);
      for (double& w : weights) w = std::isfinite(w) ? draws_.weight() : 0;
      cotangents.push_back(tensor_of(weights, y));
    }
    return cotangents;
  }

  bool climb() {
    if (level_ > 0) below_ = current_;
    ++level_;
    tower_.add_level(below_.size());
    for (const Tensor& w : draw_cotangents()) {
      own_.push_back(w);
      wide_.push_back(runs_wider() ? widest({w})[0] : w);
    }
    report_.orders.emplace_back();
    try {
      current_ = tower_.evaluate(own_, level_);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kNoGradient) throw;
      note(error.what());
      return reject({.comparison = Comparison::kMissing, .order = level_, .input = -1});
    }
    kernel_ = numbers_of(current_);
    return true;
  }

  // Fused forward ops against their composites.
  bool check_values() {
    current_ = below_;
    kernel_ = numbers_of(current_);
    if (const std::optional<TwinsDisagree> twins = twins_that_disagree()) {
      return reject({.comparison = Comparison::kTwins,
                     .input = static_cast<int>(twins->output),
                     .index = twins->kernel.index,
                     .value = twins->kernel.value,
                     .expected = twins->composite.value,
                     .op = twins->op});
    }
    return check_determinism();
  }

  std::optional<TwinsDisagree> twins_that_disagree() {
    try {
      tower_.evaluate(own_, level_, {Backward::kBoth});
      return std::nullopt;
    } catch (const TwinsDisagree& error) {
      return error;
    }
  }

  bool check_determinism() {
    if (!options_.check_determinism) return true;
    const Numbers again = tower_.numbers(own_, level_);
    if (again.size() != kernel_.size()) {
      fail(ErrorCode::kInvalidArgument,
           "the shapes of the function's outputs change between calls");
    }
    for (std::size_t i = 0; i < again.size(); ++i) {
      if (again[i] == kernel_[i] || (std::isnan(again[i]) && std::isnan(kernel_[i]))) continue;
      return reject(finding(Comparison::kDeterminism, i, kernel_, again, 0));
    }
    return true;
  }

  // The composite path is the reference for the kernel path, and for the forms that both take when
  // their result is to be differentiated again.
  bool check_twins() {
    Numbers composite;
    {
      const Witness witness;
      composite = tower_.numbers(own_, level_, kCompositeRoute);
      if (!witness.backward_kernel.empty()) {
        note(text("the composite path ran the kernel of ", witness.backward_kernel,
                  ", which was so not compared with a twin"));
        report_.verdict = Verdict::kInconclusive;
      }
    }
    const auto rerun = [this](const Disturbance& d) {
      return tower_.numbers(disturbed(own_, d), level_, kCompositeRoute);
    };
    Tolerance tolerance(composite, own_precision_, rerun);
    tolerance.widen(options_.rtol, options_.atol);
    for (const Numbers& values : {kernel_, tower_.numbers(own_, level_, {Backward::kKernel, true}),
                                  tower_.numbers(own_, level_, {Backward::kComposite, true})}) {
      const std::vector<std::size_t> wrong = tolerance.outliers(values);
      double& worst = report_.orders.back().twins;
      worst = std::max(worst, tolerance.relative_error(values));
      if (wrong.empty()) continue;
      return reject(
          finding(Comparison::kTwins, wrong[0], values, composite, tolerance.at(wrong[0])));
    }
    return true;
  }

  bool check_against_differences() {
    const DifferenceResult result =
        check_differences(tower_, wide_, level_, report_.difference_dtype, options_, draws_);
    report_.orders.back().differences = result.worst_error;
    if (result.unjudged) leave_open(*result.unjudged);
    if (result.too_coarse) {
      note(text("differences in ", report_.difference_dtype, " are too coarse to judge order ",
                level_));
      report_.verdict = Verdict::kInconclusive;
    }
    return !result.wrong || reject(*result.wrong);
  }

  // The differences have vouched for the wide derivative, which now vouches for the narrow one.
  bool check_precision() {
    if (!runs_wider()) return true;

    const Numbers wide = tower_.numbers(wide_, level_, kCompositeRoute);
    if (wide.size() != kernel_.size()) return true;
    const auto rerun = [&](const Disturbance& d) {
      return tower_.numbers(disturbed(wide_, d), level_, kCompositeRoute);
    };
    Tolerance tolerance(wide, own_precision_, rerun);
    tolerance.widen(options_.rtol, options_.atol);
    for (const std::size_t i : tolerance.outliers(kernel_)) {
      const Finding found = finding(Comparison::kPrecision, i, kernel_, wide, tolerance.at(i));
      if (std::isfinite(kernel_[i]) && std::isfinite(wide[i])) return reject(found);
      leave_open(found);
    }
    return true;
  }

  // The inputs' part of level 2 is H u, where u is its cotangent.
  bool check_symmetry() {
    if (level_ != 2 || report_.verdict != Verdict::kPass) return true;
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
    const Numbers product = tower_.numbers(point, 2);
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

  // Number i of the current level.
  Finding finding(Comparison comparison, std::size_t i, const Numbers& values,
                  const Numbers& expected, double tolerance) const {
    const auto count = [](const Tensor& x) { return x.numel() * (is_complex(x.dtype()) ? 2 : 1); };
    std::size_t k = 0;
    std::ptrdiff_t first = 0;
    while (static_cast<std::ptrdiff_t>(i) >= first + count(current_[k]))
      first += count(current_[k++]);
    const auto element = [&](const Numbers& all) {
      return Element({all.begin() + first, all.end()}, i - first, current_[k].shape(),
                     current_[k].dtype());
    };
    return {.comparison = comparison,
            .order = level_,
            .input = static_cast<int>(level_ == 0 ? k : tower_.variables(level_)[k]),
            .index = element(values).index,
            .value = element(values).value,
            .expected = element(expected).value,
            .tolerance = tolerance};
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
  Tower tower_;
  Draws draws_;
  CheckReport report_;

  Point own_;   // The inputs as given, then the cotangents.
  Point wide_;  // The same in float64, if the function can run in it.
  DType own_precision_ = kFloat64;

  int level_ = 0;
  std::vector<Tensor> below_;    // Level `level_ - 1` at `own_`.
  std::vector<Tensor> current_;  // Level `level_`, on the kernel path.
  Numbers kernel_;               // Its numbers.
};

}  // namespace

CheckReport run_checks(const Function& f, const std::vector<Tensor>& inputs,
                       const CheckOptions& options) {
  return Checker(f, inputs, options).run();
}

}  // namespace twingrad::detail
