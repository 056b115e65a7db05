// A sparse matrix against dense ones. Three primitives work on 2-D operands, and each one's rule is
// made of the others:
//
//   sparse_matmul    y[row] += value x[column], over the entries
//   masked_matmul    value = a[row] · b[column], for each entry
//   sparse_solve     the x for which sparse_matmul gives b
#include <memory>

#include "twingrad/autograd/primitives/entries.h"
#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/sparse.h"
#include "twingrad/core/sparse/matrix.h"
#include "twingrad/kernels/kept_factors.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

Tensor times(const MatrixPattern& matrix, const Tensor& values, const Tensor& x) {
  return call(op<"sparse_matmul">(), {values, x},
              {.payload = std::make_shared<MatrixPattern>(matrix)});
}

Tensor sampled(const MatrixPattern& matrix, const Tensor& a, const Tensor& b) {
  return call(op<"masked_matmul">(), {a, b}, {.payload = std::make_shared<MatrixPattern>(matrix)});
}

const MatrixPattern& matrix_in(const Attrs& attrs) { return attrs.payload.as<MatrixPattern>(); }

// The rows or the columns of the entries, on the device of the op.
Tensor placed(const MatrixPattern& m, const Array& own, Inputs in) {
  return make_tensor(m.entries().on(in[0].device(), own));
}

Specs check_times(Inputs in, const Attrs& attrs) {
  require_one_dtype(in);
  return one_output({matrix_in(attrs).row_count(), in[1].size(1)}, in[0].dtype());
}

Tensors times_composite(Inputs in, const Attrs& attrs) {
  const MatrixPattern& m = matrix_in(attrs);
  const Tensor terms = unsqueeze(in[0], 1) * index_select(in[1], 0, placed(m, m.columns(), in));
  return {index_select_adjoint(terms, 0, placed(m, m.rows(), in), m.row_count())};
}

void times_rule(RuleCall& r) {
  const MatrixPattern& m = matrix_in(r.attrs());
  if (r.wants(0)) r.give(0, sampled(m, r.grad(), conj(r.input(1))));
  if (r.wants(1)) r.give(1, times(m.transposed(), conj(r.input(0)), r.grad()));
}

Specs check_sampled(Inputs in, const Attrs& attrs) {
  require_one_dtype(in);
  return one_output({matrix_in(attrs).pattern.nnz()}, in[0].dtype());
}

Tensors sampled_composite(Inputs in, const Attrs& attrs) {
  const MatrixPattern& m = matrix_in(attrs);
  return {sum(index_select(in[0], 0, placed(m, m.rows(), in)) *
                  index_select(in[1], 0, placed(m, m.columns(), in)),
              1)};
}

void sampled_rule(RuleCall& r) {
  const MatrixPattern& m = matrix_in(r.attrs());
  if (r.wants(0)) r.give(0, times(m, r.grad(), conj(r.input(1))));
  if (r.wants(1)) r.give(1, times(m.transposed(), r.grad(), conj(r.input(0))));
}

Specs check_solve(Inputs in, const Attrs& /*attrs*/) {
  require_one_dtype(in);
  return one_output(in[1].shape(), in[0].dtype());
}

// `reverse` solves with the conjugate transpose. The system in the attributes brings its factors
// along.
void solve_rule(RuleCall& r) {
  Attrs turned = r.attrs();
  turned.reverse = !turned.reverse;
  const Tensor db = call(r.op(), {widened(r.input(0)), widened(r.grad())}, turned);
  const MatrixPattern& m = r.attrs().payload.as<SparseSystem>().matrix;
  if (r.wants(0)) {
    const Tensor x = widened(r.output());
    r.give(0, r.attrs().reverse ? -sampled(m, x, conj(db)) : -sampled(m, db, conj(x)));
  }
  r.give(1, db);
}

// Samples that share the sparse matrix are more columns of the dense one.
Tensors batch_as_columns(const BatchCall& b) {
  if (b.is_mapped[0]) return {};
  const Tensor& x = b.inputs[1];
  const Tensor y = call(b.op, {b.inputs[0], flatten(transpose(x, 0, 1), {1, 2})}, b.attrs);
  return {transpose(reshape(y, {y.size(0), b.size, x.size(2)}), 0, 1)};
}

void require_matrices(const SparseTensor& s) {
  if (s.dim() >= 2 && s.dense_dim() == 0) return;
  fail(ErrorCode::kShape, "expected a sparse matrix or a batch of them, with no dense dims; got ",
       "shape ", s.shape(), " with ", s.dense_dim(), " dense");
}

// Runs `f(matrix, rows)`, a primitive on 2-D operands, for batches of `s` or of its transposes and
// of `x`. Batch dims along which `s` varies become blocks of the matrix, and the others more
// columns of `x`, so neither operand is ever expanded.
template <class F>
Tensor over_batches(const SparseTensor& s, bool transpose, const Tensor& x, const F& f) {
  const Shape batch = common_batch(s.shape(), x.shape());
  const int64_t last = rank(batch);
  Shape padded = x.shape();
  while (rank(padded) < last + 2) padded.insert(0, 1);

  MatrixPattern matrix{s.pattern(), {}, {}};
  Dims order;
  Dims folded;
  for (int64_t d = 0, own = s.dim() - 2 - last; d < last; ++d, ++own) {
    const bool varies = own >= 0 && s.size(own) != 1;
    (varies ? order : folded).push_back(d);
    if (varies) matrix.row_dims.push_back(own);
    if (varies && padded[d] != 1) matrix.column_dims.push_back(own);
  }
  matrix.row_dims.push_back(s.dim() - (transpose ? 1 : 2));
  matrix.column_dims.push_back(s.dim() - (transpose ? 2 : 1));
  if (last == 0) return f(matrix, x);

  order.push_back(last);
  order.append(folded.begin(), folded.end());
  order.push_back(last + 1);
  const Tensor lined = permute(reshape(x, padded), order);
  const int64_t width = extent(lined.shape(), rank(matrix.row_dims), lined.dim());
  Shape result = batch;
  result.push_back(s.size(matrix.row_dims.back()));
  result.push_back(padded.back());
  const Tensor y = f(matrix, reshape(lined, {matrix.column_count(), width}));
  return permute(reshape(y, sizes_at(result, order)), inverse_of(order));
}

