#include <Eigen/Core>

#include "twingrad/core/runtime/scratch.h"
#include "twingrad/kernels/cpu/linalg/gemm.h"

namespace twingrad::detail::cpu {
namespace {

template <class T>
using RowMajor = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// Eigen would copy an operand with two free strides anyway, outside our allocator.
template <class T>
class DenseCopy {
 public:
  DenseCopy(const Matrix<T>& from, std::int64_t rows, std::int64_t columns)
      : buffer_(rows * columns), map_(buffer_.data(), rows, columns) {
    for (std::int64_t i = 0; i < rows; ++i) {
      for (std::int64_t j = 0; j < columns; ++j) map_(i, j) = *from.at(i, j);
    }
  }
  const Eigen::Map<RowMajor<T>>& map() const { return map_; }

 private:
  Scratch<T> buffer_;
  Eigen::Map<RowMajor<T>> map_;
};

}  // namespace

template <class T>
void eigen_product(const Product<T>& p) {
  const DenseCopy<T> a(p.a, p.m, p.k);
  const DenseCopy<T> b(p.b, p.k, p.n);
  Eigen::Map<RowMajor<T>>(p.c, p.m, p.n).noalias() = a.map() * b.map();
}

template void eigen_product(const Product<std::int32_t>&);
template void eigen_product(const Product<std::int64_t>&);

}  // namespace twingrad::detail::cpu
