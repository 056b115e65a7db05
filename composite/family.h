// Each file of this folder is one family of ops: its backward rules, its composites, the functions
// that it defines from primitives and, last, its rows of the op table. This is what they all need.
#pragma once

#include <initializer_list>
#include <optional>
#include <vector>

#include "twingrad/autograd/arguments.h"
#include "twingrad/autograd/checks.h"
#include "twingrad/autograd/dispatch.h"
#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/index.h"
#include "twingrad/autograd/primitives/matmul.h"
#include "twingrad/autograd/primitives/reduction.h"
#include "twingrad/autograd/primitives/scan.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/primitives/unary.h"
#include "twingrad/autograd/promotion.h"
#include "twingrad/autograd/step.h"
#include "twingrad/composite/order.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {

using Rows = std::vector<Op>;
using MaybeSize = std::optional<std::int64_t>;

/// An argument that is undefined where it was given as None.
struct MaybeTensor : Tensor {};
template <>
struct Parameter<MaybeTensor> {
  static MaybeTensor read(const Arguments& arguments, std::size_t i) {
    return {arguments.is_none(i) ? Tensor() : arguments.get<Tensor>(i)};
  }
};

Rows arithmetic_ops();
Rows creation_ops();
Rows divide_ops();
Rows einsum_ops();
Rows group_ops();
Rows group_softmax_ops();
Rows index_ops();
Rows layer_ops();
Rows linalg_ops();
Rows loss_ops();
Rows matmul_ops();
Rows order_ops();
Rows product_ops();
Rows reduction_ops();
Rows scatter_ops();
Rows segment_ops();
Rows shape_ops();
Rows softmax_ops();
Rows sparse_format_ops();
Rows sparse_matmul_ops();
Rows sparse_product_ops();
Rows statistics_ops();
Rows step_ops();
Rows unary_ops();
Rows view_ops();

/// Sets `invoke_sparse` in the rows of the dense ops that take sparse tensors too.
void add_sparse_forms(Rows& rows);

/// A row for an elementwise primitive whose inputs are all required.
Op elementwise(const char* name, const char* signature, Invoke invoke, DTypeSet dtypes,
               InputMask (*saves)(InputMask), void (*backward)(Step&), std::uint32_t traits = 0);
/// A row for an elementwise primitive that gives bool.
Op predicate(const char* name, const char* signature, Invoke invoke, DTypeSet dtypes);

/// Bool and integers as float32; any other tensor as it is.
inline Tensor inexact(const Tensor& x) {
  return is_differentiable(x.dtype()) ? x : cast(x, kFloat32);
}

/// An undefined weight is 1.
inline Tensor weighted(const Tensor& x, const Tensor& weight) {
  return weight.defined() ? x * weight : x;
}

/// For a matrix or a batch of them.
inline Tensor transposed(const Tensor& x) { return transpose(x, -1, -2); }
inline Shape batch_shape(Shape shape) {
  shape.resize(shape.size() - 2);
  return shape;
}

Shape common_batch(const Shape& a, const Shape& b);
void require_one_dtype(Inputs in);
/// Checks the shapes of a `solve`, and tells whether `b` holds vectors rather than matrices.
bool solves_for_vectors(const Shape& a, const Shape& b);

/// 0 to count - 1 as int64, on the device of `like`.
inline Tensor positions(std::int64_t count, const Tensor& like) {
  return arange(count, {.device = like.device()});
}

template <Tensor (*Reduce)(const Tensor&, const Dims&, const ReduceOptions&)>
Tensor reduce_with(const Tensor& x, const Dims& dims, bool keepdim) {
  return Reduce(x, dims, {keepdim});
}

/// The meaning of a string argument, such as `reduction="mean"`.
template <class T>
T choice(const char* parameter, const std::string& given,
         std::initializer_list<std::pair<const char*, T>> meanings) {
  std::string known;
  for (const auto& [name, meaning] : meanings) {
    if (given == name) return meaning;
    known += text(known.empty() ? "\"" : ", \"", name, "\"");
  }
  fail(ErrorCode::kInvalidArgument, parameter, " must be one of ", known, "; got \"", given, "\"");
}

inline Argument as_argument(const Tensor& x) { return x; }
inline Argument as_argument(const ValuesAndIndices& pair) {
  return Argument::List{pair.values, pair.indices};
}

}  // namespace twingrad::detail
