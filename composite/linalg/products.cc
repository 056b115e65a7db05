#include "twingrad/composite/linalg/products.h"

#include <algorithm>

#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/sparse.h"
#include "twingrad/composite/statistics.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

void require_vectors(const Tensor& a, const Tensor& b) {
  if (a.dim() == 1 && b.dim() == 1) return;
  fail(ErrorCode::kShape, "expected two vectors, got shapes ", a.shape(), " and ", b.shape());
}

Argument invoke_tensordot(const Arguments& arguments) {
  const auto a = arguments.get<Tensor>(0);
  const auto b = arguments.get<Tensor>(1);
  const auto* const pair = arguments[2].get<Argument::List>();
  if (pair == nullptr) return tensordot(a, b, arguments.get<int64_t>(2));
  if (pair->size() != 2)
    fail(ErrorCode::kInvalidArgument, "dims must be a count, or two lists of dims");
  const auto dims = [&](const Argument& list) { return arguments.with(2, list).get<Shape>(2); };
  return tensordot(a, b, dims(pair->front()), dims(pair->back()));
}

}  // namespace

Tensor dot(const Tensor& a, const Tensor& b) {
  const CallScope scope("dot");
  require_vectors(a, b);
  return matmul(a, b);
}

Tensor outer(const Tensor& a, const Tensor& b) {
  const CallScope scope("outer");
  require_vectors(a, b);
  return unsqueeze(a, 1) * b;
}

Tensor cross(const Tensor& a, const Tensor& b, int64_t dim) {
  const CallScope scope("cross");
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  const int64_t back = wrap_dim(dim, rank(shape)) - rank(shape);
  if (shape.empty() || std::min(a.dim(), b.dim()) < -back || a.size(back) != 3 ||
      b.size(back) != 3) {
    fail(ErrorCode::kShape, "dim ", dim, " must have size 3, got shapes ", a.shape(), " and ",
         b.shape());
  }
  const Tensor x = widened(a);
  const Tensor y = widened(b);
  return cast(roll(x * roll(y, -1, back) - roll(x, -1, back) * y, -1, back), result_type({a, b}));
}

Tensor kron(const Tensor& a, const Tensor& b) {
  const CallScope scope("kron");
  Shape of_a;
  Shape of_b;
  Shape shape;
  for (int64_t back = std::max(a.dim(), b.dim()); back > 0; --back) {
    const auto size = [back](const Tensor& x) { return back > x.dim() ? 1 : x.size(-back); };
    of_a = joined(of_a, {size(a), 1});
    of_b = joined(of_b, {1, size(b)});
    shape.push_back(checked_numel({size(a), size(b)}));
  }
  return reshape(reshape(a, of_a) * reshape(b, of_b), shape);
}

Tensor trace(const Tensor& a) {
  const CallScope scope("trace");
  if (a.dim() != 2)
    fail(ErrorCode::kShape, "expected a matrix, got shape ", a.shape(),
         "; sum the diagonal of a batch");
  return sum(diagonal(a));
}

Tensor tensordot(const Tensor& a, const Tensor& b, int64_t count) {
  const CallScope scope("tensordot");
  if (count < 0 || count > std::min(a.dim(), b.dim())) {
    fail(ErrorCode::kShape, "shapes ", a.shape(), " and ", b.shape(), " do not have ", count,
         " dims to sum over");
  }
  Dims last = first_dims(count);
  for (int64_t& dim : last) dim -= count;
  return tensordot(a, b, last, first_dims(count));
}

