#include "twingrad/composite/solvers/scan.h"

#include <algorithm>
#include <cmath>

#include "twingrad/autograd/checkpoint.h"
#include "twingrad/autograd/graph/interpreter.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/solvers/loop.h"

namespace twingrad {

using namespace detail;
using std::int64_t;
using std::size_t;

namespace {

int64_t length_of(const TensorVector& xs, const LoopOptions& options) {
  if (xs.empty() && !options.length)
    fail(ErrorCode::kInvalidArgument, "there is nothing to slice, so give {.length = n}");
  const int64_t length = options.length ? *options.length : xs[0].size(0);
  if (length < 0) fail(ErrorCode::kInvalidArgument, "the length must be 0 or more, got ", length);
  for (const Tensor& x : xs) {
    if (x.size(0) != length)
      fail(ErrorCode::kShape, "the loop has ", length, " steps, but a tensor to slice has shape ",
           x.shape());
  }
  return length;
}

void require_like_states(const Body& body, const TensorVector& h0) {
  if (body.equations.results.size() < std::max<size_t>(h0.size(), 1)) {
    fail(ErrorCode::kInvalidArgument, "the step must return ", h0.size(),
         " states and then its outputs, but returned ", body.equations.results.size(), " tensors");
  }
  for (size_t i = 0; i < h0.size(); ++i) {
    const GraphValue& next = body.result(i);
    if (next.shape == h0[i].shape() && next.dtype == h0[i].dtype()) continue;
    fail(next.shape != h0[i].shape() ? ErrorCode::kShape : ErrorCode::kDType, "state ", i,
         " starts as ", h0[i].dtype(), h0[i].shape(), ", but the step makes it ", next.dtype,
         next.shape);
  }
}

Scanned<Tensor> only_state(const Scanned<TensorVector>& all) {
  if (all.outputs.size() <= 1)
    return {all.last[0], all.outputs.empty() ? Tensor() : all.outputs[0]};
  fail(ErrorCode::kInvalidArgument, "the step returned ", all.outputs.size(),
       " outputs; for more than one, pass the state in a list");
}

}  // namespace

TensorVector detail::run_closure(const Closure& step, const TensorVector& h0,
                                 const TensorVector& xs, int64_t length,
                                 const LoopOptions& options) {
  const size_t results = step.body->equations.results.size();
  const int64_t most = options.checkpoint ? std::llround(std::ceil(std::sqrt(length))) : length;
  TensorVector states = h0;
  std::vector<TensorVector> pieces(results - h0.size());
  for (int64_t done = 0; done < length; done += most) {
    const int64_t count = std::min(most, length - done);
    const Loop loop{step.body, h0.size(), xs.size() + step.draws.results.size(), count,
                    options.reverse};
    const auto run = [loop, results, draws = step.draws,
                      own = h0.size() + xs.size()](const TensorVector& inputs) {
      const TensorVector drawn = run_batched(draws, {}, loop.length);
      return part_of(
          run_loop(loop, part_of(inputs, 0, own) + drawn + part_of(inputs, own, inputs.size())), 0,
          results);
    };
    for (const Tensor& x : xs)
      states.push_back(count == length
                           ? x
                           : narrow(x, 0, options.reverse ? length - done - count : done, count));
    const TensorVector found =
        count < length ? checkpoint(run, states + step.captured) : run(states + step.captured);
    states = part_of(found, 0, h0.size());
    for (size_t k = 0; k < pieces.size(); ++k)
      pieces[k].insert(options.reverse ? pieces[k].begin() : pieces[k].end(), found[h0.size() + k]);
  }
  for (const TensorVector& piece : pieces)
    states.push_back(piece.size() == 1 ? piece[0] : cat(piece));
  return states;
}

Scanned<std::vector<Tensor>> scan(const Function& step, const std::vector<Tensor>& h0,
                                  const std::vector<Tensor>& xs, const LoopOptions& options) {
  const CallScope scope("scan");
  const int64_t length = length_of(xs, options);
  TensorVector examples = h0;
  for (const Tensor& x : h0) checked_array(x);
  for (const Tensor& x : xs) {
    examples.push_back(length > 0
                           ? select(x, 0, options.reverse ? -1 : 0)
                           : zeros(reduced_shape(x.shape(), 0, false), {x.dtype(), x.device()}));
  }
  if (examples.empty())
    fail(ErrorCode::kInvalidArgument, "there is no state, and nothing to slice");
  const Closure closure = closure_of(step, examples);
  require_like_states(*closure.body, h0);
  if (length > 0) {
    const TensorVector all = run_closure(closure, h0, xs, length, options);
    return {part_of(all, 0, h0.size()), part_of(all, h0.size(), all.size())};
  }
  Scanned<TensorVector> nothing;
  for (const Tensor& x : h0) nothing.last.push_back(clone(x));
  for (size_t k = h0.size(); k < closure.body->equations.results.size(); ++k) {
    const GraphValue& y = closure.body->result(k);
    nothing.outputs.push_back(zeros(joined({0}, y.shape), {y.dtype, examples[0].device()}));
  }
  return nothing;
}

Scanned<std::vector<Tensor>> scan(const Function& step, std::initializer_list<Tensor> h0,
                                  const std::vector<Tensor>& xs, const LoopOptions& options) {
  return scan(step, TensorVector(h0), xs, options);
}

Scanned<Tensor> scan(const Function& step, const Tensor& h0, const Tensor& xs,
                     const LoopOptions& options) {
  const CallScope scope("scan");
  return only_state(
      scan(step, TensorVector{h0}, xs.defined() ? TensorVector{xs} : TensorVector(), options));
}

Scanned<Tensor> scan(const Function& step, const Tensor& h0, const LoopOptions& options) {
  return scan(step, h0, Tensor(), options);
}

}  // namespace twingrad
