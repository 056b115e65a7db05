// The ops run along the last dim; the public functions move other dims there.
#include "twingrad/composite/softmax.h"

#include "twingrad/autograd/primitives/groups.h"
#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/sparse/forms.h"
#include "twingrad/composite/statistics.h"

namespace twingrad {

using namespace detail;

namespace {

Tensor row_sum(const Tensor& x) { return sum(x, -1, {.keepdim = true}); }

Tensor row_peak(const Tensor& x) {
  return x.numel() == 0 ? row_sum(x) : amax(x, -1, {.keepdim = true});
}

// Where each line has enough neighbours to fill a vector, the lines are the columns of one group of
// rows, which spares transposing them.
Tensor along(const Op& op, const Op& on_groups, const Tensor& given, std::int64_t dim,
             MaybeDType dtype) {
  constexpr std::int64_t kFewestColumns = 4;
  const CallScope scope(op.name);
  const Tensor x = as_asked(given, dtype);
  if (wrap_dim(dim, x.dim()) >= x.dim() - 1) return call(op, {x});
  const Axis axis(x.shape(), wrap_dim(dim, x.dim()));
  if (axis.inner < kFewestColumns || !is_floating(x.dtype()) || !x.is_contiguous() ||
      x.numel() == 0) {
    return contiguous(transpose(call(op, {transpose(x, dim, -1)}), dim, -1));
  }
  const Groups all = Groups::by_pointers(positions(2, x) * axis.length, axis.length);
  return reshape(all.apply(on_groups, {reshape(x, {axis.outer, axis.length, axis.inner})})[0],
                 x.shape());
}

Tensors softmax_composite(Inputs in, const Attrs& /*attrs*/) {
  const Tensor terms = exp(in[0] - row_peak(in[0]));
  return {terms / row_sum(terms)};
}

// Only the output is needed, so the input can be freed.
Tensors softmax_grad_composite(Inputs in, const Attrs& /*attrs*/) {
  const Tensor& g = in[0];
  const Tensor& y = in[1];
  return {chain_mul(g - row_sum(chain_mul(g, y)), y)};
}

Tensors log_softmax_composite(Inputs in, const Attrs& /*attrs*/) {
  const Tensor shifted = in[0] - row_peak(in[0]);
  return {shifted - log(row_sum(exp(shifted)))};
}

Tensors log_softmax_grad_composite(Inputs in, const Attrs& /*attrs*/) {
  const Tensor& g = in[0];
  const Tensor& y = in[1];
  return {g - chain_mul(row_sum(g), exp(y))};
}

Shape one_per_row(const Tensor& x) { return reduced_shape(x.shape(), x.dim() - 1, true); }

Specs check_logsumexp(Inputs in, const Attrs& /*attrs*/) {
  return one_output(one_per_row(in[0]), in[0].dtype());
}

Tensors logsumexp_composite(Inputs in, const Attrs& /*attrs*/) {
  const Tensor peak = row_peak(in[0]);
  const Tensor shift = where(isinf(peak), 0, peak);
  return {log(row_sum(exp(in[0] - shift))) + shift};
}

Specs check_logsumexp_grad(Inputs in, const Attrs& /*attrs*/) {
  require_like("g", in[0], one_per_row(in[1]), in[1].dtype());
  return one_output(in[1].shape(), in[1].dtype());
}

// exp(x - y) would serve, but for large x it inherits the rounding of y.
Tensors logsumexp_grad_composite(Inputs in, const Attrs& /*attrs*/) {
  const Tensor& g = in[0];
  const Tensor& x = in[1];
  const Tensor peak = row_peak(as_constant(x));
  const Tensor is_empty = peak == -INFINITY;
  return {chain_mul(where(is_empty, 0, g), softmax(where(is_empty, 0, limit_logits(x, peak)), -1))};
}

Op backward_row(const char* name, const char* signature, decltype(Primitive::check) check,
                decltype(Primitive::composite) composite, std::uint32_t traits = 0) {
  return {.name = name,
          .function = {signature, invoke_directly},
          .traits = kBackward | traits,
          .dtypes = kFloats,
          .primitive = {.check = check, .composite = composite, .batch = batch_along}};
}

template <Tensor (*Softmax)(const Tensor&, std::int64_t, const SoftmaxOptions&)>
Tensor softmax_in(const Tensor& x, std::int64_t dim, MaybeDType dtype) {
  return Softmax(x, dim, {dtype});
}

template <Name GradName>
void from_output(RuleCall& r) {
  r.give(0, call(op<GradName>(), {r.grad(), r.output()}));
}

}  // namespace

Tensor softmax(const Tensor& x, std::int64_t dim, const SoftmaxOptions& options) {
  return along(op<"softmax">(), op<"group_softmax">(), x, dim, options.dtype);
}
Tensor log_softmax(const Tensor& x, std::int64_t dim, const SoftmaxOptions& options) {
  return along(op<"log_softmax">(), op<"group_log_softmax">(), x, dim, options.dtype);
}

Tensor logsumexp(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  const CallScope scope("logsumexp");
  const Dims wrapped = wrap_dims(dims, x.dim());
  return reshape(
      call(op<"logsumexp">(), {merged_last(inexact(as_asked(x, options.dtype)), wrapped)}),
      reduced_shape(x.shape(), wrapped, options.keepdim));
}

Ops detail::softmax_ops() {
  return {
      {.name = "softmax",
       .function = {"x, dim, dtype=None", bind<softmax_in<softmax>>(), sparse_forms::softmax},
       .dtypes = kFloats,
       .primitive = {.check = check_alike,
                     .composite = softmax_composite,
                     .saves = save_output,
                     .backward = from_output<"softmax_grad">,
                     .batch = batch_along}},
      backward_row("softmax_grad", "g, y", check_alike, softmax_grad_composite),
      {.name = "log_softmax",
       .function = {"x, dim, dtype=None", bind<softmax_in<log_softmax>>(),
                    sparse_forms::log_softmax},
       .dtypes = kFloats,
       .primitive = {.check = check_alike,
                     .composite = log_softmax_composite,
                     .saves = save_output,
                     .backward = from_output<"log_softmax_grad">,
                     .batch = batch_along}},
      backward_row("log_softmax_grad", "g, y", check_alike, log_softmax_grad_composite),
      {.name = "logsumexp",
       .function = {"x, dim=None, keepdim=False", bind<reduce_with<logsumexp>>()},
       .dtypes = kFloats,
       .primitive = {.check = check_logsumexp,
                     .composite = logsumexp_composite,
                     .saves = save_inputs,
                     .backward =
                         [](RuleCall& r) {
                           r.give(0, call(op<"logsumexp_grad">(), {r.grad(), r.input(0)}));
                         },
                     .batch = batch_along}},
      backward_row("logsumexp_grad", "g, x", check_logsumexp_grad, logsumexp_grad_composite,
                   kSaturating),
  };
}

}  // namespace twingrad