Tensor tensordot(const Tensor& a, const Tensor& b, const Dims& a_dims, const Dims& b_dims) {
  const CallScope scope("tensordot");
  const auto mismatch = [&] {
    fail(ErrorCode::kShape, "dims ", a_dims, " of shape ", a.shape(), " do not match dims ", b_dims,
         " of shape ", b.shape());
  };
  if (a_dims.size() != b_dims.size()) mismatch();
  // As in PyTorch, a size of 1 broadcasts.
  Shape of_a = a.shape();
  Shape of_b = b.shape();
  for (std::size_t i = 0; i < a_dims.size(); ++i) {
    const int64_t left = a.size(a_dims[i]);
    const int64_t right = b.size(b_dims[i]);
    if (left != right && left != 1 && right != 1) mismatch();
    of_a[wrap_dim(a_dims[i], a.dim())] = of_b[wrap_dim(b_dims[i], b.dim())] =
        left == 1 ? right : left;
  }
  Shape shape;
  const auto rows_of = [&](const Tensor& x, const Dims& summed) {
    const Tensor moved = movedim(x, summed, first_dims(rank(summed)));
    shape.append(moved.shape().begin() + rank(summed), moved.shape().end());
    return reshape(moved, {extent(moved.shape(), 0, rank(summed)),
                           extent(moved.shape(), rank(summed), x.dim())});
  };
  const Tensor left = rows_of(broadcast_to(a, of_a), a_dims);
  const Tensor right = rows_of(broadcast_to(b, of_b), b_dims);
  return reshape(matmul(transposed(left), right), shape);
}

Tensor addmm(const Tensor& x, const Value& a, const Value& b, const AddmmOptions& options) {
  const CallScope scope("addmm");
  if (rank(a.shape()) != 2 || rank(b.shape()) != 2) {
    fail(ErrorCode::kShape, "expected two matrices, got shapes ", a.shape(), " and ", b.shape());
  }
  require_one_dtype({x, a.stored(), b.stored()});
  const Value left = a.storing(widened(a.stored()));
  const Value right = b.storing(widened(b.stored()));
  const Tensor product = a.is_sparse()   ? matmul(left.sparse(), right.dense())
                         : b.is_sparse() ? matmul(left.dense(), right.sparse())
                                         : matmul(left.dense(), right.dense());
  if (!broadcasts_to(x.shape(), product.shape())) {
    fail(ErrorCode::kShape, "shape ", x.shape(), " does not broadcast to the product's ",
         product.shape());
  }
  const Tensor start = options.beta.complex() == 0.0 ? where(ones_like(x, {kBool}), 0, x)
                                                     : widened(x) * options.beta;
  const Tensor total = add(start, product, {options.alpha});
  return is_half(x.dtype()) && is_floating(total.dtype()) ? cast(total, x.dtype()) : total;
}

Tensor cdist(const Tensor& a, const Tensor& b, const CdistOptions& options) {
  const CallScope scope("cdist");
  require_dtype(a.dtype(), kFloats);
  require_one_dtype({a, b});
  if (a.dim() < 2 || b.dim() < 2 || a.size(-1) != b.size(-1)) {
    fail(ErrorCode::kShape, "expected [..., n, width] and [..., m, width], got ", a.shape(),
         " and ", b.shape());
  }
  common_batch(a.shape(), b.shape());
  if (!(options.p >= 0)) fail(ErrorCode::kInvalidArgument, "p must be 0 or more, got ", options.p);
  return cast(norm(unsqueeze(widened(a), -2) - unsqueeze(widened(b), -3), options.p, -1),
              a.dtype());
}

Ops detail::tensor_product_ops() {
  const Invoke fused = bind(
      [](const Tensor& x, const Value& a, const Value& b, const Scalar& beta, const Scalar& alpha) {
        return addmm(x, a, b, {beta, alpha});
      });
  return {
      {.name = "dot", .function = {"a, b", bind<dot>()}, .dtypes = kNumbers},
      {.name = "outer", .function = {"a, b", bind<outer>()}, .dtypes = kNumbers},
      {.name = "cross", .function = {"a, b, dim=-1", bind<cross>()}, .dtypes = kNumbers},
      {.name = "kron", .function = {"a, b", bind<kron>()}, .dtypes = kNumbers},
      {.name = "trace", .function = {"a", bind<trace>()}, .dtypes = kNumbers},
      {.name = "tensordot", .function = {"a, b, dims=2", invoke_tensordot}, .dtypes = kNumbers},
      {.name = "addmm", .function = {"x, a, b, beta=1, alpha=1", fused, fused}, .dtypes = kNumbers},
      {.name = "cdist",
       .function = {"a, b, p=2, compute_mode=None",
                    bind([](const Tensor& a, const Tensor& b, double p,
                            const std::optional<std::string>& /*compute_mode*/) {
                      return cdist(a, b, {p});
                    })},
       .dtypes = kFloats},
  };
}

}  // namespace twingrad
