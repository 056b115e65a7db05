// Finds the op at fault in a failed check, by checking each recorded op alone.
#include <algorithm>
#include <utility>

#include "twingrad/autograd/observe/observer.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/core/containers/hash_tables.h"
#include "twingrad/verify/checker.h"
#include "twingrad/verify/tower.h"

namespace twingrad::detail {
namespace {

// A long tape repeats its ops, and each suspect costs a whole check.
constexpr int kSuspectsPerOp = 32;

// It holds no tensor, which would count as another handle of the function's own.
struct Suspect {
  const Op* op;
  std::vector<std::pair<Array, Edge>> inputs;
  Attrs attrs;
};

class CallLog final : public Observer {
 public:
  std::vector<Suspect> suspects;

 private:
  void observe(const Call& call) override {
    if (std::none_of(call.outputs.begin(), call.outputs.end(), on_tape)) return;
    if (++calls_[&call.op] > kSuspectsPerOp) return;
    Suspect& suspect = suspects.emplace_back(Suspect{&call.op, {}, call.attrs});
    for (const Tensor& x : call.inputs)
      suspect.inputs.emplace_back(x.defined() ? array_of(x) : Array(),
                                  x.defined() ? edge_of(x) : Edge());
  }

  HashMap<const Op*, int> calls_;
};

CheckReport check_alone(const Suspect& suspect, CheckOptions options) {
  std::vector<Tensor> given;
  for (const auto& [array, edge] : suspect.inputs)
    given.push_back(array.defined() ? make_tensor(array, edge) : Tensor());
  // C++ numbers stay in the closure, where the checks cannot change their dtype.
  const auto is_number = [](const Tensor& x) { return x.defined() && array_of(x).is_weak(); };
  options.wrt.clear();
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (on_tape(given[i])) options.wrt.push_back(static_cast<int>(i));
  }
  const auto run = [&](std::vector<Tensor> inputs) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (is_number(given[i])) inputs[i] = given[i];
    }
    const Tensors outputs = call_all(*suspect.op, borrow_all(inputs), suspect.attrs);
    return std::vector<Tensor>(outputs.begin(), outputs.end());
  };
  return run_checks(run, given, options, /*diagnoses=*/false);
}

}  // namespace

void find_op_at_fault(const Function& f, const std::vector<Tensor>& inputs,
                      const CheckOptions& options, CheckReport& report) {
  Finding& finding = *report.finding;
  if (!finding.op.empty()) return;
  std::vector<Suspect> suspects;
  {
    CallLog log;
    Tower(f, inputs.size(), variables_of(inputs, options), options.seed).evaluate(inputs, 0);
    suspects = std::move(log.suspects);
  }
  // Each suspect costs a whole check, and the built-in ones have had theirs.
  std::stable_partition(suspects.begin(), suspects.end(), [](const Suspect& suspect) {
    return suspect.op->primitive.custom_kernel != nullptr;
  });
  CheckOptions alone = options;
  alone.order = std::max(finding.order, 1);
  const char* at_kink = nullptr;
  for (const Suspect& suspect : suspects) {
    if (options.progress) {
      alone.progress = [&](const std::string& line) {
        options.progress(text("is ", suspect.op->name, " at fault? ", line));
      };
    }
    const Verdict verdict = check_alone(suspect, alone).verdict;
    if (verdict == Verdict::kFail) {
      finding.op = suspect.op->name;
      return;
    }
    if (verdict == Verdict::kInconclusive && at_kink == nullptr) at_kink = suspect.op->name;
  }
  if (at_kink != nullptr) {
    report.notes.push_back(text(at_kink, " meets a kink or a value that is not finite"));
  }
  // If each op is right in the narrow dtype, then it was rounding that took another branch.
  if (finding.comparison == Comparison::kPrecision) report.verdict = Verdict::kInconclusive;
}

}  // namespace twingrad::detail
