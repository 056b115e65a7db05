#include "twingrad/autograd/compile/check.h"

#include <algorithm>
#include <cmath>

#include "absl/cleanup/cleanup.h"
#include "twingrad/autograd/compile/recorder.h"
#include "twingrad/autograd/leaf_grad.h"
#include "twingrad/autograd/twins.h"
#include "twingrad/core/random.h"

namespace twingrad::detail::compiler {
namespace {

// Within this many roundings of a tensor's largest element, a difference is not worth a rerun.
constexpr double kPlainRounding = 16;

// What a replay leaves in the places that `eager.outcome` lists.
std::vector<Array> outcome_of(const Program& program, const Recording& eager,
                              const std::vector<Value>& arguments, Workspace& workspace) {
  std::vector<std::pair<Node*, Array>> gradients;
  for (const Trace* trace : {&eager.trace, &program.trace()}) {
    for (const Leaf& leaf : trace->leaves) {
      if (Node* const node = leaf.node_in(arguments)) gradients.emplace_back(node, grad_of(*node));
    }
  }
  const absl::Cleanup undo = [&] {
    eager.journal.undo();
    for (const auto& [node, gradient] : gradients) assign_grad(*node, gradient);
  };
  std::vector<Array> outcome;
  const auto keep = [&](const Array& x) { outcome.push_back(x.defined() ? copy_of(x) : x); };
  for (const Value& y : program.run(arguments, workspace))
    keep(y.defined() ? array_of(y.stored()) : Array());
  for (const Snapshot& changed : eager.journal.arrays) keep(changed.live);
  for (const Leaf& leaf : eager.trace.leaves) {
    Node* const node = leaf.node_in(arguments);
    keep(node != nullptr ? grad_of(*node)
                         : eager.outcome[std::min(outcome.size(), eager.outcome.size() - 1)]);
  }
  return outcome;
}

std::string name_of(std::size_t i, const Recording& eager) {
  const std::size_t results = eager.trace.results.size();
  if (i < results) return text("result ", i);
  return i < results + eager.journal.arrays.size() ? "a tensor that is changed in place"
                                                   : "a leaf's gradient";
}

std::string type_of(const Array& x) {
  return x.defined() ? text(x.dtype(), x.shape()) : "undefined";
}

double largest_finite(const Numbers& numbers) {
  double largest = 0;
  for (const double x : numbers)
    largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  return largest;
}

}  // namespace

std::optional<std::string> difference_from_eager(const Program& program, const FlatFunction& f,
                                                 const std::vector<Value>& arguments,
                                                 Workspace& workspace) {
  const RandomState random = default_generator().state();
  const GeneratorGuard same_draws{Generator(0)};
  default_generator().set_state(random);
  const Recording eager = record(f, arguments, true);
  const std::vector<Array> replayed = outcome_of(program, eager, arguments, workspace);
  default_generator().set_state(random);
  if (replayed.size() != eager.outcome.size()) return "the number of results has changed";

  for (std::size_t i = 0; i < replayed.size(); ++i) {
    const Array& expected = eager.outcome[i];
    const auto contrast = [&](const std::string& in_replay, const std::string& eagerly) {
      return text(name_of(i, eager), " is ", in_replay, " in the replay, but ", eagerly,
                  " eagerly");
    };
    if (type_of(replayed[i]) != type_of(expected))
      return contrast(type_of(replayed[i]), type_of(expected));
    if (!expected.defined()) continue;
    const Numbers reference = numbers_of(make_tensor(expected));
    const Numbers values = numbers_of(make_tensor(replayed[i]));
    const auto rerun = [&](const Disturbance& /*in_force*/) {
      const std::vector<Array> outcome = record(f, arguments, true).outcome;
      return i < outcome.size() && outcome[i].defined() ? numbers_of(make_tensor(outcome[i]))
                                                        : Numbers();
    };
    const DType precision = is_differentiable(expected.dtype()) ? expected.dtype() : kFloat64;
    Tolerance tolerance(reference, precision, rerun);
    tolerance.widen(0, kPlainRounding * epsilon(precision) * largest_finite(reference));
    const std::vector<std::size_t> wrong = tolerance.outliers(values);
    if (wrong.empty()) continue;
    const Element ours(values, wrong[0], expected.shape(), expected.dtype());
    const Element theirs(reference, wrong[0], expected.shape(), expected.dtype());
    return contrast(text(value_text(ours.value), " at ", ours.index), value_text(theirs.value));
  }
  return {};
}

}  // namespace twingrad::detail::compiler
