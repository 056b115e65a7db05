// Sample arguments for each op of the table. `check_op` runs the verifier on them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "twingrad/autograd/op/arguments.h"
#include "twingrad/verify/draws.h"

namespace twingrad::detail {

/// Makes the tensors of a sample in the dtype under test. Values are seeded, and keep clear of 0
/// and of each other, where ops have their kinks.
class Maker {
 public:
  Maker(DType dtype, std::uint64_t seed) : dtype_(dtype), draws_(seed) {}

  DType dtype() const { return dtype_; }
  bool is_complex() const { return twingrad::is_complex(dtype_); }

  /// Of either sign, 0.3 to 1.7 in size.
  Tensor any(const Shape& shape);
  Tensor within(const Shape& shape, double low, double high);
  Tensor positive(const Shape& shape) { return within(shape, 0.3, 1.7); }
  /// As `any`, with zeros at these row-major positions.
  Tensor with_zeros(const Shape& shape, const std::vector<std::size_t>& positions);
  /// As `any`, with its dims laid out in reverse.
  Tensor strided(const Shape& shape);
  Tensor values(const Shape& shape, const std::vector<double>& values) const;
  /// int64 in [0, limit).
  Tensor indices(const Shape& shape, std::int64_t limit);
  Tensor flags(const Shape& shape);

 private:
  std::vector<double> spread(const Shape& shape, double low, double high);

  DType dtype_;
  Draws draws_;
};

using List = Argument::List;
/// Each is the positional arguments of one call.
using Samples = std::vector<List>;
using SampleMaker = Samples (*)(Maker&);
/// An op that takes sparse tensors too has a second entry.
using SampleTable = std::multimap<std::string, SampleMaker, std::less<>>;

/// Gives each of the ops, whose names are separated by spaces, the same samples.
void add(SampleTable& table, const char* ops, SampleMaker samples);

void add_elementwise_samples(SampleTable& table);
void add_grid_samples(SampleTable& table);
void add_index_samples(SampleTable& table);
void add_layer_samples(SampleTable& table);
void add_linalg_samples(SampleTable& table);
void add_reduction_samples(SampleTable& table);
void add_scatter_samples(SampleTable& table);
void add_shape_samples(SampleTable& table);
void add_sparse_samples(SampleTable& table);

/// For an op that has a `domain`, and no entry in the table.
Samples generated_samples(const Op& op, Maker& m);
/// For an op with the trait `kKeepsZero`: its largest sample, with a sparse first argument.
List sparse_sample_from(const Samples& dense);

const SampleTable& sample_table();
/// Throws if the op has none.
Samples samples_for(const Op& op, DType dtype, std::uint64_t seed);

}  // namespace twingrad::detail
