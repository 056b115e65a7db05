// The usual modules, with PyTorch's names, shapes and initial values. They start in float32.
#pragma once

#include <cstdint>

#include "twingrad/autograd/sparse_tensor.h"
#include "twingrad/composite/index.h"
#include "twingrad/train/module.h"

namespace twingrad {

struct LinearOptions {
  bool bias = true;
};

struct Linear : Module {
  Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options = {});

  Tensor operator()(const Tensor& x) const;
  Tensor operator()(const SparseTensor& x) const;
  void list(Members& members) override;

  Tensor weight;  ///< [out, in]
  Tensor bias;    ///< [out], or undefined.
};

struct Embedding : Module {
  /// The row at `padding_idx` starts as zeros, and gets no gradient.
  Embedding(std::int64_t count, std::int64_t width, const EmbeddingOptions& options = {});

  Tensor operator()(const Tensor& indices) const;
  void list(Members& members) override;

  Tensor weight;  ///< [count, width]
  EmbeddingOptions options;
};

/// It does nothing in eval mode.
struct Dropout : Module {
  explicit Dropout(double probability = 0.5);

  Tensor operator()(const Tensor& x) const;
  /// On the stored values.
  SparseTensor operator()(const SparseTensor& x) const;
  void list(Members& /*members*/) override {}

  double p;
};

/// D^-1/2 (A + I) D^-1/2, where D holds the row sums of A + I. Entry [i, j] of A weighs the edge
/// from node j to node i. Integer weights give float32.
SparseTensor normalized_adjacency(const SparseTensor& adjacency);

/// Kipf and Welling's (2017) graph convolution, Â x Wᵀ + bias, with the parameter names of PyTorch
/// Geometric's GCNConv. The weight starts from `xavier_uniform_`, and the bias at 0.
struct GraphConv : Module {
  GraphConv(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options = {});

  /// `x` is dense or sparse, of [nodes, in]. `adjacency` is used as it is, so normalize it first.
  Tensor operator()(const Value& x, const SparseTensor& adjacency) const;
  void list(Members& members) override;

  Linear lin;
  Tensor bias;
};

}  // namespace twingrad
