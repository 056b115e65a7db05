#include "twingrad/composite/linalg/matrices.h"

namespace twingrad::detail {

void require_square(const Shape& a) {
  if (rank(a) >= 2 && a.back() == a[rank(a) - 2]) return;
  fail(ErrorCode::kShape, "expected a square matrix or a batch of them, got shape ", a);
}

Tensor wide_matrices(const Tensor& a) {
  require_dtype(a.dtype(), kInexact);
  if (a.dim() >= 2) return in_widest(a);
  fail(ErrorCode::kShape, "expected a matrix or a batch of them, got shape ", a.shape());
}

Specs check_square(Inputs in, const Attrs& /*attrs*/) {
  require_square(in[0].shape());
  return one_output(in[0].shape(), in[0].dtype());
}

Blocks reach_by_matrix(const ReachCall& r) {
  Blocks blocks = reach_along(r, {-2, -1});
  for (std::int64_t d = rank(r.output_shape); d < rank(r.input_shape()); ++d)
    blocks.of_output = squeeze(blocks.of_output, -1);
  return blocks;
}

Tensor solve_by(const Op& op, const Tensor& a, const Tensor& b, const Attrs& attrs) {
  require_square(a.shape());
  if (b.dim() < 2 || b.size(-2) != a.size(-1)) {
    fail(ErrorCode::kShape, "a matrix of shape ", a.shape(), " cannot solve for one of shape ",
         b.shape());
  }
  if (a.dim() == 2 && b.dim() > 2) {
    const Tensor columns = movedim(b, -2, 0);
    const Tensor x = call(op, {a, flatten(columns, {1})}, attrs);
    return contiguous(movedim(reshape(x, columns.shape()), 0, -2));
  }
  const Shape batch = common_batch(a.shape(), b.shape());
  return call(op, {in_batch(batch, a), in_batch(batch, b)}, attrs);
}

Primitive solving(void (*rule)(RuleCall&)) {
  return {.check =
              [](Inputs in, const Attrs& /*attrs*/) {
                require_like("b", in[1], in[1].shape(), in[0].dtype());
                return one_output(in[1].shape(), in[0].dtype());
              },
          .saves = save_for_linear_system,
          .backward = rule,
          .batch =
              [](const BatchCall& b) {
                return Tensors{solve_by(b.op, b.inputs[0], b.inputs[1], b.attrs)};
              },
          .reach = reach_by_matrix};
}

}  // namespace twingrad::detail