Tensor product(const SparseTensor& s, bool transpose, const Tensor& x) {
  return over_batches(s, transpose, x, [&](const MatrixPattern& matrix, const Tensor& rows) {
    return times(matrix, s.values(), rows);
  });
}

// Each block needs a right-hand side of its own.
Tensor solve_for_matrices(const SparseTensor& a, const Tensor& b) {
  Shape shape = common_batch(a.shape(), b.shape());
  shape.append(b.shape().end() - 2, b.shape().end());
  const auto solve_blocks = [&](const MatrixPattern& matrix, const Tensor& rows) {
    return call(op<"sparse_solve">(), {a.values(), rows},
                {.payload = std::make_shared<SparseSystem>(matrix)});
  };
  return contiguous(over_batches(a, false, broadcast_to(b, shape), solve_blocks));
}

// The matrices of `x` as one, with the dims of `s` that number its rows. The last of those is
// `dim`.
std::pair<Tensor, Dims> stacked(const Tensor& x, const SparseTensor& s, int64_t dim) {
  Dims dims;
  for (int64_t d = -x.dim(); d < -2; ++d) {
    if (x.size(d) != 1) dims.push_back(s.dim() + d);
  }
  dims.push_back(s.dim() + dim);
  return {reshape(x, {extent(x.shape(), 0, x.dim() - 1), x.size(-1)}), dims};
}

}  // namespace

Tensor matmul(const SparseTensor& a, const Tensor& b) {
  const CallScope scope("matmul");
  require_matrices(a);
  require_inner_sizes(a.shape(), b.shape());
  if (b.dim() == 1) return squeeze(matmul(a, unsqueeze(b, 1)), -1);
  return contiguous(product(a, false, b));
}

Tensor matmul(const Tensor& a, const SparseTensor& b) {
  const CallScope scope("matmul");
  require_matrices(b);
  require_inner_sizes(a.shape(), b.shape());
  if (a.dim() == 1) return squeeze(matmul(unsqueeze(a, 0), b), -2);
  common_batch(a.shape(), b.shape());  // So that an error shows the shapes as they were given.
  return contiguous(transposed(product(b, true, transposed(a))));
}

SparseTensor masked_matmul(const Tensor& a, const Tensor& b, const SparseTensor& s) {
  const CallScope scope("masked_matmul");
  require_matrices(s);
  require_inner_sizes(a.shape(), b.shape());
  if (a.dim() < 2 || b.dim() < 2 || a.size(-2) != s.size(-2) || b.size(-1) != s.size(-1) ||
      !broadcasts_to(common_batch(a.shape(), b.shape()), batch_shape(s.shape()))) {
    fail(ErrorCode::kShape, "the product of shapes ", a.shape(), " and ", b.shape(),
         " does not fit a mask of shape ", s.shape());
  }
  const auto [left, row_dims] = stacked(a, s, -2);
  const auto [right, column_dims] = stacked(transposed(b), s, -1);
  return holding(s, sampled({s.pattern(), row_dims, column_dims}, left, right));
}

Tensor solve(const SparseTensor& a, const Tensor& b) {
  const CallScope scope("solve");
  require_matrices(a);
  if (solves_for_vectors(a.shape(), b.shape())) {
    return squeeze(solve_for_matrices(a, unsqueeze(b, -1)), -1);
  }
  return solve_for_matrices(a, b);
}

Ops detail::sparse_matmul_ops() {
  const Invoke multiply = bind([](const SparseTensor& s, const Tensor& x) { return matmul(s, x); });
  const Invoke divide = bind([](const SparseTensor& a, const Tensor& b) { return solve(a, b); });
  return {
      building_block({.name = "sparse_matmul",
                      .function = {"s, x", multiply, multiply},
                      .traits = kBilinear,
                      .dtypes = kNumbers,
                      .primitive = {.check = check_times,
                                    .composite = times_composite,
                                    .saves = save_other_factor,
                                    .backward = times_rule,
                                    .batch = batch_as_columns}}),
      {.name = "masked_matmul",
       .function = {"a, b, s", bind<masked_matmul>(), bind<masked_matmul>()},
       .traits = kBilinear,
       .dtypes = kNumbers,
       .primitive = {.check = check_sampled,
                     .composite = sampled_composite,
                     .saves = save_other_factor,
                     .backward = sampled_rule}},
      building_block({.name = "sparse_solve",
                      .function = {"a, b", divide, divide},
                      .traits = kRefusing | kOnHost | kPartlyBatched,
                      .dtypes = kInexact,
                      .primitive = {.check = check_solve,
                                    .saves = save_for_linear_system,
                                    .backward = solve_rule,
                                    .batch = batch_as_columns}}),
  };
}

}  // namespace twingrad
