// Zero-copy views between Eigen and twingrad. Including this needs Eigen's headers; `twingrad.h`
// does not. Neither view keeps the other side's memory alive.
#pragma once

#include <Eigen/Core>
#include <type_traits>

#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/core/error.h"

namespace twingrad {

/// A matrix, array, map or block as a tensor: 1-D if it is a vector at compile time, and read-only
/// if it is const.
template <class Dense>
requires std::is_same_v<typename std::remove_cvref_t<Dense>::StorageKind, Eigen::Dense> Tensor
from_eigen(Dense&& dense) {
  using Plain = std::remove_cvref_t<Dense>;
  static_assert(
      std::is_lvalue_reference_v<Dense> || !std::is_base_of_v<Eigen::PlainObjectBase<Plain>, Plain>,
      "a temporary matrix would be gone before the tensor is used");
  if constexpr (Plain::IsVectorAtCompileTime) {
    return from_blob(dense.data(), {dense.size()}, {.strides = {dense.innerStride()}});
  } else {
    return from_blob(dense.data(), {dense.rows(), dense.cols()},
                     {.strides = {dense.rowStride(), dense.colStride()}});
  }
}

/// A CPU tensor of rank 2 or less as a matrix; a 1-D one is a column. T is the tensor's element
/// type, const for a read-only map.
template <class T>
auto to_eigen(const Tensor& x) {
  using Matrix = Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic, Eigen::Dynamic>;
  using Stride = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
  using Map = Eigen::Map<std::conditional_t<std::is_const_v<T>, const Matrix, Matrix>, 0, Stride>;
  if (x.dim() > 2) {
    throw Error(ErrorCode::kShape,
                "to_eigen: expected rank 2 or less, got " + to_string(x.shape()));
  }
  if (!x.device().is_cpu()) {
    throw Error(ErrorCode::kDevice, "to_eigen: the tensor is on " + to_string(x.device()));
  }
  const auto or_one = [&](const Shape& of, std::int64_t dim) {
    return dim < x.dim() ? of[dim] : 1;
  };
  // Eigen reads a stride of 0 as "the default", so it cannot show a broadcast dim.
  for (std::int64_t dim = 0; dim < x.dim(); ++dim) {
    if (x.strides()[dim] != 0 || x.shape()[dim] <= 1) continue;
    throw Error(ErrorCode::kInvalidArgument,
                "to_eigen: the tensor is broadcast; call contiguous first");
  }
  return Map(x.strided_data<T>(), or_one(x.shape(), 0), or_one(x.shape(), 1),
             Stride(or_one(x.strides(), 1), or_one(x.strides(), 0)));
}

}  // namespace twingrad
