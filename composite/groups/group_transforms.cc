// The batching rules and the reach of the ops on groups. Samples that share their groups join the
// values' own batch dim. Those that have groups of their own are laid end to end, as the lines of
// an index are.
#include "twingrad/composite/groups/group_rows.h"
#include "twingrad/composite/shape.h"

namespace twingrad::detail {
namespace {

using std::int64_t;

// Converts between numbers that count each sample's `count` rows or groups from 0, and numbers that
// run through all the samples. The number after the last stands for none.
class Renumbering {
 public:
  Renumbering(int64_t samples, int64_t count) : samples_(samples), count_(count) {}

  /// For [samples, ...].
  Tensor joined(const Tensor& own) const { return own + starts(own); }
  Tensor parted(const Tensor& joint) const { return joint - starts(joint); }
  Tensor joined_or_none(const Tensor& own) const {
    return where(own == count_, samples_ * count_, joined(own));
  }
  Tensor parted_or_none(const Tensor& joint) const {
    return where(joint == samples_ * count_, count_, parted(joint));
  }

 private:
  Tensor starts(const Tensor& like) const {
    Shape shape{samples_};
    while (rank(shape) < like.dim()) shape.push_back(1);
    return reshape(positions(samples_, like) * count_, shape);
  }

  int64_t samples_;
  int64_t count_;
};

// From [..., samples * n, ...] at `dim` to [samples, ..., n, ...].
Tensor samples_from(const Tensor& x, int64_t dim, int64_t samples) {
  Shape shape = x.shape();
  shape[dim] /= samples;
  shape.insert(dim, samples);
  return dim == 0 ? reshape(x, shape) : transpose(reshape(x, shape), 0, dim);
}

Tensors with_own_groups(const BatchCall& b, std::size_t values) {
  const Groups own{b.lifted(values), b.lifted(values + 1), b.lifted(values + 2)};
  const Renumbering rows(b.size, own.keys.size(1));
  const Renumbering groups(b.size, own.bounds.size(1));
  const auto end_to_end = [](const Tensor& x) { return contiguous(flatten(x, {0, 1})); };
  const Groups all{end_to_end(groups.joined_or_none(own.keys)), end_to_end(rows.joined(own.bounds)),
                   own.order.defined() ? end_to_end(rows.joined(own.order)) : Tensor()};
  Tensors inputs;
  for (std::size_t i = 0; i < values; ++i)
    inputs.push_back(flatten(transpose(b.lifted(i), 0, 1), {1, 2}));
  Tensors outputs = all.apply(b.op, borrow_all(inputs));
  for (Tensor& y : outputs) y = samples_from(y, 1, b.size);
  // A second output gives the row that each group chose.
  if (outputs.size() > 1) outputs[1] = rows.parted_or_none(outputs[1]);
  return outputs;
}

}  // namespace

Tensors batch_on_groups(const BatchCall& b) {
  const std::size_t values = b.inputs.size() - 3;
  if (!b.maps_only_first(values)) return with_own_groups(b, values);
  Tensors inputs = b.inputs;
  for (std::size_t i = 0; i < values; ++i) inputs[i] = flatten(b.lifted(i), {0, 1});
  Tensors outputs = call_all(b.op, borrow_all(inputs), b.attrs);
  for (Tensor& y : outputs) y = samples_from(y, 0, b.size);
  return outputs;
}

// The kernel checks each line before it adds that line's offset.
Tensors batch_grouping(const BatchCall& b) {
  Attrs attrs = b.attrs;
  for (int64_t& length : attrs.shape) length *= b.size;
  Tensors parts = call_all(b.op, {b.inputs[0]}, attrs);
  for (Tensor& part : parts) part = samples_from(part, 0, b.size);
  const Renumbering rows(b.size, parts[0].size(1));
  parts[0] = Renumbering(b.size, parts[1].size(1)).parted_or_none(parts[0]);
  for (std::size_t k = 1; k < parts.size(); ++k) parts[k] = rows.parted(parts[k]);
  return parts;
}

Blocks reach_in_groups(const ReachCall& r, std::initializer_list<Per> values, Per result) {
  const Tensor& keys = r.indices[values.size()];
  if (!keys.defined()) return reach_along(r, 1);
  const Shape& shape = r.input_shape();
  const Tensor of_groups = numbered({shape[0], r.shapes[values.size() + 1][0], shape[2]});
  const Tensor of_rows = index_select(pad(of_groups, {0, 0, 0, 1}), 1, keys);
  const auto blocks_for = [&](Per per) { return per == Per::kRow ? of_rows : of_groups; };
  return {blocks_for(values.begin()[r.input]), blocks_for(result)};
}

}  // namespace twingrad::detail
