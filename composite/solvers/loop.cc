#include "twingrad/composite/solvers/loop.h"

#include "twingrad/autograd/graph/body_run.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/transforms/vmap.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"

namespace twingrad::detail {

namespace {

using std::int64_t;
using std::size_t;
using Positions = std::vector<size_t>;

Loop loop_in(const Attrs& attrs) {
  return {attrs.payload,
          static_cast<size_t>(attrs.dims[0]),
          static_cast<size_t>(attrs.dims[1]),
          attrs.size,
          attrs.reverse,
          attrs.exclusive};
}

const Body& body_of(const Loop& loop) { return loop.body.as<Body>(); }
size_t result_count(const Loop& loop) { return body_of(loop).equations.results.size(); }
int64_t position_of(const Loop& loop, int64_t step) {
  return loop.reverse ? loop.length - 1 - step : step;
}

TensorVector arguments_at(const Loop& loop, TensorVector inputs, int64_t step) {
  for (size_t i = loop.states; i < loop.states + loop.sliced; ++i)
    inputs[i] = select(inputs[i], 0, position_of(loop, step));
  return inputs;
}

// Each step reads its states where the one before has written them: in the stack of all states, or
// else in one of two arrays by turns.
Tensors loop_kernel(Inputs in, const Attrs& attrs) {
  const Sealed sealed;
  const Loop loop = loop_in(attrs);
  const Body& body = body_of(loop);
  const Device device = in[0].device();
  const auto fresh = [&](const GraphValue& value, const Shape& count) {
    return make_tensor(Array::empty(joined(count, value.shape), value.dtype, device));
  };
  Tensors outputs;
  for (size_t k = 0; k < result_count(loop); ++k)
    outputs.push_back(fresh(body.result(k), k < loop.states ? Shape() : Shape{loop.length}));
  const auto row_of = [&](int64_t step) {
    return loop.keeps_states ? position_of(loop, step) : step % 2;
  };
  TensorVector sources;
  for (size_t i = 0; i < in.size(); ++i) {
    sources.push_back(i < loop.states
                          ? fresh(body.argument(i), {loop.keeps_states ? loop.length : 2})
                          : contiguous(in[i]));
    if (i < loop.states) select(sources[i], 0, row_of(0)).copy_(in[i]);
  }
  std::vector<BodyRun::Place> arguments;
  std::vector<BodyRun::Place> results;
  std::vector<int64_t> argument_sizes;
  std::vector<int64_t> result_sizes;
  for (const Tensor& x : sources) {
    argument_sizes.push_back(checked_numel(body.argument(arguments.size()).shape));
    arguments.push_back({&array_of(x)});
  }
  for (const Tensor& y : outputs) {
    result_sizes.push_back(checked_numel(body.result(results.size()).shape));
    results.push_back({&array_of(y)});
  }
  BodyRun run(body, device);
  for (int64_t step = 0; step < loop.length; ++step) {
    for (size_t i = 0; i < loop.states; ++i) {
      arguments[i].offset = row_of(step) * argument_sizes[i];
      results[i] = step + 1 < loop.length
                       ? BodyRun::Place{arguments[i].array, row_of(step + 1) * argument_sizes[i]}
                       : BodyRun::Place{&array_of(outputs[i])};
    }
    const int64_t position = position_of(loop, step);
    for (size_t i = loop.states; i < loop.states + loop.sliced; ++i)
      arguments[i].offset = position * argument_sizes[i];
    for (size_t k = loop.states; k < results.size(); ++k)
      results[k].offset = position * result_sizes[k];
    run(arguments, results);
  }
  if (loop.keeps_states) outputs.append(sources.data(), sources.data() + loop.states);
  return outputs;
}

// The unrolled loop.
Tensors loop_composite(Inputs in, const Attrs& attrs) {
  const Loop loop = loop_in(attrs);
  TensorVector inputs(in.begin(), in.end());
  std::vector<TensorVector> rows(result_count(loop) - (loop.keeps_states ? 0 : loop.states),
                                 TensorVector(loop.length));
  for (int64_t step = 0; step < loop.length; ++step) {
    const TensorVector results = body_of(loop)(arguments_at(loop, inputs, step)) + inputs;
    for (size_t k = 0; k < rows.size(); ++k)
      rows[k][position_of(loop, step)] = results[loop.states + k];
    std::copy_n(results.begin(), loop.states, inputs.begin());
  }
  inputs.resize(loop.states);
  for (const TensorVector& row : rows) inputs.push_back(stack(row));
  return as_tensors(inputs);
}

template <class Test>
Positions those_where(size_t begin, size_t end, const Test& test) {
  Positions found;
  for (size_t i = begin; i < end; ++i) {
    if (test(i)) found.push_back(i);
  }
  return found;
}

TensorVector taken(const TensorVector& all, const Positions& positions) {
  TensorVector some;
  for (const size_t i : positions) some.push_back(all[i]);
  return some;
}

Body::Key key_for(const char* name, const Loop& loop, std::initializer_list<Positions> lists) {
  Body::Key key{name, {static_cast<int64_t>(loop.states), static_cast<int64_t>(loop.sliced)}};
  for (const Positions& list : lists) {
    key.numbers.insert(key.numbers.end(), list.begin(), list.end());
    key.numbers.push_back(-1);
  }
  return key;
}

// Hands out the tensors of a list in runs.
class Reader {
 public:
  explicit Reader(const TensorVector& all) : all_(all) {}

