#include "twingrad/verify/samples/sample.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_split.h"
#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {

// One value from the middle of each of n equal cells, in random order.
std::vector<double> Maker::spread(const Shape& shape, double low, double high) {
  std::vector<double> numbers(checked_numel(shape));
  const double cell = (high - low) / static_cast<double>(numbers.size());
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = low + cell * (static_cast<double>(i) + 0.25 + draws_.unit() / 2);
    std::swap(numbers[i],
              numbers[static_cast<std::size_t>(draws_.unit() * static_cast<double>(i + 1))]);
  }
  return numbers;
}

Tensor Maker::values(const Shape& shape, const std::vector<double>& values) const {
  return tensor(values, shape, {.dtype = dtype_});
}

Tensor Maker::within(const Shape& shape, double low, double high) {
  const Tensor real = tensor(spread(shape, low, high), shape);
  return cast(is_complex() ? complex(real, tensor(spread(shape, low, high), shape)) : real, dtype_);
}

Tensor Maker::any(const Shape& shape) {
  const Tensor size = positive(shape);
  return where(flags(shape), size, size * -1);
}

Tensor Maker::with_zeros(const Shape& shape, const std::vector<std::size_t>& positions) {
  std::vector<bool> is_zero(checked_numel(shape));
  for (const std::size_t position : positions) is_zero.at(position) = true;
  return where(tensor(is_zero, shape), 0, any(shape));
}

Tensor Maker::strided(const Shape& shape) {
  Shape reversed = shape;
  std::reverse(reversed.begin(), reversed.end());
  Dims order = shape;
  std::iota(std::reverse_iterator(order.end()), std::reverse_iterator(order.begin()), 0);
  return permute(any(reversed), order);
}

Tensor Maker::indices(const Shape& shape, std::int64_t limit) {
  std::vector<double> numbers(checked_numel(shape));
  for (double& number : numbers) number = draws_.unit() * static_cast<double>(limit);
  return tensor(numbers, shape, {.dtype = kInt64});
}

Tensor Maker::flags(const Shape& shape) { return tensor(spread(shape, 0, 1), shape) < 0.5; }

void add(SampleTable& table, const char* ops, SampleMaker samples) {
  for (const auto name : absl::StrSplit(ops, ' ')) table.emplace(std::string(name), samples);
}

const SampleTable& sample_table() {
  static const SampleTable table = [] {
    SampleTable all;
    add_elementwise_samples(all);
    add_grid_samples(all);
    add_index_samples(all);
    add_layer_samples(all);
    add_linalg_samples(all);
    add_reduction_samples(all);
    add_scatter_samples(all);
    add_shape_samples(all);
    add_sparse_samples(all);
    return all;
  }();
  return table;
}

Samples samples_for(const Op& op, DType dtype, std::uint64_t seed) {
  const auto [first, last] = sample_table().equal_range(op.name);
  if (first == last && !op.primitive.domain) fail(ErrorCode::kInternal, op.name, " has no samples");
  Maker maker(dtype, seed);
  Samples samples = first == last ? generated_samples(op, maker) : Samples();
  for (auto entry = first; entry != last; ++entry) {
    for (List& sample : entry->second(maker)) samples.push_back(std::move(sample));
  }
  if (op.has(kKeepsZero)) samples.push_back(sparse_sample_from(samples));
  return samples;
}

}  // namespace twingrad::detail
