// Each file of this folder is one family of ops: its backward rules, its composites, the functions
// that it defines from primitives and, last, its rows of the op table. This is what they all need.
#pragma once

#include <cmath>
#include <initializer_list>
#include <optional>
#include <vector>

#include "twingrad/autograd/graph/batching.h"
#include "twingrad/autograd/graph/reach.h"
#include "twingrad/autograd/op/arguments.h"
#include "twingrad/autograd/op/checks.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/op/promotion.h"
#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/chain.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/index.h"
#include "twingrad/autograd/primitives/matmul.h"
#include "twingrad/autograd/primitives/reduction.h"
#include "twingrad/autograd/primitives/scan.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/primitives/unary.h"
#include "twingrad/autograd/tape/rule_call.h"
#include "twingrad/autograd/tape/tangents.h"
#include "twingrad/composite/order.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {

using Ops = std::vector<Op>;
using MaybeSize = std::optional<std::int64_t>;
using MaybeDType = std::optional<DType>;

/// An argument that is undefined where it was given as None.
struct MaybeTensor : Tensor {};
template <>
struct Parameter<MaybeTensor> {
  static constexpr TypeName kType{kTypeName<Tensor>, true};
  static MaybeTensor read(const Arguments& arguments, std::size_t i) {
    return {arguments.is_none(i) ? Tensor() : arguments.get<Tensor>(i)};
  }
};

Ops activation_ops();
Ops arithmetic_ops();
Ops attention_ops();
Ops chain_ops();
Ops channel_norm_ops();
Ops class_loss_ops();
Ops convolution_ops();
Ops creation_ops();
Ops decomposition_ops();
Ops diagonal_ops();
Ops divide_ops();
Ops dropout_ops();
Ops einsum_ops();
Ops elementary_ops();
Ops fourier_ops();
Ops group_ops();
Ops group_softmax_ops();
Ops index_ops();
Ops least_squares_ops();
Ops linalg_ops();
Ops loss_ops();
Ops matmul_ops();
Ops matrix_exp_ops();
Ops order_ops();
Ops pooling_ops();
Ops power_ops();
Ops product_ops();
Ops put_ops();
Ops reduction_ops();
Ops resampling_ops();
Ops row_norm_ops();
Ops running_ops();
Ops scatter_ops();
Ops segment_ops();
Ops shape_ops();
Ops softmax_ops();
Ops sparse_format_ops();
Ops sparse_matmul_ops();
Ops sparse_product_ops();
Ops special_ops();
Ops statistics_ops();
Ops step_ops();
Ops subscript_ops();
Ops tensor_product_ops();
Ops triangular_ops();
Ops unary_ops();
Ops view_ops();

/// A row for an elementwise primitive. Its check defaults to `check_elementwise`.
Op elementwise(const char* name, const PublicFunction& function, DTypeSet dtypes,
               Primitive primitive, std::uint32_t traits = 0);
/// A row for an elementwise primitive that gives bool.
Op predicate(const char* name, const char* signature, Invoke invoke, DTypeSet dtypes);

inline Op building_block(Op row) {
  row.traits |= kBuildingBlock;
  return row;
}

/// Bool and integers as float32; any other tensor as it is.
inline Tensor inexact(const Tensor& x) {
  return is_differentiable(x.dtype()) ? x : cast(x, kFloat32);
}

/// In float64 or complex128.
inline Tensor in_widest(const Tensor& x) { return cast(x, widest_type(x.dtype())); }

/// `f(x)` for a floating `x`, or for integers as float32. Like a kernel, it computes a half type in
/// float32, and rounds once.
template <class F>
Tensor rounding_once(const char* name, const Tensor& x, const F& f) {
  const CallScope scope(name);
  const Tensor real = inexact(x);
  require_dtype(real.dtype(), kFloats);
  return cast(f(widened(real)), real.dtype());
}

/// A saved input that may be a C++ number, as a tensor of the cotangent's precision.
inline Tensor typed_input(const RuleCall& r, std::size_t i) {
  return cast_beside(r.input(i), compute_type(r.grad().dtype()), r.grad());
}

/// An undefined weight is 1.
inline Tensor weighted(const Tensor& x, const Tensor& weight) {
  return weight.defined() ? x * weight : x;
}

/// Logits whose softmax is the limit of that of `x`, also in a line whose `peak` is +inf.
inline Tensor limit_logits(const Tensor& x, const Tensor& peak) {
  return where(peak == INFINITY, where(x == INFINITY, 0, as_constant(x) - INFINITY), x);
}

/// For a matrix or a batch of them.
inline Tensor transposed(const Tensor& x) { return transpose(x, -1, -2); }
inline Tensor adjoint(const Tensor& x) { return transposed(conj(x)); }
inline Shape batch_shape(Shape shape) {
  shape.resize(shape.size() - 2);
  return shape;
}

Shape common_batch(const Shape& a, const Shape& b);
void require_one_dtype(Inputs in);
/// Checks the shapes of a `solve`, and tells whether `b` holds vectors rather than matrices.
bool solves_for_vectors(const Shape& a, const Shape& b);

/// `shape`, with `last` appended.
inline Shape joined(Shape shape, const Shape& last) {
  shape.append(last.begin(), last.end());
  return shape;
}

/// Matrices as a view with this batch shape.
inline Tensor in_batch(const Shape& batch, const Tensor& x) {
  const Shape shape = joined(batch, {x.size(-2), x.size(-1)});
  return shape == x.shape() ? x : broadcast_to(x, shape);
}

/// 0 to count - 1 as int64, on the device of `like`.
inline Tensor positions(std::int64_t count, const Tensor& like) {
  return arange(count, {.device = like.device()});
}

template <Tensor (*Reduce)(const Tensor&, const Dims&, const ReduceOptions&)>
Tensor reduce_with(const Tensor& x, const Dims& dims, bool keepdim) {
  return Reduce(x, dims, {keepdim});
}

inline constexpr const char* kTypedReduction = "x, dim=None, keepdim=False, dtype=None";
template <Tensor (*Reduce)(const Tensor&, const Dims&, const ReduceOptions&)>
Tensor reduce_in(const Tensor& x, const Dims& dims, bool keepdim, MaybeDType dtype) {
  return Reduce(x, dims, {keepdim, dtype});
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
