#include "twingrad/autograd/compile/run/check.h"

#include <algorithm>
#include <cmath>

#include "twingrad/autograd/compile/record/recorder.h"
#include "twingrad/autograd/observe/twin_check.h"
#include "twingrad/autograd/primitives/creation.h"

namespace twingrad::detail::compiler {
namespace {

// Within this many roundings of a tensor's largest element, a difference is not worth a rerun.
constexpr double kPlainRounding = 16;

using Pick = std::function<Array(const Outcome&)>;

Outcome replayed(const Program& program, const std::vector<Value>& arguments,
                 Workspace& workspace) {
  Sandbox sandbox;
  Outcome outcome;
  for (const Value& y : program.run(arguments, workspace))
    outcome.results.push_back(y.defined() ? copy_of(array_of(y.stored())) : Array());
  outcome.changes = sandbox.settle();
  return outcome;
}

// A result from outside is no copy, and has been taken back with the rest.
Outcome eager_outcome(const FlatFunction& f, const std::vector<Value>& arguments) {
  const auto copying = [&](const std::vector<Value>& given) {
    std::vector<Value> results = f(given);
    for (Value& y : results) y = y.defined() ? y.storing(clone(y.stored())) : y;
    return results;
  };
  return record(copying, arguments).outcome;
}

// Each result, and each place that either side changes, with its name.
std::vector<std::pair<std::string, Pick>> things_to_compare(const Outcome& a, const Outcome& b) {
  std::vector<std::pair<std::string, Pick>> things;
  for (std::size_t i = 0; i < std::max(a.results.size(), b.results.size()); ++i) {
    things.emplace_back(text("result ", i), [i](const Outcome& o) {
      return i < o.results.size() ? o.results[i] : Array();
    });
  }
  HashSet<View> listed;
  for (const Outcome* side : {&a, &b}) {
    for (const Outcome::Change& change : side->changes) {
      if (!listed.insert(change.place).second) continue;
      things.emplace_back(
          change.is_gradient ? "a leaf's gradient" : "a tensor that is changed in place",
          [&change](const Outcome& o) {
            const auto found =
                std::find_if(o.changes.begin(), o.changes.end(),
                             [&](const Outcome::Change& c) { return c.place == change.place; });
            return found != o.changes.end() ? found->after : change.before;
          });
    }
  }
  return things;
}

std::string type_of(const Array& x) {
  return x.defined() ? text(x.dtype(), x.shape()) : "undefined";
}
Numbers numbers_in(const Array& x) { return x.defined() ? numbers_of(make_tensor(x)) : Numbers(); }

// How `found` differs, as it is in the replay and eagerly.
std::optional<std::pair<std::string, std::string>> difference(const Array& found,
                                                              const Array& expected, Rerun rerun) {
  if (type_of(found) != type_of(expected)) return {{type_of(found), type_of(expected)}};
  if (!expected.defined()) return {};
  const Numbers reference = numbers_in(expected);
  const Numbers values = numbers_in(found);
  double largest = 0;
  for (const double x : reference)
    largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  const DType precision = is_differentiable(expected.dtype()) ? expected.dtype() : kFloat64;
  Tolerance tolerance(reference, precision, rerun);
  tolerance.widen(0, kPlainRounding * epsilon(precision) * largest);
  const std::vector<std::size_t> wrong = tolerance.outliers(values);
  if (wrong.empty()) return {};
  const Element ours(values, wrong[0], expected.shape(), expected.dtype());
  const Element theirs(reference, wrong[0], expected.shape(), expected.dtype());
  const auto [replayed, eager] = contrasted(ours.value, theirs.value);
  return {{text(replayed, " at ", ours.index), eager}};
}

}  // namespace

std::optional<std::string> difference_from_eager(const Program& program, const FlatFunction& f,
                                                 const std::vector<Value>& arguments,
                                                 Workspace& workspace) {
  // Other threads may draw from the caller's stream between the runs.
  Generator stream(default_generator().state());
  const GeneratorGuard same_draws(stream);
  const Outcome eager = eager_outcome(f, arguments);
  const Outcome replay = replayed(program, arguments, workspace);
  for (const auto& thing : things_to_compare(eager, replay)) {
    const Pick& pick = thing.second;
    const auto rerun = [&](const Disturbance& /*in_force*/) {
      return numbers_in(pick(eager_outcome(f, arguments)));
    };
    if (const auto found = difference(pick(replay), pick(eager), rerun)) {
      return text(thing.first, " is ", found->first, " in the replay, but ", found->second,
                  " eagerly");
    }
  }
  return {};
}

}  // namespace twingrad::detail::compiler
