#include "twingrad/autograd/transforms/stacked_passes.h"

#include <algorithm>
#include <memory>

#include "twingrad/autograd/checkpoint.h"
#include "twingrad/autograd/graph/averaging.h"
#include "twingrad/autograd/graph/interpreter.h"
#include "twingrad/autograd/graph/recorder.h"
#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/shape.h"

namespace twingrad::detail {
namespace {

using std::int64_t;

// Of all the values of a chunk's pass, of which only a few are alive at a time.
constexpr int64_t kChunkBytes = int64_t{32} << 20;

// Null if the pass must run for each number, as when a hook reads its gradient on the host.
std::shared_ptr<const Equations> recorded(const Function& pass, const Tensor& first) {
  std::optional<Equations> found = try_record(pass, {first}, Recording::kDryPass);
  if (!found) found = try_record(pass, {first}, Recording::kPass);
  return found ? std::make_shared<Equations>(std::move(*found)) : nullptr;
}

TensorVector as_batch_of_one(TensorVector results) {
  for (Tensor& y : results) {
    if (!y.defined()) continue;
    Shape shape = y.shape();
    shape.insert(0, 1);
    y = reshape(y, shape);
  }
  return results;
}

}  // namespace

TensorVector stacked_passes(NumberedPass pass, int64_t count, const PassOptions& options) {
  // This is no code of the user's, so its errors are the caller's.
  const Function named = [pass, caller = current_call](const Tensor& number) {
    const CallScope scope(caller);
    return pass(number);
  };
  const Tensor numbers = arange(count, {.device = options.device});
  const auto number = [&](int64_t n) { return reshape(slice(numbers, 0, n, n + 1), {}); };
  const auto graph = count > 1 ? recorded(named, number(0)) : nullptr;
  const int64_t most = graph ? std::max<int64_t>(kChunkBytes / (varying_bytes(*graph) + 1), 1) : 1;
  // A chunk's mean in each of its rows has the same sum as the rows themselves.
  const auto run = [graph, summed = options.summed](const TensorVector& chunk) {
    const int64_t size = chunk[0].size(0);
    return summed ? run_batched(with_mean_of(*graph, *summed, size), chunk, size)
                  : run_batched(*graph, chunk, size);
  };

  std::vector<TensorVector> pieces;
  for (int64_t first = 0; first < count; first += most) {
    const TensorVector chunk{slice(numbers, 0, first, first + most)};
    // The tape keeps no chunk's values, unless there is only one.
    const TensorVector results = !graph ? as_batch_of_one(pass(number(first)))
                                 : options.create_graph && most < count ? checkpoint(run, chunk)
                                                                        : run(chunk);
    pieces.resize(results.size());
    for (std::size_t k = 0; k < results.size(); ++k) {
      if (results[k].defined()) pieces[k].push_back(results[k]);
    }
  }
  TensorVector stacks;
  for (const TensorVector& piece : pieces)
    stacks.push_back(piece.empty() ? Tensor() : piece.size() == 1 ? piece[0] : cat(piece));
  return stacks;
}

Tensor ones_where(const Tensor& labels, const Tensor& number, const Tensor& like) {
  return cast(labels == number, like.dtype());
}

Tensor element_numbers(const Tensor& x) {
  return reshape(arange(x.numel(), {.device = x.device()}), x.shape());
}

}  // namespace twingrad::detail
