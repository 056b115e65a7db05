// Attention, forward and backward, on the scores of one block of queries at a time. The inputs are
// (query, key, value, mask, scale) with one batch shape, and `attrs.exclusive` makes it causal.
#include <algorithm>
#include <cmath>

#include "twingrad/core/runtime/parallel.h"
#include "twingrad/core/runtime/scratch.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/elementwise/copy.h"
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/cpu/linalg/gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "twingrad/kernels/cpu/normalize/attention_simd.cc"
#include <hwy/foreach_target.h>

#include "twingrad/kernels/cpu/simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

using std::int64_t;

inline constexpr int64_t kQueriesPerBlock = 96;

// Turns the first `length` scores of a row into their softmax, or zeros if all are masked out.
template <class T>
HWY_NOINLINE void to_shares(T* row, int64_t length, const T* mask, double scale) {
  const Pack<T> nothing = -INFINITY;
  Pack<T> peaks = nothing;
  for (Chunk<T> c(length); c; ++c) {
    Pack<T> z = c.load(row) * scale;
    if (mask != nullptr) z = where(c.load(mask) == nothing, nothing, z + c.load(mask));
    c.store(z, row);
    z = where(c.inside(1) > 0, z, nothing);
    peaks = where(z > peaks, z, peaks);
  }
  const T peak = peaks.max_of_lanes();
  const T shift = peak == -INFINITY ? 0 : peak;
  Total<T> total;
  for (Chunk<T> c(length); c; ++c) {
    const Pack<T> term = exp(c.load(row, shift) - shift);
    total.add(c.inside(term));
    c.store(term, row);
  }
  const Pack<T> factor = total.value() == 0 ? 0 : 1 / total.value();
  for (Chunk<T> c(length); c; ++c) c.store(c.load(row) * factor, row);
}

// Turns the gradient for a row's shares into that for its scores.
template <class T>
HWY_NOINLINE void through_softmax(T* g, const T* shares, int64_t length, T* for_mask,
                                  double scale) {
  Total<T> total;
  for (Chunk<T> c(length); c; ++c) total.add(chain_both(c.load(g), c.load(shares)));
  const Pack<T> mean = total.value();
  for (Chunk<T> c(length); c; ++c) {
    const Pack<T> slope = chain_both(c.load(g) - mean, c.load(shares));
    if (for_mask != nullptr) c.store(slope, for_mask);
    c.store(slope * scale, g);
  }
}

// c += a b, or c = a b.
template <class T>
void add_product(int64_t m, int64_t n, int64_t k, Matrix<T> a, Matrix<T> b, T* c, bool adds) {
  if (n == 0) return;
  if (k == 0) return void(std::fill_n(c, m * n, T(0)));
  tiled_product(Product<T>{m, n, k, a, b, c, {adds ? c : nullptr, n, 1}});
}

struct AttentionSizes {
  AttentionSizes(Arrays in, const Attrs& attrs)
      : inputs(in),
        heads(extent(in[0].shape(), 0, in[0].rank() - 2)),
        queries(in[0].shape()[in[0].rank() - 2]),
        keys(in[1].shape()[in[1].rank() - 2]),
        key_width(in[1].shape().back()),
        value_width(in[2].shape().back()),
        blocks(ceil_div(queries, kQueriesPerBlock)),
        most_scores(std::min(queries, kQueriesPerBlock) * keys),
        work(most_scores * (4 + (key_width + value_width) / 8)),
        scale(number_in(in[4]).real()),
        is_causal(attrs.exclusive) {}

  Arrays inputs;
  int64_t heads;
  int64_t queries;
  int64_t keys;
  int64_t key_width;
  int64_t value_width;
  int64_t blocks;
  int64_t most_scores;
  int64_t work;
  double scale;
  bool is_causal;
};

