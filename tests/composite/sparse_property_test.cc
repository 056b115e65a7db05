// Each sparse op against its dense counterpart on random shapes and patterns: the value on the
// pattern, and the first two derivatives.
#include <random>

#include "tests/support/support.h"

namespace twingrad {
namespace {

using std::int64_t;

// A sparse tensor, and the same numbers as a dense one that is made without any sparse op.
struct Twin {
  Tensor source;
  SparseTensor sparse;
  Tensor dense;
  Tensor stored;  // bool, of the dense shape.
};

class SparseKernelProperty : public testing::TestWithParam<int> {
 protected:
  SparseKernelProperty() : draws_(GetParam()) { manual_seed(GetParam()); }

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(draws_() % (high - low + 1));
  }

  Shape any_shape(int64_t rank) {
    Shape shape;
    while (std::ssize(shape) < rank) shape.push_back(between(1, 5));
    return shape;
  }

  // From entries in random order, with duplicates.
  Twin any_twin(const Shape& shape, int64_t sparse_dim, DType dtype = kFloat64) {
    int64_t places = 1;
    for (int64_t d = 0; d < sparse_dim; ++d) places *= shape[d];
    const int64_t count = between(0, 5) == 0 ? 0 : between(1, places);
    std::vector<Tensor> lines;
    Tensor offsets = zeros({count}, {.dtype = kInt64});
    for (int64_t d = 0; d < sparse_dim; ++d) {
      offsets = offsets * shape[d] + lines.emplace_back(randint(shape[d], {count}));
    }
    Shape rows{count};
    rows.append(shape.begin() + sparse_dim, shape.end());
    const Tensor source = uniform(rows, dtype, 0.05, 0.15).requires_grad_();
    SparseTensor sparse =
        sparse_coo(cast(stack(lines), between(0, 1) == 0 ? kInt32 : kInt64), source, shape);
    const bool can_be_csr = sparse.dense_dim() == 0 && (sparse_dim == 2 || sparse_dim == 3);
    if (can_be_csr && between(0, 1) == 0) sparse = to_sparse_csr(sparse);
    rows[0] = places;
    const Tensor dense =
        reshape(index_add(zeros(rows, {.dtype = dtype}), 0, offsets, source), shape);
    return {source, sparse, dense, dense != 0};
  }

  Twin any_twin(DType dtype = kFloat64) {
    const int64_t rank = between(1, 4);
    return any_twin(any_shape(rank), between(1, rank), dtype);
  }

  DType real_or_complex() { return between(0, 2) == 0 ? kComplex128 : kFloat64; }
  Tensor any_dense(const Shape& shape, DType dtype) {
    return uniform(shape, dtype).requires_grad_();
  }

  // A batch that broadcasts to `full`.
  Shape part_of(Shape full, std::initializer_list<int64_t> matrix) {
    for (int64_t drop = between(0, std::ssize(full)); drop > 0; --drop) full.erase(0);
    for (int64_t& size : full) size = between(0, 2) == 0 ? 1 : size;
    full.append(matrix.begin(), matrix.end());
    return full;
  }

  // `pattern` is where a sparse result must have its entries.
  static void expect_same(const Value& result, const Tensor& expected,
                          const std::vector<Tensor>& inputs, const Tensor& pattern = {}) {
    ASSERT_EQ(result.is_sparse(), pattern.defined());
    const Tensor actual = result.is_sparse() ? to_dense(result.sparse()) : result.dense();
    ASSERT_TRUE(is_close(actual, expected, 1e-12, 1e-13));
    if (result.is_sparse()) {
      const SparseTensor s = result;
      Tensor blocks = pattern;
      while (blocks.dim() > s.sparse_dim()) blocks = any(blocks, -1);
      ASSERT_TRUE(is_close(indices(s), transpose(nonzero(blocks), 0, 1)));
    }
    const Tensor weights = uniform(expected.shape(), expected.dtype());
    const auto two_orders = [&](const Tensor& y) {
      const GradOptions options{.create_graph = true, .allow_unused = true};
      std::vector<Tensor> all = grad(real(sum(sin(y) * weights)), inputs, options);
      Tensor loss = zeros({}, {.dtype = kFloat64});
      for (const Tensor& g : all) loss = loss + real(sum(sin(g)));
      for (const Tensor& h : grad(loss, inputs, options)) all.push_back(h);
      return all;
    };
    const std::vector<Tensor> wanted = two_orders(expected);
    for (const Backward path : kPaths) {
      const BackwardGuard guard(path);
      const std::vector<Tensor> got = two_orders(actual);
      for (std::size_t i = 0; i < got.size(); ++i) {
        EXPECT_TRUE(is_close(got[i], wanted[i], 1e-9, 1e-10)) << "derivative " << i;
      }
    }
  }

