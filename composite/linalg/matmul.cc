// Matrix products. The engine sums the gradient of a broadcast batch.
#include "twingrad/composite/family.h"
#include "twingrad/composite/sparse/forms.h"

namespace twingrad::detail {
namespace {

Specs check_matmul(Inputs in, const Attrs& /*attrs*/) {
  require_one_dtype(in);
  Shape shape = common_batch(in[0].shape(), in[1].shape());
  shape.push_back(in[0].size(-2));
  shape.push_back(in[1].size(-1));
  return one_output(shape, in[0].dtype());
}

void matmul_rule(RuleCall& r) {
  if (r.wants(0)) r.give(0, matmul(r.grad(), transposed(conj(r.input(1)))));
  if (r.wants(1)) r.give(1, matmul(transposed(conj(r.input(0))), r.grad()));
}

Specs check_linear(Inputs in, const Attrs& /*attrs*/) {
  require_one_dtype(in);
  return one_output({in[0].shape()[0], in[1].shape()[0]}, in[0].dtype());
}

Tensors linear_composite(Inputs in, const Attrs& /*attrs*/) {
  const Tensor product = matmul(in[0], transposed(in[1]));
  return {in[2].defined() ? product + in[2] : product};
}

void linear_rule(RuleCall& r) {
  if (r.wants(0)) r.give(0, matmul(r.grad(), conj(r.input(1))));
  if (r.wants(1)) r.give(1, matmul(transposed(r.grad()), conj(r.input(0))));
  r.give(2, r.grad());
}

// Against one shared matrix, the whole batch is a single product.
Tensors batch_matmul(const BatchCall& b) {
  const Tensor& left = b.inputs[0];
  const Tensor& right = b.inputs[1];
  if (!b.is_mapped[0] && left.dim() == 2)
    return {transposed(matmul(transposed(right), transposed(left)))};
  const std::int64_t rank = std::max(b.sample_rank(0), b.sample_rank(1));
  return {matmul(b.aligned(0, rank), b.aligned(1, rank))};
}

Tensors batch_linear(const BatchCall& b) {
  if (b.maps_only_first(1)) return {linear(b.inputs[0], b.inputs[1], b.inputs[2])};
  const Tensor product = matmul(b.inputs[0], transposed(b.inputs[1]));
  return {b.inputs[2].defined() ? product + b.aligned(2, 2) : product};
}

}  // namespace

void require_one_dtype(Inputs in) {
  for (const Tensor& x : in) {
    if (!x.defined() || x.dtype() == in[0].dtype()) continue;
    fail(ErrorCode::kDType, "operands must have one dtype, got ", in[0].dtype(), " and ", x.dtype(),
         "; convert one with cast");
  }
}

Shape common_batch(const Shape& a, const Shape& b) {
  for (std::int64_t back = 3; back <= std::min(rank(a), rank(b)); ++back) {
    const std::int64_t from_a = a[rank(a) - back];
    const std::int64_t from_b = b[rank(b) - back];
    if (from_a == from_b || from_a == 1 || from_b == 1) continue;
    fail(ErrorCode::kShape, "the batch dims of shapes ", a, " and ", b, " do not broadcast");
  }
  return broadcast_shapes(batch_shape(a), batch_shape(b));
}

Ops matmul_ops() {
  return {
      {.name = "matmul",
       .function = {"a, b", bind<matmul>(), sparse_forms::matmul},
       .traits = kSumming | kBilinear,
       .dtypes = kNumbers,
       .primitive = {.check = check_matmul,
                     .saves = save_other_factor,
                     .backward = matmul_rule,
                     .batch = batch_matmul,
                     .reach =
                         [](const ReachCall& r) { return reach_along(r, r.input == 0 ? -1 : -2); },
                     .fusing = {Fusing::kProduct}}},
      {.name = "linear",
       .function = {"x, weight, bias=None",
                    bind([](const Tensor& x, const Tensor& weight, const MaybeTensor& bias) {
                      return linear(x, weight, bias);
                    })},
       .traits = kBilinear,
       .dtypes = kNumbers,
       .primitive = {.optional = input_bit(2),
                     .check = check_linear,
                     .composite = linear_composite,
                     .saves = save_other_factor,
                     .backward = linear_rule,
                     .batch = batch_linear,
                     .fusing = {.kind = Fusing::kProduct, .transposes = true}}},
  };
}

}  // namespace twingrad::detail