  TensorVector next(size_t count) {
    at_ += count;
    return part_of(all_, at_ - count, at_);
  }
  void next_to(const Positions& positions, TensorVector& to) {
    for (const size_t i : positions) to[i] = all_[at_++];
  }

 private:
  const TensorVector& all_;
  size_t at_ = 0;
};

TensorVector saved_inputs(const RuleCall& r) {
  TensorVector inputs;
  for (size_t i = 0; i < r.input_count(); ++i) inputs.push_back(r.input(i));
  return inputs;
}

// A loop the other way. Its states are the cotangents of ours, and the gradients so far of the
// shared tensors. Each of its steps repeats ours, from the state that was kept, and pulls back.
void loop_rule(RuleCall& r) {
  Loop loop = loop_in(r.attrs());
  const TensorVector inputs = saved_inputs(r);
  const size_t first_shared = loop.states + loop.sliced;
  TensorVector outputs;
  TensorVector cotangents;
  for (size_t k = 0; k < r.output_count(); ++k) {
    outputs.push_back(r.output(k));
    cotangents.push_back(r.grad(k));
  }
  if (!std::exchange(loop.keeps_states, true)) outputs = run_loop(loop, inputs);
  const auto is_wanted = [&](size_t i) { return r.wants(i); };
  const Positions states =
      those_where(0, loop.states, [&](size_t i) { return can_vary(inputs[i]); });
  const Positions sliced = those_where(loop.states, first_shared, is_wanted);
  const Positions shared = those_where(first_shared, inputs.size(), is_wanted);
  const Positions given = those_where(loop.states, cotangents.size(),
                                      [&](size_t k) { return cotangents[k].defined(); });

  const bool create_graph = is_grad_enabled();
  const auto step_back = [&](const TensorVector& arguments) {
    Reader reader(arguments);
    TensorVector seeds(outputs.size());
    reader.next_to(states, seeds);
    const TensorVector totals = reader.next(shared.size());
    reader.next_to(given, seeds);
    const TensorVector at = reader.next(inputs.size());
    TensorVector found =
        pull_back(body_of(loop)(at) + part_of(at, 0, loop.states),
                  taken(at, states) + taken(at, shared) + taken(at, sliced), seeds, create_graph);
    for (size_t j = 0; j < totals.size(); ++j)
      found[states.size() + j] = totals[j] + found[states.size() + j];
    return found;
  };
  TensorVector start;
  for (const size_t i : states)
    start.push_back(cotangents[i].defined() ? cotangents[i] : zeros_like(inputs[i]));
  for (const size_t i : shared)
    start.push_back(zeros_like(inputs[i], {compute_type(inputs[i].dtype())}));
  Loop back{{}, start.size(), given.size() + first_shared, loop.length, !loop.reverse};
  const TensorVector all = start + taken(cotangents, given) +
                           part_of(outputs, result_count(loop), outputs.size()) +
                           part_of(inputs, loop.states, inputs.size());
  back.body = body_of(loop).derived(key_for("step back", loop, {sliced, shared, given}), step_back,
                                    [&] { return arguments_at(back, all, 0); });
  const TensorVector found = run_loop(back, all);
  auto next = found.begin();
  for (const Positions* positions : {&states, &shared, &sliced}) {
    for (const size_t i : *positions) r.give(i, *next++);
  }
}

// The loop again, with a tangent beside each tensor that has one.
Tensors loop_forward(const RuleCall& r, Inputs given) {
  const Loop loop = loop_in(r.attrs());
  const TensorVector inputs = saved_inputs(r);
  const size_t first_shared = loop.states + loop.sliced;
  TensorVector tangents(given.begin(), given.end());
  const auto has_tangent = [&](size_t i) { return tangents[i].defined(); };
  const Positions states =
      those_where(0, loop.states, [&](size_t i) { return can_vary(inputs[i]); });
  const Positions sliced = those_where(loop.states, first_shared, has_tangent);
  const Positions shared = those_where(first_shared, inputs.size(), has_tangent);
  const Positions stacked =
      those_where(loop.states, result_count(loop), [&](size_t k) { return can_vary(r.output(k)); });
  for (const size_t i : states) tangents[i] = has_tangent(i) ? tangents[i] : zeros_like(inputs[i]);

  const bool create_graph = is_grad_enabled();
  const auto step_along = [&](const TensorVector& arguments) {
    Reader reader(arguments);
    TensorVector seeds(inputs.size());
    reader.next_to(states, seeds);
    TensorVector at = reader.next(first_shared);
    reader.next_to(sliced, seeds);
    at = at + reader.next(inputs.size() - first_shared);
    reader.next_to(shared, seeds);
    const TensorVector results = body_of(loop)(at);
    const TensorVector found = push_forward(results, at, seeds, create_graph);
    return taken(found, states) + part_of(results, 0, loop.states) + taken(found, stacked);
  };
  Loop along{{},
             states.size() + loop.states,
             loop.sliced + sliced.size(),
             loop.length,
             loop.reverse,
             loop.keeps_states};
  const TensorVector all = taken(tangents, states) + part_of(inputs, 0, first_shared) +
                           taken(tangents, sliced) + part_of(inputs, first_shared, inputs.size()) +
                           taken(tangents, shared);
  along.body = body_of(loop).derived(key_for("step along", loop, {sliced, shared}), step_along,
                                     [&] { return arguments_at(along, all, 0); });
  const TensorVector found = run_loop(along, all);
  TensorVector outputs(result_count(loop));
  TensorVector kept(loop.keeps_states ? loop.states : 0);
  Reader reader(found);
  reader.next_to(states, outputs);
  reader.next(loop.states);
  reader.next_to(stacked, outputs);
  if (loop.keeps_states) reader.next_to(states, kept);
  return as_tensors(outputs + kept);
}

// One loop, whose steps take all the samples.
Tensors loop_batch(const BatchCall& b) {
  const Loop loop = loop_in(b.attrs);
  TensorVector inputs(b.inputs.begin(), b.inputs.end());
  const Positions mapped =
      those_where(0, inputs.size(), [&](size_t i) { return i < loop.states || b.is_mapped[i]; });
  VmapOptions options{std::vector<std::optional<int64_t>>(inputs.size())};
  for (const size_t i : mapped) {
    options.in_dims[i] = 0;
    inputs[i] = b.lifted(i);
    if (i >= loop.states && i < loop.states + loop.sliced) inputs[i] = transpose(inputs[i], 0, 1);
  }
  const auto step_all = [&](const TensorVector& arguments) {
    return vmap([&](const TensorVector& sample) { return body_of(loop)(sample); }, arguments,
                options);
  };
  Loop batched = loop;
  batched.body =
      body_of(loop).derived(key_for("step all", loop, {mapped, {static_cast<size_t>(b.size)}}),
                            step_all, [&] { return arguments_at(loop, inputs, 0); });
  TensorVector outputs = run_loop(batched, inputs);
  outputs.resize(result_count(loop) + (loop.keeps_states ? loop.states : 0));
  for (size_t k = loop.states; k < outputs.size(); ++k) outputs[k] = transpose(outputs[k], 0, 1);
  return as_tensors(outputs);
}

constexpr Op kLoop{.name = "scan",
                   .primitive = {.custom_kernel = loop_kernel,
                                 .composite = loop_composite,
                                 .saves = save_everything,
                                 .backward = loop_rule,
                                 .forward = loop_forward,
                                 .batch = loop_batch}};

}  // namespace

TensorVector run_loop(const Loop& loop, const TensorVector& inputs) {
  const Attrs attrs{.size = loop.length,
                    .dims = {static_cast<int64_t>(loop.states), static_cast<int64_t>(loop.sliced)},
                    .exclusive = loop.keeps_states || would_record(borrow_all(inputs)),
                    .reverse = loop.reverse,
                    .payload = loop.body};
  const Tensors outputs = call_all(kLoop, borrow_all(inputs), attrs);
  return {outputs.begin(), outputs.end()};
}

}  // namespace twingrad::detail
