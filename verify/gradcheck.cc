#include "twingrad/verify/gradcheck.h"

#include <algorithm>

#include "twingrad/composite/shape.h"
#include "twingrad/composite/sparse.h"
#include "twingrad/core/dtype_traits.h"
#include "twingrad/verify/checker.h"
#include "twingrad/verify/stored_function.h"

namespace twingrad {

using namespace detail;

namespace {

// A finding counts the stored values of a sparse input, where its user thinks in coordinates.
void note_coordinates(const std::vector<Value>& inputs, CheckReport& report) {
  const Finding& finding = *report.finding;
  const auto input = static_cast<std::size_t>(finding.input);
  if (finding.order == 0 || finding.index.empty() || input >= inputs.size() ||
      !inputs[input].is_sparse()) {
    return;
  }
  const Tensor at = select(indices(inputs[input].sparse()), 1, finding.index[0]);
  report.notes.push_back(text("that input is sparse, and its stored entry ", finding.index[0],
                              " lies at ", Shape(at.to_vector<std::int64_t>())));
}

}  // namespace

std::vector<std::size_t> detail::variables_of(const std::vector<Tensor>& inputs,
                                              const CheckOptions& options) {
  const auto can_vary = [&](std::size_t i) {
    return inputs[i].defined() && is_differentiable(inputs[i].dtype());
  };
  std::vector<std::size_t> variables;
  for (std::size_t i = 0; options.wrt.empty() && i < inputs.size(); ++i) {
    if (can_vary(i)) variables.push_back(i);
  }
  for (const int i : options.wrt) {
    if (i < 0 || static_cast<std::size_t>(i) >= inputs.size()) {
      fail(ErrorCode::kIndex, "wrt names input ", i, ", but there are ", inputs.size());
    }
    if (!can_vary(i)) fail(ErrorCode::kDType, "input ", i, " is not floating or complex");
    if (std::count(variables.begin(), variables.end(), i) == 0) variables.push_back(i);
  }
  return variables;
}

CheckReport detail::check_and_blame(const Function& f, const std::vector<Value>& inputs,
                                    const CheckOptions& options) {
  StoredFunction stored(f, inputs);
  CheckReport report = run_checks(stored.function(), stored.inputs(), options);
  if (report.verdict == Verdict::kFail) {
    find_op_at_fault(stored.function(), stored.inputs(), options, report);
  }
  if (report.finding) note_coordinates(inputs, report);
  return report;
}

CheckReport gradcheck(const Function& f, const ValueList& inputs, const CheckOptions& options) {
  const CallScope scope("gradcheck");
  if (options.order < 1 || options.order > kHighestCheckOrder) {
    fail(ErrorCode::kInvalidArgument, "the order must be 1 to ", kHighestCheckOrder, ", got ",
         options.order);
  }
  if (!(options.rtol >= 0 && options.atol >= 0)) {
    fail(ErrorCode::kInvalidArgument, "rtol and atol must be 0 or more");
  }
  if (variables_of(stored_in(inputs), options).empty()) {
    fail(ErrorCode::kDType, "there is no floating or complex input to differentiate for");
  }
  CheckReport report = check_and_blame(f, inputs, options);
  if (report.verdict != Verdict::kFail && report.orders.empty()) {
    fail(ErrorCode::kDType, "the function has no floating or complex output");
  }
  return report;
}

}  // namespace twingrad
