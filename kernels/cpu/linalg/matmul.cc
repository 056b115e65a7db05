// Batched matrix products, and the choice of a method for each.
#include <algorithm>

#include "twingrad/core/runtime/parallel.h"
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

template <class T>
void multiply(const Product<T>& p) {
  if constexpr (!std::is_integral_v<T>) {
    if (suits_blas(p) && blas_product(p)) return;
  }
  if constexpr (!std::is_floating_point_v<T>) {
    eigen_product(p);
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

template <class T>
Matrix<T> last_two_dims(const Array& array) {
  return {array.data<T>(), array.strides()[array.rank() - 2], array.strides().back()};
}

// Where the `index`-th matrix of the result finds its operand in `array`.
std::int64_t batch_offset(const Array& array, const Shape& result, std::int64_t index) {
  std::int64_t offset = 0;
  for (std::int64_t d = rank(result) - 3; d >= 0; index /= result[d--]) {
    offset += index % result[d] * broadcast_stride(array.shape(), array.strides(), d, rank(result));
  }
  return offset;
}

void matmul_kernel(Arrays in, Arrays out, const Attrs& /*attrs*/) {
  const Shape& shape = out[0].shape();
  if (in[0].numel() == 0 || in[1].numel() == 0) return clear(out[0]);
  visit_dtype<kComputeNumbers>(out[0].dtype(), [&]<class T>() {
    const Product<T> first{shape[rank(shape) - 2],
                           shape.back(),
                           in[0].shape().back(),
                           last_two_dims<T>(in[0]),
                           last_two_dims<T>(in[1]),
                           out[0].data<T>(),
                           {}};
    const std::int64_t batches = extent(shape, 0, rank(shape) - 2);
    const bool is_outer = std::is_floating_point_v<T> && batches > 1 && first.k == 1 &&
                          (first.n == 1 || first.b.column_stride == 1);
    const auto run = [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t index = begin; index < end; ++index) {
        Product<T> product = first;
        product.a.data += batch_offset(in[0], shape, index);
        product.b.data += batch_offset(in[1], shape, index);
        product.c += index * first.m * first.n;
        is_outer ? outer_product(product) : multiply(product);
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
                 last_two_dims<T>(in[0]),
                 last_two_dims<T>(in[1]).transposed(),
                 out[0].data<T>(),
                 {bias.defined() ? bias.data<T>() : nullptr, 0, 1}});
  });
}

}  // namespace

void add_matmul_kernels(KernelTable& table) {
  table.add_widened("matmul", matmul_kernel);
  table.add_widened("linear", linear_kernel);
}

}  // namespace twingrad::detail::cpu
