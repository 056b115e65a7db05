// Reductions fold fixed-size chunks, then the chunks' results, and so on. The tree depends only on
// the sizes, so the bits do not depend on the threads, and rounding error grows with its depth.
#include <algorithm>
#include <bit>
#include <numeric>

#include "twingrad/core/runtime/parallel.h"
#include "twingrad/core/runtime/process_state.h"
#include "twingrad/core/runtime/scratch.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/cpu/reduce/folds.h"
#include "twingrad/kernels/cpu/reduce/in_range.h"

namespace twingrad::detail::cpu {
namespace {

constexpr std::int64_t kRowsPerChunk = 32;
constexpr std::int64_t kColumnsPerTask = 1024;

template <Fold Kind, class T>
T combine(T a, T b) {
  if constexpr (Kind == Fold::kSum) {
    return a + b;
  } else {
    return Kind == Fold::kMax ? std::max(a, b) : std::min(a, b);
  }
}

template <Fold Kind, class T>
void scalar_rows(const T* x, std::int64_t rows, std::int64_t length, T* out) {
  for (std::int64_t row = 0; row < rows; ++row, x += length) {
    out[row] = std::accumulate(x + 1, x + length, *x, combine<Kind, T>);
  }
}

template <Fold Kind, class T>
void scalar_columns(const T* x, std::int64_t rows, std::int64_t stride, std::int64_t columns,
                    T* out) {
  std::copy_n(x, columns, out);
  for (std::int64_t row = 1; row < rows; ++row) {
    std::transform(out, out + columns, x + row * stride, out, combine<Kind, T>);
  }
}

template <Fold Kind, class T>
FoldLoops<T> loops_for() {
  // Exact types have no rounding error to share out, so their chunks can be long.
  FoldLoops<T> loops{scalar_rows<Kind, T>, scalar_columns<Kind, T>, kIsComplex<T> ? 1 : 128};
  if constexpr (std::is_floating_point_v<T>) simd_fold_loops(Kind, loops);
  return loops;
}

// Folds each chunk of `chunk` positions along the axis: [outer, length, inner] becomes
// [outer, chunks, inner].
template <class T>
void fold_chunks(const FoldLoops<T>& loops, const T* x, const Axis& axis, std::int64_t chunk,
                 T* out) {
  const std::int64_t chunks = ceil_div(axis.length, chunk);
  if (axis.inner == 1 && chunks == 1) {
    return parallel_for(axis.outer, axis.length, [&](std::int64_t begin, std::int64_t end) {
      loops.rows(x + begin * axis.length, end - begin, axis.length, out + begin);
    });
  }
  const std::int64_t strips = ceil_div(axis.inner, kColumnsPerTask);
  const std::int64_t work = std::min(chunk, axis.length) * std::min(axis.inner, kColumnsPerTask);
  parallel_for(axis.outer * chunks * strips, work, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t task = begin; task < end; ++task) {
      const std::int64_t result_row = task / strips;
      const std::int64_t column = task % strips * kColumnsPerTask;
      const std::int64_t start = result_row % chunks * chunk;
      const std::int64_t count = std::min(chunk, axis.length - start);
      const T* const from = x + (result_row / chunks * axis.length + start) * axis.inner + column;
      T* const to = out + result_row * axis.inner + column;
      if (axis.inner == 1) {
        loops.rows(from, 1, count, to);
      } else {
        loops.columns(from, count, axis.inner, std::min(kColumnsPerTask, axis.inner - column), to);
      }
    }
  });
}

template <class T>
void fold_axis(const FoldLoops<T>& loops, const T* x, const Axis& axis, T* out) {
  const std::int64_t chunk =
      axis.inner == 1 ? kTermsPerAccumulator * loops.accumulators : kRowsPerChunk;
  if (axis.length <= chunk) return fold_chunks(loops, x, axis, chunk, out);
  const Axis rest(axis.outer, ceil_div(axis.length, chunk), axis.inner);
  const Scratch<T> partial(rest.outer * rest.length * rest.inner);
  fold_chunks(loops, x, axis, chunk, partial.data());
  fold_axis(loops, partial.data(), rest, out);
}

