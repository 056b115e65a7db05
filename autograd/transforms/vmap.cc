#include "twingrad/autograd/transforms/vmap.h"

#include "twingrad/autograd/graph/interpreter.h"
#include "twingrad/autograd/graph/recorder.h"
#include "twingrad/autograd/op/lists.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

Tensor with_dim_first(const Tensor& x, int64_t dim) {
  x.size(dim);  // Refuses a dim that x lacks.
  Dims order = first_dims(x.dim());
  order.erase(wrap_dim(dim, x.dim()));
  order.insert(0, dim);
  return dim == 0 ? x : permute(x, order);
}

// Zeros stand for the sample that an empty batch lacks.
Tensor example_of(const Tensor& batch) {
  const Shape shape = reduced_shape(batch.shape(), 0, false);
  if (batch.size(0) > 0) return reshape(slice(batch, 0, 0, 1), shape);
  return zeros(shape, {batch.dtype(), batch.device(), batch.requires_grad()});
}

// The zeros of an empty batch might be refused, as by `inv`, so no kernel gets them unless it must.
Equations record_samples(const Function& f, const TensorVector& examples, bool is_empty) {
  std::optional<Equations> dry =
      is_empty ? try_record(f, examples, Recording::kDryPass) : std::nullopt;
  return dry ? std::move(*dry) : record(f, examples, Recording::kSamples);
}

}  // namespace

std::vector<Tensor> vmap(const Function& f, const std::vector<Tensor>& inputs,
                         const VmapOptions& options) {
  const CallScope scope("vmap");
  if (!options.in_dims.empty() && options.in_dims.size() != inputs.size()) {
    fail(ErrorCode::kInvalidArgument, "got ", options.in_dims.size(), " in_dims for ",
         inputs.size(), " inputs");
  }
  std::vector<std::size_t> mapped;
  TensorVector batches;
  TensorVector examples;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<int64_t> dim = options.in_dims.empty() ? 0 : options.in_dims[i];
    if (!dim) continue;
    mapped.push_back(i);
    const Tensor& batch = batches.emplace_back(with_dim_first(inputs[i], *dim));
    if (batch.size(0) != batches[0].size(0)) {
      fail(ErrorCode::kShape, "input ", mapped[0], " has ", batches[0].size(0),
           " samples, but input ", i, " has ", batch.size(0),
           "; give std::nullopt in in_dims for an input that all samples share");
    }
    examples.push_back(example_of(batch));
  }
  if (mapped.empty()) fail(ErrorCode::kInvalidArgument, "no input is mapped");

  const auto on_sample = [&](const TensorVector& samples) {
    TensorVector all = inputs;
    for (std::size_t n = 0; n < mapped.size(); ++n) all[mapped[n]] = samples[n];
    return f(all);
  };
  const Equations equations = record_samples(on_sample, examples, batches[0].size(0) == 0);
  require_independent(equations, examples);
  return run_batched(equations, batches, batches[0].size(0));
}

std::vector<Tensor> vmap(const Function& f, std::initializer_list<Tensor> inputs,
                         const VmapOptions& options) {
  return vmap(f, TensorVector(inputs), options);
}

std::vector<Tensor> vmap(const Function& f, const MixedList& inputs, const VmapOptions& options) {
  const CallScope scope("vmap");
  VmapOptions stored = options;
  if (stored.in_dims.empty()) stored.in_dims.assign(inputs.size(), 0);
  for (std::size_t i = 0; i < std::min(inputs.size(), stored.in_dims.size()); ++i) {
    std::optional<int64_t>& dim = stored.in_dims[i];
    if (!dim || !inputs[i].is_sparse()) continue;
    const SparseTensor s = inputs[i].sparse();
    dim = wrap_dim(*dim, s.dim()) - s.sparse_dim() + 1;
    if (*dim > 0) continue;
    fail(
        ErrorCode::kShape, "input ", i, " is mapped over a sparse dim, along which the patterns ",
        "differ; give std::nullopt in in_dims to share it, or map its values and call with_values");
  }
  const auto on_stored = [&](const TensorVector& all) {
    return each_as<Tensor>(f.on_values(storing(inputs, all)));
  };
  return vmap(on_stored, stored_in(inputs), stored);
}

Tensor vmap(const Function& f, const Tensor& xs, const VmapOptions& options) {
  const CallScope scope("vmap");
  return only_output(vmap(f, {xs}, options));
}

}  // namespace twingrad