// One block of one head, with its `rows` by `columns` shares.
template <class T>
struct QueryBlock {
  QueryBlock(const AttentionSizes& s, int64_t head, int64_t block, T* shares)
      : first(block * kQueriesPerBlock),
        rows(std::min(kQueriesPerBlock, s.queries - first)),
        columns(s.is_causal ? std::min(s.keys, first + rows) : s.keys),
        query(operand_at<T>(s.inputs[0], s.inputs[0].shape(), head).from(first, 0)),
        key(operand_at<T>(s.inputs[1], s.inputs[0].shape(), head)),
        value(operand_at<T>(s.inputs[2], s.inputs[0].shape(), head)) {
    add_product(rows, columns, s.key_width, query, key.transposed(), shares, false);
    const Matrix<T> mask =
        s.inputs[3].defined() ? operand_at<T>(s.inputs[3], s.inputs[0].shape(), head) : Matrix<T>();
    const bool copies_mask = mask.data != nullptr && mask.column_stride != 1;
    const Scratch<T> copy(copies_mask ? columns : 0);
    for (int64_t i = first; i < first + rows; ++i, shares += columns) {
      const int64_t length = s.is_causal ? std::min(columns, i + 1) : columns;
      for (int64_t j = 0; copies_mask && j < length; ++j) copy.data()[j] = *mask.at(i, j);
      to_shares(shares, length, copies_mask ? copy.data() : mask.at(i, 0), s.scale);
      std::fill(shares + length, shares + columns, T(0));
    }
  }

  int64_t first;
  int64_t rows;
  int64_t columns;
  Matrix<T> query;
  Matrix<T> key;
  Matrix<T> value;
};

template <class T>
struct Attend {
  void operator()(int64_t begin, int64_t end) const {
    const Scratch<T> shares(s.most_scores);
    for (int64_t task = begin; task < end; ++task) {
      const int64_t head = task / s.blocks;
      const QueryBlock<T> b(s, head, task % s.blocks, shares.data());
      add_product(b.rows, s.value_width, b.columns, {shares.data(), b.columns, 1}, b.value,
                  y + (head * s.queries + b.first) * s.value_width, false);
    }
  }

  const AttentionSizes& s;
  T* y;
};

// To the gradients for (query, key, value, mask). The blocks of a head add to them in order.
template <class T>
struct AttendBackward {
  T* output(int k, int64_t row, int64_t width) const {
    return out[k].defined() ? out[k].template data<T>() + row * width : nullptr;
  }

  void operator()(int64_t begin, int64_t end) const {
    const Scratch<T> shares(s.most_scores);
    const Scratch<T> slopes(s.most_scores);
    for (int64_t task = begin * s.blocks; task < end * s.blocks; ++task) {
      const int64_t head = task / s.blocks;
      const QueryBlock<T> b(s, head, task % s.blocks, shares.data());
      const int64_t row = head * s.queries + b.first;
      const Matrix<T> g = operand_at<T>(s.inputs[5], s.inputs[0].shape(), head).from(b.first, 0);
      if (T* const dv = output(2, head * s.keys, s.value_width))
        add_product(b.columns, s.value_width, b.rows, {shares.data(), 1, b.columns}, g, dv, true);
      add_product(b.rows, b.columns, s.value_width, g, b.value.transposed(), slopes.data(), false);
      for (int64_t i = 0; i < b.rows; ++i) {
        through_softmax(slopes.data() + i * b.columns, shares.data() + i * b.columns, b.columns,
                        output(3, row + i, s.keys), s.scale);
      }
      const Matrix<T> ds{slopes.data(), b.columns, 1};
      if (T* const dq = output(0, row, s.key_width))
        add_product(b.rows, s.key_width, b.columns, ds, b.key, dq, false);
      if (T* const dk = output(1, head * s.keys, s.key_width))
        add_product(b.columns, s.key_width, b.rows, ds.transposed(), b.query, dk, true);
    }
  }

  const AttentionSizes& s;
  Arrays out;
};

void attention_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  const AttentionSizes s(in, attrs);
  if (s.keys == 0) return clear(out[0]);
  visit_dtype<kComputeFloats>(in[0].dtype(), [&]<class T>() {
    parallel_for(s.heads * s.blocks, s.work, Attend<T>{s, out[0].data<T>()});
  });
}

// The cotangent is the last input.
void attention_grad_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  const AttentionSizes s(in, attrs);
  for (const Array& y : out) {
    if (y.defined()) clear(y);
  }
  if (s.keys == 0) return;
  visit_dtype<kComputeFloats>(in[0].dtype(), [&]<class T>() {
    parallel_for(s.heads, 3 * s.blocks * s.work, AttendBackward<T>{s, out});
  });
}

void add_attention(KernelTable& table) {
  table.add_widened("attention", attention_kernel);
  table.add_widened("attention_grad", attention_grad_kernel);
}

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twingrad::detail::cpu {

HWY_EXPORT(add_attention);

void add_attention_kernels(KernelTable& table) { HWY_DYNAMIC_DISPATCH(add_attention)(table); }

}  // namespace twingrad::detail::cpu
#endif
