#include "twingrad/verify/check_op.h"

#include "twingrad/verify/checker.h"
#include "twingrad/verify/samples/sample.h"

namespace twingrad::detail {

// An op on indices alone is checked once, with the default dtype.
bool has_samples_in(const Op& op, DType dtype) {
  const bool on_indices = !op.dtypes.contains(kFloat64) && !op.dtypes.contains(kComplex128);
  return op.dtypes.contains(dtype) || (on_indices && dtype == kFloat64);
}

std::vector<SampleReport> check_op(const Op& op, DType dtype, const CheckOptions& options) {
  // A GPU compiles each fused group at run time, and higher orders have thousands of them.
  CheckOptions compiled_options = options;
  if (!default_device().is_cpu()) compiled_options.order = 1;
  // Batched ops are ordinary ops, whose higher orders have checks of their own.
  CheckOptions batched_options = options;
  batched_options.order = std::min(options.order, 2);
  std::vector<SampleReport> reports;
  for (const List& sample : samples_for(op, dtype, options.seed)) {
    const Function f = [&](const std::vector<Value>& inputs) {
      auto next = inputs.begin();
      return invoke(op, *Argument(sample).with_tensors(next).get<List>()).tensors();
    };
    const std::vector<Value> inputs = Argument(sample).tensors();
    const std::string listed = to_string(Argument(sample));
    reports.push_back({text(op.name, "(", listed.substr(1, listed.size() - 2), ")"),
                       check_and_blame(f, inputs, options)});
    if (reports.back().report.verdict == Verdict::kFail) continue;
    reports.back().compiled = check_compiled(f, inputs, compiled_options);
    // A loop and a batch draw their random numbers in different orders.
    if (!op.has(kRandom)) reports.back().batched = check_batched(f, inputs, batched_options);
    reports.back().with_cpu = check_against_cpu(f, inputs, options);
  }
  return reports;
}

}  // namespace twingrad::detail
