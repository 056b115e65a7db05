#include "twingrad/verify/gradcheck.h"

#include <algorithm>

#include "twingrad/autograd/op/lists.h"
#include "twingrad/core/dtype_traits.h"
#include "twingrad/verify/checker.h"
#include "twingrad/verify/cross/checks.h"
#include "twingrad/verify/stored_function.h"

namespace twingrad {

using namespace detail;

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
  CheckReport report = run_checks(stored.function(), stored.inputs(), options, /*diagnoses=*/true);
  if (report.verdict == Verdict::kFail) {
    find_op_at_fault(stored.function(), stored.inputs(), options, report);
  } else if (options.transforms) {
    const std::vector<Tensor> dense = stored.inputs();
    report.transforms =
        check_transforms(stored.function(), dense, variables_of(dense, options), options);
  }
  if (report.finding) {
    const std::vector<Value>& subjects =
        report.finding->order == 0 ? stored.first_outputs() : inputs;
    const auto subject = static_cast<std::size_t>(report.finding->input);
    if (subject < subjects.size()) {
      use_coordinates(*report.finding, subjects[subject]);
      qualify(report.diagnosis, subjects[subject]);
    }
  }
  for (const CrossCheck& check : report.transforms) {
    if (check.fault.empty()) continue;
    report.verdict = Verdict::kFail;
    report.finding.reset();
  }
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
