// Batched matrix products, and the choice of a method for each.
#include <algorithm>
#include <array>
#include <utility>

#include "twingrad/core/runtime/parallel.h"
#include "twingrad/core/runtime/scratch.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/elementwise/copy.h"
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/cpu/linalg/gemm.h"

namespace twingrad::detail::cpu {
namespace {

// Below these sizes in any dim, a BLAS spends more on packing and threads than it gains.
constexpr std::int64_t kSmallestRealForBlas = 384;
constexpr std::int64_t kSmallestComplexForBlas = 32;

template <class T>
bool suits_blas(const Product<T>& p) {
  return !std::is_integral_v<T> &&
         std::min({p.m, p.n, p.k}) >=
             (kIsComplex<T> ? kSmallestComplexForBlas : kSmallestRealForBlas);
}

// A weight's gradient for one sample is such a product. It has no sums to keep in registers.
template <class T>
void outer_product(const Product<T>& p) {
  T* __restrict row = p.c;
  for (std::int64_t i = 0; i < p.m; ++i, row += p.n) {
    const T factor = *p.a.at(i, 0);
    for (std::int64_t j = 0; j < p.n; ++j) row[j] = factor * p.b.data[j];
  }
}

// As a real product, in which each element x of b becomes the rows x and i x.
template <class R>
void complex_product(const Product<std::complex<R>>& p) {
  const Scratch<std::complex<R>> a(p.m * p.k);
  const Scratch<std::complex<R>> b(2 * p.k * p.n);
  for (std::int64_t l = 0; l < p.k; ++l) {
    for (std::int64_t j = 0; j < p.n; ++j) {
      const std::complex<R> x = b.data()[2 * l * p.n + j] = *p.b.at(l, j);
      b.data()[(2 * l + 1) * p.n + j] = {-x.imag(), x.real()};
    }
  }
  for (std::int64_t i = 0; i < p.m; ++i) {
    for (std::int64_t l = 0; l < p.k; ++l) a.data()[i * p.k + l] = *p.a.at(i, l);
  }
  tiled_product(Product<R>{p.m,
                           2 * p.n,
                           2 * p.k,
                           {reinterpret_cast<R*>(a.data()), 2 * p.k, 1},
                           {reinterpret_cast<R*>(b.data()), 2 * p.n, 1},
                           reinterpret_cast<R*>(p.c),
                           {}});
}

// `count` products whose operands lie `a_step` and `b_step` apart. N and K are the sizes, or 0 if
// the compiler does not know them.
template <class T, int N = 0, int K = 0>
void tiny_products(Product<T> p, std::int64_t count, std::int64_t a_step, std::int64_t b_step) {
  const std::int64_t n = N > 0 ? N : p.n;
  const std::int64_t k = K > 0 ? K : p.k;
  for (T* __restrict c = p.c; count > 0; --count, p.a.data += a_step, p.b.data += b_step) {
    for (std::int64_t i = 0; i < p.m; ++i) {
      for (std::int64_t j = 0; j < n; ++j) {
        T sum = *p.a.at(i, 0) * *p.b.at(0, j);
        for (std::int64_t l = 1; l < k; ++l) sum += *p.a.at(i, l) * *p.b.at(l, j);
        *c++ = sum;
      }
    }
  }
}

// Such a loop for a batch of matrices that are too small to repay any set-up, or null.
template <class T>
auto tiny_loop(const Product<T>& p) -> decltype(&tiny_products<T>) {
  constexpr int kSizes = 4;
  if constexpr (std::is_floating_point_v<T>) {
    constexpr auto kLoops = []<int... I>(std::integer_sequence<int, I...> /*pairs*/) {
      return std::array{tiny_products<T, I / kSizes + 1, I % kSizes + 1>...};
    }
    (std::make_integer_sequence<int, kSizes * kSizes>());
    const bool is_tiny = std::max(p.n, p.k) <= kSizes && p.m <= 2 * kSizes;
    return is_tiny ? kLoops[(p.n - 1) * kSizes + p.k - 1] : nullptr;
  } else {
    return std::max({p.m, p.n, p.k}) <= 2 * kSizes ? tiny_products<T> : nullptr;
  }
}

void matmul_kernel(Arrays in, Arrays out, const Attrs& /*attrs*/) {
  const Shape& shape = out[0].shape();
  if (in[0].numel() == 0 || in[1].numel() == 0) return clear(out[0]);
  visit_dtype<kComputeNumbers>(out[0].dtype(), [&]<class T>() {
    const auto product_at = [&](std::int64_t index) {
      const std::int64_t m = shape[rank(shape) - 2];
      return Product<T>{m,
                        shape.back(),
                        in[0].shape().back(),
                        operand_at<T>(in[0], shape, index),
                        operand_at<T>(in[1], shape, index),
                        out[0].data<T>() + index * m * shape.back(),
                        {}};
    };
    const Product<T> first = product_at(0);
    const std::int64_t batches = extent(shape, 0, rank(shape) - 2);
    const bool is_outer = std::is_floating_point_v<T> && batches > 1 && first.k == 1 &&
                          (first.n == 1 || first.b.column_stride == 1);
    const auto tiny = batches > 1 ? tiny_loop(first) : nullptr;
    const auto run = [&](std::int64_t index, std::int64_t end) {
      for (; index < end && tiny == nullptr; ++index)
        is_outer ? outer_product(product_at(index)) : multiply(product_at(index));
      // Along the last dim of the batch, the operands step evenly.
      for (std::int64_t count = 0; index < end; index += count) {
        const std::int64_t dim = rank(shape) - 3;
        const auto step = [&](const Array& x) {
          return broadcast_stride(x.shape(), x.strides(), dim, rank(shape));
        };
        count = std::min(end - index, shape[dim] - index % shape[dim]);
        tiny(product_at(index), count, step(in[0]), step(in[1]));
      }
    };
    if (suits_blas(first)) return run(0, batches);
    parallel_for(batches, first.m * first.k * ceil_div(first.n, 8), run);
  });
}

// x Wᵀ + bias, for a 2-D x.
void linear_kernel(Arrays in, Arrays out, const Attrs& /*attrs*/) {
  if (out[0].numel() == 0) return;
  const Array bias = dense(in[2]);
  if (in[0].numel() == 0) return bias.defined() ? copy(bias, out[0]) : clear(out[0]);
  visit_dtype<kComputeNumbers>(out[0].dtype(), [&]<class T>() {
    multiply<T>({out[0].shape()[0],
                 out[0].shape()[1],
                 in[0].shape()[1],
                 operand_at<T>(in[0], out[0].shape(), 0),
                 operand_at<T>(in[1], out[0].shape(), 0).transposed(),
                 out[0].data<T>(),
                 {bias.defined() ? bias.data<T>() : nullptr, 0, 1}});
  });
}

}  // namespace

template <class T>
void multiply(const Product<T>& p) {
  if constexpr (!std::is_integral_v<T>) {
    if (suits_blas(p) && blas_product(p)) return;
  }
  if constexpr (!std::is_floating_point_v<T>) {
    if constexpr (kIsComplex<T>) {
      complex_product(p);
    } else {
      eigen_product(p);
    }
    for (std::int64_t i = 0; p.addend.data != nullptr && i < p.m * p.n; ++i) {
      p.c[i] += *p.addend.at(i / p.n, i % p.n);
    }
  } else if (p.m == 1 && p.b.column_stride != 1) {
    // One row times a transposed matrix: the transposed product reads that matrix in place.
    tiled_product({p.n, 1, p.k, p.b.transposed(), p.a.transposed(), p.c, {p.addend.data, 1, 1}});
  } else {
    tiled_product(p);
  }
}

template void multiply(const Product<float>&);
template void multiply(const Product<double>&);
template void multiply(const Product<std::complex<float>>&);
template void multiply(const Product<std::complex<double>>&);

std::int64_t batch_offset(const Array& array, const Shape& result, std::int64_t index) {
  std::int64_t offset = 0;
  for (std::int64_t d = rank(result) - 3; d >= 0; index /= result[d--]) {
    offset += index % result[d] * broadcast_stride(array.shape(), array.strides(), d, rank(result));
  }
  return offset;
}

void add_matmul_kernels(KernelTable& table) {
  table.add_widened("matmul", matmul_kernel);
  table.add_widened("linear", linear_kernel);
}

}  // namespace twingrad::detail::cpu
