#include "twingrad/train/layers.h"

#include <cmath>

#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/matmul.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/primitives/unary.h"
#include "twingrad/composite/layers.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/sparse.h"
#include "twingrad/core/dtype_traits.h"
#include "twingrad/train/init.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

Tensor parameter(const Shape& shape, double value = 0) {
  return full(shape, value, {.requires_grad = true});
}

Tensor biased(const Tensor& x, const Tensor& bias) { return bias.defined() ? x + bias : x; }

}  // namespace

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options) {
  const CallScope scope("Linear");
  const double bound = in_features > 0 ? 1 / std::sqrt(in_features) : 0;
  weight = uniform_(parameter({out_features, in_features}), -bound, bound);
  if (options.bias) bias = uniform_(parameter({out_features}), -bound, bound);
}

Tensor Linear::operator()(const Tensor& x) const { return linear(x, weight, bias); }

Tensor Linear::operator()(const SparseTensor& x) const {
  const CallScope scope("linear");
  return biased(matmul(x, transpose(weight, 0, 1)), bias);
}

void Linear::list(Members& members) {
  members("weight", weight);
  members("bias", bias);
}

Embedding::Embedding(int64_t count, int64_t width, const EmbeddingOptions& options)
    : options(options) {
  const CallScope scope("Embedding");
  weight = normal_(parameter({count, width}));
  if (options.padding_idx) zeros_(select(weight.detach(), 0, *options.padding_idx));
}

Tensor Embedding::operator()(const Tensor& indices) const {
  return embedding(indices, weight, options);
}

void Embedding::list(Members& members) { members("weight", weight); }

Dropout::Dropout(double probability) : p(probability) {
  const CallScope scope("Dropout");
  if (!(p >= 0 && p <= 1)) fail(ErrorCode::kInvalidArgument, "p must lie in [0, 1], got ", p);
}

Tensor Dropout::operator()(const Tensor& x) const { return dropout(x, {p, is_training()}); }

SparseTensor Dropout::operator()(const SparseTensor& x) const {
  return with_values(x, (*this)(x.values()));
}

SparseTensor normalized_adjacency(const SparseTensor& adjacency) {
  const CallScope scope("normalized_adjacency");
  if (adjacency.dim() != 2 || adjacency.dense_dim() != 0 ||
      adjacency.size(0) != adjacency.size(1)) {
    fail(ErrorCode::kShape, "expected a square sparse matrix, got shape ", adjacency.shape());
  }
  const Tensor nodes = arange(adjacency.size(0), {.device = adjacency.device()});
  const DType dtype = is_differentiable(adjacency.dtype()) ? adjacency.dtype() : kFloat32;
  const SparseTensor looped =
      adjacency + sparse_coo(stack({nodes, nodes}), ones_like(nodes, {dtype}), adjacency.shape());
  const Tensor scales = rsqrt(sum(looped, 1));
  return looped * unsqueeze(scales, 1) * scales;
}

GraphConv::GraphConv(int64_t in_features, int64_t out_features, const LinearOptions& options)
    : lin(in_features, out_features, {.bias = false}) {
  xavier_uniform_(lin.weight);
  if (options.bias) bias = parameter({out_features});
}

Tensor GraphConv::operator()(const Value& x, const SparseTensor& adjacency) const {
  const CallScope scope("GraphConv");
  return biased(matmul(adjacency, x.is_sparse() ? lin(x.sparse()) : lin(x.dense())), bias);
}

void GraphConv::list(Members& members) {
  members("lin", lin);
  members("bias", bias);
}

}  // namespace twingrad