// Folds the last run of adjacent dims among the first `count` of `dims`, then the others.
template <class T>
void fold_dims(const FoldLoops<T>& loops, const T* x, Shape shape, const Dims& dims,
               std::size_t count, T* out) {
  const std::int64_t last = dims[--count] + 1;
  while (count > 0 && dims[count - 1] == dims[count] - 1) --count;
  const std::int64_t first = dims[count];
  const Axis axis(extent(shape, 0, first), extent(shape, first, last),
                  extent(shape, last, rank(shape)));
  if (count == 0) return fold_axis(loops, x, axis, out);
  const Scratch<T> partial(axis.outer * axis.inner);
  fold_axis(loops, x, axis, partial.data());
  std::fill(shape.begin() + first, shape.begin() + last, 1);
  fold_dims(loops, partial.data(), shape, dims, count, out);
}

template <Fold Kind, class T>
void reduce(const T* x, const Shape& shape, const Dims& dims, T* out, std::int64_t results) {
  const FoldLoops<T>& loops = made_once([] { return loops_for<Kind, T>(); });
  if (extent(shape, 0, rank(shape)) == 0) {
    std::fill_n(out, results, T(0));
  } else if (dims.empty()) {
    std::copy_n(x, results, out);
  } else {
    fold_dims(loops, x, shape, dims, dims.size(), out);
  }
}

template <Fold Kind, const DTypeSet& Types>
void reduce_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  visit_dtype<Types>(in[0].dtype(), [&]<class T>() {
    reduce<Kind>(in[0].data<T>(), in[0].shape(), attrs.dims, out[0].data<T>(), out[0].numel());
  });
}

template <class T>
void divided_sum(const Array& x, const Dims& dims, std::int64_t divisor, const Array& result) {
  reduce<Fold::kSum>(x.data<T>(), x.shape(), dims, result.data<T>(), result.numel());
  divide_sums(x.data<T>(), x.shape(), dims, divisor, std::span(result.data<T>(), result.numel()));
}

void sum_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  if (is_integer(in[0].dtype())) return reduce_kernel<Fold::kSum, kIntegers>(in, out, attrs);
  visit_dtype<kComputeInexact>(in[0].dtype(),
                               [&]<class T>() { divided_sum<T>(in[0], attrs.dims, 1, out[0]); });
}

void mean_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  visit_dtype<kComputeInexact>(
      in[0].dtype(), [&]<class T>() { divided_sum<T>(in[0], attrs.dims, attrs.size, out[0]); });
}

void mean_square_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  visit_dtype<kComputeFloats>(in[0].dtype(), [&]<class T>() {
    const T* const x = in[0].data<T>();
    const Scratch<T> squares(in[0].numel());
    parallel_for(in[0].numel(), 2, [&](std::int64_t begin, std::int64_t end) {
      std::transform(x + begin, x + end, squares.data() + begin, [](T v) { return v * v; });
    });
    reduce<Fold::kSum>(squares.data(), in[0].shape(), attrs.dims, out[0].data<T>(), 1);
    *out[0].data<T>() /= static_cast<T>(attrs.size);
  });
}

}  // namespace

template <class T>
void divide_sums(const T* x, const Shape& shape, const Dims& dims, std::int64_t divisor,
                 std::span<T> sums) {
  using Real = decltype(std::abs(T()));
  const auto count = static_cast<Real>(divisor);
  const std::int64_t results = std::ssize(sums);
  const bool is_finite = all_finite(sums.data(), results);
  for (std::int64_t i = 0; divisor != 1 && i < results; ++i) sums[i] /= count;
  if (is_finite) return;

  const std::int64_t numel = extent(shape, 0, rank(shape));
  const auto scale = static_cast<Real>(std::bit_ceil<std::uint64_t>(numel / results));
  const Scratch<T> terms(numel);
  const Scratch<T> shrunk(results);
  std::transform(x, x + numel, terms.data(), [=](T v) { return v / scale; });
  reduce<Fold::kSum>(terms.data(), shape, dims, shrunk.data(), results);
  for (std::int64_t i = 0; i < results; ++i) {
    if (sums[i] * Real(0) != T(0)) sums[i] = shrunk.data()[i] / count * scale;
  }
}

template void divide_sums(const float*, const Shape&, const Dims&, std::int64_t, std::span<float>);
template void divide_sums(const double*, const Shape&, const Dims&, std::int64_t,
                          std::span<double>);

void add_reduce_kernels(KernelTable& table) {
  table.add_dense("sum", sum_kernel);
  table.add_dense("mean", mean_kernel);
  table.add_dense("mean_square", in_range<mean_square_kernel, 2>);
  table.add_dense("amax", reduce_kernel<Fold::kMax, kComputeOrdered>);
  table.add_dense("amin", reduce_kernel<Fold::kMin, kComputeOrdered>);
}

}  // namespace twingrad::detail::cpu
