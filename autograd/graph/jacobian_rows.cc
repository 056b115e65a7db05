#include "twingrad/autograd/graph/jacobian_rows.h"

#include <algorithm>
#include <memory>

#include "twingrad/autograd/checkpoint.h"
#include "twingrad/autograd/graph/interpreter.h"
#include "twingrad/autograd/graph/recorder.h"
#include "twingrad/autograd/op/thread_state.h"
#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/tape/linear_maps.h"

namespace twingrad::detail {
namespace {

using std::int64_t;

// Of all the values of a chunk's pass, of which only a few are alive at a time.
constexpr int64_t kChunkBytes = int64_t{32} << 20;

// Null if the pass must run for each row, as when a hook reads its gradient on the host.
std::shared_ptr<const Equations> recorded(const Function& row, const Tensor& first) {
  try {
    return std::make_shared<Equations>(record(row, {first}, Recording::kDependents));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotCompilable) throw;
    return nullptr;
  }
}

}  // namespace

TensorVector jacobian_rows(const Tensor& y, const TensorVector& variables, bool create_graph) {
  const int64_t count = y.numel();
  const Tensor numbers = arange(count, {.device = y.device()});
  const Tensor positions = reshape(numbers, y.shape());
  const auto row = [&](const Tensor& number) {
    return pull_back({y}, variables, {positions == number}, create_graph);
  };
  const auto pass = count > 1 ? recorded(row, reshape(slice(numbers, 0, 0, 1), {})) : nullptr;
  const int64_t most = pass ? std::max<int64_t>(kChunkBytes / (varying_bytes(*pass) + 1), 1) : 1;
  const auto run = [pass](const TensorVector& chunk) {
    return run_batched(*pass, chunk, chunk[0].size(0));
  };

  std::vector<TensorVector> pieces(variables.size());
  for (int64_t first = 0; first < count; first += most) {
    const TensorVector chunk{slice(numbers, 0, first, first + most)};
    // The tape keeps no chunk's values, unless there is only one.
    const TensorVector rows = !pass                          ? row(reshape(chunk[0], {}))
                              : create_graph && most < count ? checkpoint(run, chunk)
                                                             : run(chunk);
    for (std::size_t i = 0; i < variables.size(); ++i) {
      if (rows[i].defined())
        pieces[i].push_back(reshape(rows[i], {chunk[0].size(0), variables[i].numel()}));
    }
  }
  TensorVector blocks;
  for (const TensorVector& piece : pieces)
    blocks.push_back(piece.empty() ? Tensor() : piece.size() == 1 && pass ? piece[0] : cat(piece));
  return blocks;
}

}  // namespace twingrad::detail
