#include "twingrad/autograd/graph/closure.h"

#include <algorithm>
#include <list>

#include "twingrad/autograd/graph/recorder.h"
#include "twingrad/autograd/op/copies.h"
#include "twingrad/core/containers/hash_tables.h"

namespace twingrad::detail {

namespace {

struct Lifted {
  Equations equations;
  TensorVector captured{};
  Equations draws{};
};

void lift_draws(Lifted& lifted) {
  std::vector<Equation>& list = lifted.equations.list;
  const auto is_draw = [](const Equation& equation) { return equation.op->has(kRandom); };
  std::copy_if(list.begin(), list.end(), std::back_inserter(lifted.draws.list), is_draw);
  if (std::erase_if(list, is_draw) == 0) return;
  lifted.draws.values = lifted.equations.values;
  for (const Equation& draw : lifted.draws.list) {
    lifted.draws.results.push_back(draw.outputs[0]);
    lifted.equations.arguments.push_back(draw.outputs[0]);
  }
}

// The recorder gives each use of a tensor a value of its own.
void lift_captured(Lifted& lifted) {
  Equations& equations = lifted.equations;
  HashMap<std::tuple<const void*, const Node*, std::uint32_t>, ValueId> firsts;
  const auto lift = [&](ValueId& id) {
    const Tensor x = id == kNoValue ? Tensor() : equations.values[id].constant;
    if (!x.defined() || array_of(x).is_weak()) return;
    const auto [first, is_new] =
        firsts.try_emplace({array_of(x).id(), edge_of(x).node.get(), edge_of(x).output}, id);
    id = first->second;
    if (!is_new) return;
    equations.arguments.push_back(id);
    lifted.captured.push_back(x);
  };
  for (Equation& equation : equations.list) {
    equation.last_reads.clear();
    std::for_each(equation.inputs.begin(), equation.inputs.end(), lift);
  }
  std::for_each(equations.results.begin(), equations.results.end(), lift);
  prune(equations);
  for (const ValueId id : equations.arguments) equations.values[id].constant = Tensor();
}

Lifted lifted_from(const Function& f, const TensorVector& examples) {
  Lifted lifted{record(f, as_variables(examples), Recording::kSamples)};
  if (std::ranges::count(lifted.equations.results, kNoValue) > 0)
    fail(ErrorCode::kUndefinedTensor, "the function returned an undefined tensor");
  lift_draws(lifted);
  lift_captured(lifted);
  lifted.equations.outer_targets.clear();
  return lifted;
}

bool is_same_tensor(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined()) return a.defined() == b.defined();
  const Array& x = array_of(a);
  const Array& y = array_of(b);
  return x.id() == y.id() || (x.shape() == y.shape() && x.dtype() == y.dtype() && same_bits(x, y));
}

// Each run makes its own payloads, so they count only if `exactly`.
bool are_same(const Equations& a, const Equations& b, bool exactly) {
  const auto same_value = [](const GraphValue& x, const GraphValue& y) {
    return x.shape == y.shape && x.dtype == y.dtype && is_same_tensor(x.constant, y.constant);
  };
  const auto same_equation = [exactly](const Equation& x, const Equation& y) {
    Attrs attrs = y.attrs;
    if (!exactly) attrs.payload = x.attrs.payload;
    return std::string_view(x.op->name) == y.op->name && x.attrs == attrs && x.inputs == y.inputs &&
           x.outputs == y.outputs && x.is_stopped == y.is_stopped;
  };
  return a.arguments == b.arguments && a.results == b.results &&
         std::ranges::equal(a.list, b.list, same_equation) &&
         std::ranges::equal(a.values, b.values, same_value);
}

// A body keeps its derivatives and its fused programs, so the next call with the same function
// should get the same body. Only those are kept that hold none of the user's memory. A thread that
// finds the list busy does without it, which is also safe in a forked child.
SharedBody body_for(Equations equations) {
  constexpr std::size_t kMostKept = 32;
  struct Recent {
    std::mutex mutex;
    std::list<SharedBody> bodies;
  };
  static Recent& recent = *new Recent;
  const std::unique_lock lock(recent.mutex, std::try_to_lock);
  const auto is_plain = [&](const Equation& equation) {
    const void* const payload = equation.attrs.payload.address();
    return payload == nullptr || std::ranges::count(recent.bodies, payload, &SharedBody::get) > 0;
  };
  if (!lock || !std::ranges::all_of(equations.list, is_plain))
    return std::make_shared<const Body>(std::move(equations));
  const auto found = std::ranges::find_if(recent.bodies, [&](const SharedBody& old) {
    return are_same(old->equations, equations, true);
  });
  if (found != recent.bodies.end()) {
    recent.bodies.splice(recent.bodies.begin(), recent.bodies, found);
  } else {
    recent.bodies.push_front(std::make_shared<const Body>(std::move(equations)));
    if (recent.bodies.size() > kMostKept) recent.bodies.pop_back();
  }
  return recent.bodies.front();
}

}  // namespace

Closure closure_of(const Function& f, const TensorVector& examples) {
  Lifted first = lifted_from(f, examples);
  const Lifted second = lifted_from(f, examples);
  const Sealed sealed;
  if (!are_same(first.equations, second.equations, false) ||
      (!thread_state.disturbed &&
       !std::ranges::equal(first.captured, second.captured, is_same_tensor))) {
    fail(ErrorCode::kNotCompilable,
         "the function is recorded and then repeated, but it did something else in a second run; ",
         "it must not change a C++ variable that it reads, such as a time or a counter");
  }
  return {body_for(std::move(first.equations)), std::move(first.captured), std::move(first.draws)};
}

Closure closure_without_draws(const Function& f, const TensorVector& examples) {
  Closure closure = closure_of(f, examples);
  if (closure.draws.results.empty()) return closure;
  fail(ErrorCode::kNotCompilable, "the function draws random numbers, and so is another one in ",
       "each evaluation; draw them outside");
}

}  // namespace twingrad::detail
