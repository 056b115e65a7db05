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
  CheckOptions with_transforms = options;
  with_transforms.transforms = true;
  std::vector<SampleReport> reports;
  for (const List& sample : samples_for(op, dtype, options.seed)) {
    const Function f = [&](const std::vector<Value>& inputs) {
      auto next = inputs.begin();
      return invoke(op, *Argument(sample).with_tensors(next).get<List>()).tensors();
    };
    const std::vector<Value> inputs = Argument(sample).tensors();
    const std::string listed = to_string(Argument(sample));
    SampleReport& report = reports.emplace_back(
        SampleReport{text(op.name, "(", listed.substr(1, listed.size() - 2), ")"),
                     check_and_blame(f, inputs, with_transforms)});
    if (report.report.transforms.empty()) continue;
    report.others = report.report.transforms;
    report.others.insert(report.others.begin(), check_compiled(f, inputs, compiled_options));
    if (!default_device().is_cpu()) report.others.push_back(check_against_cpu(f, inputs, options));
  }
  return reports;
}

}  // namespace twingrad::detail
