// Ops that are defined from `index_select` and its adjoint.
#pragma once

#include <cstdint>
#include <optional>

#include "twingrad/autograd/tensor.h"

namespace twingrad {

struct EmbeddingOptions {
  /// A row that gets no gradient.
  std::optional<std::int64_t> padding_idx{};
};

struct BincountOptions {
  /// What each value adds, in place of 1. It gets a gradient.
  Tensor weights{};
  std::int64_t minlength = 0;
};

/// `x` with each slice of `source` along `dim` added at the position that a 1-D `index` names.
Tensor index_add(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source,
                 const AddOptions& options = {});

/// The rows of a 2-D `weight`, for indices of any shape.
Tensor embedding(const Tensor& indices, const Tensor& weight, const EmbeddingOptions& options = {});

/// Repeats each slice along `dim`, or each element of the flattened tensor. `repeats` is one count
/// for all, or a count for each.
Tensor repeat_interleave(const Tensor& x, const Operand& repeats,
                         std::optional<std::int64_t> dim = {});

/// How often each of 0, 1, 2, ... occurs in a 1-D tensor.
Tensor bincount(const Tensor& x, const BincountOptions& options = {});

/// A row of coordinates for each element that is not zero, in row-major order.
Tensor nonzero(const Tensor& x);

}  // namespace twingrad