 private:
  std::mt19937_64 draws_;
};

TEST_P(SparseKernelProperty, Conversions) {
  const auto [x, s, dense, stored] = any_twin(real_or_complex());
  expect_same(s, dense, {x}, stored);
  expect_same(to_sparse_coo(dense, {s.sparse_dim()}), dense, {x}, stored);
  if (s.layout() != Layout::kCsr) return;
  expect_same(to_sparse_csr(dense), dense, {x}, stored);
  expect_same(sparse_csr(crow_indices(s), col_indices(s), values(s), s.shape()), dense, {x},
              stored);
}

TEST_P(SparseKernelProperty, UnaryOps) {
  const auto [x, s, dense, stored] = any_twin();
  const std::pair<SparseTensor (*)(const SparseTensor&), Function::Unary> functions[] = {
      {neg, neg},
      {abs, abs},
      {sign, sign},
      {square, square},
      {sqrt, sqrt},
      {expm1, expm1},
      {log1p, log1p},
      {sin, sin},
      {tan, tan},
      {asin, asin},
      {atan, atan},
      {sinh, sinh},
      {tanh, tanh},
      {asinh, asinh},
      {atanh, atanh},
      {erf, erf},
      {relu, relu},
      {relu6, relu6},
      {[](auto& a) { return leaky_relu(-a, {0.3}); },
       [](auto& a) { return leaky_relu(-a, {0.3}); }},
      {[](auto& a) { return pow(a, 1.5); }, [](auto& a) { return pow(a, 1.5); }}};
  for (const auto& [on_sparse, on_dense] : functions) {
    expect_same(on_sparse(s), where(stored, on_dense(where(stored, dense, 0.5)), 0), {x}, stored);
  }
}

TEST_P(SparseKernelProperty, Arithmetic) {
  const auto [x, a, da, in_a] = any_twin(real_or_complex());
  const auto [y, b, db, in_b] = any_twin(a.shape(), a.sparse_dim());
  expect_same(a + b, da + db, {x, y}, logical_or(in_a, in_b));
  expect_same(sub(a, b, {2.5}), da - 2.5 * db, {x, y}, logical_or(in_a, in_b));
  expect_same(a * b, da * db, {x, y}, logical_and(in_a, in_b));
  expect_same(a * a - a, da * da - da, {x}, in_a);
  expect_same(sparse_mask(a, b), where(in_b, da, 0), {x}, in_b);

  const Tensor w = any_dense(part_of(a.shape(), {}), kFloat64);
  expect_same(w * a, w * da, {x, w}, in_a);
  expect_same(a / (w + 2), da / (w + 2), {x, w}, in_a);
  expect_same(sparse_mask(w, a), where(in_a, w, 0), {w}, in_a);
  expect_same(db - a, db - da, {x, y});
}

TEST_P(SparseKernelProperty, SumAndTranspose) {
  const auto [x, s, dense, stored] = any_twin(real_or_complex());
  for (int chosen = 0; chosen < 1 << s.dim(); ++chosen) {
    Dims dims;
    for (int64_t d = 0; d < s.dim(); ++d) {
      if ((chosen >> d & 1) != 0) dims.push_back(d);
    }
    const ReduceOptions options{.keepdim = between(0, 1) == 0};
    expect_same(sum(s, dims, options), sum(dense, dims, options), {x});
  }
  for (int64_t i = 0; i < s.dim(); ++i) {
    const int64_t j = i < s.sparse_dim() ? between(0, s.sparse_dim() - 1) : s.dim() - 1;
    expect_same(transpose(s, i, j), transpose(dense, i, j), {x}, transpose(stored, i, j));
  }
}

TEST_P(SparseKernelProperty, Softmax) {
  const auto [x, s, dense, stored] = any_twin();
  const Tensor logits = where(stored, dense * 30, -1e300);
  for (int64_t d = -s.dim(); d < 0; ++d) {
    expect_same(softmax(s * 30, d), where(stored, softmax(logits, d), 0), {x}, stored);
    expect_same(log_softmax(s * 30, d), where(stored, log_softmax(logits, d), 0), {x}, stored);
  }
}

TEST_P(SparseKernelProperty, ACotangentWithAnotherPatternIsProjected) {
  const auto [x, s, dense, stored] = any_twin();
  const auto [v, g, dense_g, in_g] = any_twin(s.shape(), s.sparse_dim());
  const Tensor logits = where(stored, dense, -1e300);
  const auto slope = [&x = x](const Value& y, const Value& cotangent) {
    return grad(y, x, {.grad_outputs = cotangent, .create_graph = true});
  };
  for (int64_t d = 0; d < s.dim(); ++d) {
    const Tensor expected = slope(where(stored, softmax(logits, d), 0), dense_g);
    expect_same(slope(softmax(s, d), g), expected, {x, v});
    expect_same(slope(softmax(s, d), dense_g), expected, {x, v});
    expect_same(slope(log_softmax(s, d), g), slope(where(stored, log_softmax(logits, d), 0), g),
                {x, v});
  }
}

TEST_P(SparseKernelProperty, ProductsWithDenseMatrices) {
  const DType dtype = real_or_complex();
  const Shape batch = any_shape(between(0, 2));
  const int64_t m = between(1, 5);
  const int64_t k = between(1, 5);
  const int64_t n = between(1, 4);
  const Shape shape = part_of(batch, {m, k});
  const auto [x, s, dense, stored] = any_twin(shape, std::ssize(shape), dtype);
  for (const Shape& form : {part_of(batch, {k, n}), Shape{k}}) {
    const Tensor b = any_dense(form, dtype);
    expect_same(matmul(s, b), matmul(dense, b), {x, b});
  }
  for (const Shape& form : {part_of(batch, {n, m}), Shape{m}}) {
    const Tensor a = any_dense(form, dtype);
    expect_same(matmul(a, s), matmul(a, dense), {x, a});
  }
  Shape own = shape;
  own.resize(own.size() - 2);
  const Tensor a = any_dense(part_of(own, {m, n}), dtype);
  const Tensor b = any_dense(part_of(own, {n, k}), dtype);
  expect_same(masked_matmul(a, b, s), where(stored, matmul(a, b), 0), {a, b}, stored);
}

TEST_P(SparseKernelProperty, ProductOfTwoSparseMatrices) {
  const DType dtype = real_or_complex();
  const auto [x, a, da, in_a] = any_twin(any_shape(2), 2, dtype);
  const auto [y, b, db, in_b] = any_twin({a.size(1), between(1, 6)}, 2, dtype);
  expect_same(matmul(a, b), matmul(da, db), {x, y},
              matmul(cast(in_a, kInt64), cast(in_b, kInt64)) > 0);
}

TEST_P(SparseKernelProperty, Solve) {
  const Shape batch = any_shape(between(0, 2));
  const int64_t n = between(1, 6);
  const Shape shape = part_of(batch, {n, n});
  const auto [x, s, dense, stored] = any_twin(shape, std::ssize(shape));
  // Its large entries are off the diagonal, so that elimination must pivot.
  const Tensor shift = broadcast_to(2 * roll(eye(n, {.dtype = kFloat64}), 1, 0), shape);
  for (const Shape& form : {part_of(batch, {n, 7}), Shape{n}}) {
    const Tensor b = any_dense(form, kFloat64);
    expect_same(solve(s + to_sparse_coo(shift), b), solve(dense + shift, b), {x, b});
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, SparseKernelProperty, testing::Range(0, 24));

}  // namespace
}  // namespace twingrad
