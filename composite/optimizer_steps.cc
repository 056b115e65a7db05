// The optimizers' updates as ops: from a gradient, a parameter and its buffers to the new parameter
// and buffers. `train/` runs their kernels in place.
#include <memory>

#include "twingrad/composite/family.h"
#include "twingrad/kernels/math/step_constants.h"

namespace twingrad::detail {
namespace {

// Tensors are not read on the host, so they take the rare cases too.
bool all_within(const Tensor& /*x*/, double /*low*/, double /*high*/) { return false; }

#include "twingrad/kernels/math/steps.inc"

Specs check_step(Inputs in, const Attrs& attrs) {
  Specs specs = check_alike(in, attrs);
  while (specs.size() + 1 < in.size()) specs.push_back(specs[0]);
  return specs;
}

template <class Formula>
Tensors step_composite(Inputs in, const Attrs& attrs) {
  std::vector<Tensor> x(in.begin() + 1, in.end());
  const auto count = static_cast<int>(x.size());
  x.resize(Formula::kMostUpdated);
  Formula::apply(attrs.payload.as<typename Formula::Constants>(), in[0], x.data(), count);
  Tensors updated;
  updated.append(x.begin(), x.begin() + count);
  return updated;
}

// Only the last buffer is optional.
template <class Constants>
Argument stepped(const Op& op, Tensors inputs, const MaybeTensor& last,
                 const Constants& constants) {
  if (last.defined()) inputs.push_back(last);
  return call_all(op, borrow_all(inputs), {.payload = std::make_shared<Constants>(constants)});
}

Argument sgd_step(const Tensor& g, const Tensor& x, const MaybeTensor& velocity, double lr,
                  double momentum, double dampening, double weight_decay, bool nesterov) {
  return stepped(op<"sgd_step">(), {g, x}, velocity,
                 SgdConstants{lr, momentum, dampening, weight_decay, nesterov});
}

Argument adam_step(const Tensor& g, const Tensor& x, const Tensor& mean, const Tensor& mean_square,
                   const MaybeTensor& peak, std::int64_t step, double lr, double beta1,
                   double beta2, double eps, double weight_decay, bool decoupled) {
  if (step < 1) fail(ErrorCode::kInvalidArgument, "steps count from 1, got ", step);
  return stepped(op<"adam_step">(), {g, x, mean, mean_square}, peak,
                 AdamConstants{lr, beta1, beta2, eps, weight_decay, decoupled, false, step});
}

// (matrix, left, right, vectors, scale) to the new matrix, scale matrix + leftᵀ right, and its
// product with each of the two vectors.
Specs check_bfgs_step(Inputs in, const Attrs& /*attrs*/) {
  const std::int64_t n = in[0].size(0);
  const DType dtype = in[0].dtype();
  require_like("the matrix", in[0], {n, n}, dtype);
  require_like("left", in[1], {3, n}, dtype);
  require_like("right", in[2], {3, n}, dtype);
  require_like("the vectors", in[3], {2, n}, dtype);
  return {{in[0].shape(), dtype}, {in[3].shape(), dtype}};
}

Tensors bfgs_step_composite(Inputs in, const Attrs& /*attrs*/) {
  const Tensor matrix = in[0] * in[4] + matmul(transposed(in[1]), in[2]);
  return {matrix, linear(in[3], matrix)};
}

Argument bfgs_step(const Tensor& matrix, const Tensor& left, const Tensor& right,
                   const Tensor& vectors, double scale) {
  return call_all(op<"bfgs_step">(), {matrix, left, right, vectors, Operand(scale).tensor()});
}

}  // namespace

Ops step_ops() {
  return {
      {.name = "sgd_step",
       .function = {"g, x, velocity=None, lr=0.001, momentum=0, dampening=0, weight_decay=0, "
                    "nesterov=False",
                    bind<sgd_step>()},
       .dtypes = kFloats,
       .primitive = {.check = check_step, .composite = step_composite<SgdStep>}},
      {.name = "adam_step",
       .function = {"g, x, exp_avg, exp_avg_sq, max_exp_avg_sq=None, step=1, lr=0.001, beta1=0.9, "
                    "beta2=0.999, eps=1e-8, weight_decay=0, decoupled=False",
                    bind<adam_step>()},
       .dtypes = kFloats,
       .primitive = {.check = check_step, .composite = step_composite<AdamStep>}},
      {.name = "bfgs_step",
       .function = {"matrix, left, right, vectors, scale=1", bind<bfgs_step>()},
       .traits = kComposedOffCpu,
       .dtypes = kFloats,
       .primitive = {.check = check_bfgs_step, .composite = bfgs_step_composite}},
  };
}

}  // namespace twingrad::detail
