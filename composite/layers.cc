// The layer_norm op runs along the last dim, and takes eps as its last input.
#include "twingrad/composite/layers.h"

#include <algorithm>
#include <cmath>

#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/statistics.h"

namespace twingrad {

using namespace detail;

namespace {

Tensor row_mean(const Tensor& x) { return mean(x, -1, {.keepdim = true}); }

// Halving x keeps its differences in range, and dividing by a constant scale their squares.
struct Standardized {
  Standardized(const Tensor& x, const Tensor& eps) {
    values = x / 2;
    values = values - row_mean(as_constant(values));
    values = values - row_mean(values);
    const double least = std::sqrt(number_in(array_of(eps)).real()) / 2;
    scale = maximum(norm(as_constant(values), INFINITY, -1, {.keepdim = true}), least);
    values = values / scale;
    inverse = rsqrt(row_mean(square(values)) + square(least / scale));
    values = values * inverse;
  }

  Tensor over_spread(const Tensor& g) const { return chain_div(chain_mul(g, inverse / 2), scale); }

  Tensor scale;
  Tensor inverse;
  Tensor values;
};

void require_row(const char* name, const Tensor& parameter, const Tensor& x) {
  if (parameter.defined()) require_like(name, parameter, {x.size(-1)}, x.dtype());
}

Specs check_layer_norm(Inputs in, const Attrs& /*attrs*/) {
  require_row("the weight", in[1], in[0]);
  require_row("the bias", in[2], in[0]);
  return one_output(in[0].shape(), in[0].dtype());
}

Tensors layer_norm_composite(Inputs in, const Attrs& /*attrs*/) {
  const Tensor y = weighted(Standardized(in[0], in[3]).values, in[1]);
  return {in[2].defined() ? y + in[2] : y};
}

void layer_norm_rule(RuleCall& r) {
  r.give(2, r.grad());
  if (!r.wants(0) && !r.wants(1)) return;
  Tensors gradients =
      call_all(op<"layer_norm_grad">(), {r.grad(), r.input(0), r.input(1), r.input(3)},
               {.wanted = r.wanted()});
  r.give(0, std::move(gradients[0]));
  r.give(1, std::move(gradients[1]));
}

// The kernel takes one weight and one bias for all its rows.
Tensors batch_layer_norm(const BatchCall& b) {
  if (b.maps_only_first(1)) return batch_first<1>(b);
  const std::int64_t rank = b.sample_rank(0);
  const Tensor y = weighted(call(b.op, {widened(b.inputs[0]), Tensor(), Tensor(), b.inputs[3]}),
                            b.aligned(1, rank));
  return {cast(b.inputs[2].defined() ? y + b.aligned(2, rank) : y, b.inputs[0].dtype())};
}

Specs check_layer_norm_grad(Inputs in, const Attrs& attrs) {
  require_row("the weight", in[2], in[1]);
  Specs specs = check_alike({in[0], in[1]}, attrs);
  specs.push_back(specs[0]);
  return specs;
}

// With h = g weight: dx = (h - mean(h) - x̂ mean(h x̂)) / spread. The engine sums g x̂ for the weight.
Tensors layer_norm_grad_composite(Inputs in, const Attrs& /*attrs*/) {
  const Standardized x(in[1], in[3]);
  Tensor h = in[2].defined() ? chain_mul(in[0], in[2]) : in[0];
  const Tensor along_x = row_mean(chain_mul(h, x.values));
  h = h - row_mean(h);
  h = h - chain_mul(along_x, x.values);
  h = x.over_spread(h);
  return {h, chain_mul(in[0], x.values)};
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight,
                  const Tensor& bias, const LayerNormOptions& options) {
  const CallScope scope("layer_norm");
  const std::int64_t first = x.dim() - rank(normalized_shape);
  if (normalized_shape.empty() || first < 0 ||
      !std::equal(normalized_shape.begin(), normalized_shape.end(), x.shape().begin() + first)) {
    fail(ErrorCode::kShape, "shape ", x.shape(), " does not end in the normalized shape ",
         normalized_shape);
  }
  if (!(options.eps >= 0)) fail(ErrorCode::kInvalidArgument, "eps must be 0 or more");
  const bool merges = normalized_shape.size() > 1;
  const auto as_row = [&](const char* name, const Tensor& parameter) {
    if (parameter.defined()) require_like(name, parameter, normalized_shape, x.dtype());
    return parameter.defined() && merges ? flatten(parameter) : parameter;
  };
  const Tensor y =
      call(op<"layer_norm">(), {merges ? flatten(x, {first}) : x, as_row("the weight", weight),
                                as_row("the bias", bias), Operand(options.eps).tensor()});
  return merges ? reshape(y, x.shape()) : y;
}

Tensor dropout(const Tensor& x, const DropoutOptions& options) {
  const CallScope scope("dropout");
  if (!(options.p >= 0 && options.p <= 1)) {
    fail(ErrorCode::kInvalidArgument, "p must lie in [0, 1], got ", options.p);
  }
  require_dtype(x.dtype(), kInexact);
  // A copy, so that writing to the result means the same in training and in evaluation.
  if (!options.training || options.p == 0) return clone(x);
  const Tensor dropped = rand(x.shape(), {.device = x.device()}) < options.p;
  return where(dropped, 0, options.p == 1 ? x : x / (1 - options.p));
}

Ops detail::layer_ops() {
  return {
      {.name = "layer_norm",
       .function = {"x, normalized_shape, weight=None, bias=None, eps=1e-5",
                    bind([](const Tensor& x, const Shape& shape, const MaybeTensor& weight,
                            const MaybeTensor& bias,
                            double eps) { return layer_norm(x, shape, weight, bias, {eps}); })},
       .dtypes = kFloats,
       .primitive = {.optional = input_bit(1) | input_bit(2),
                     .check = check_layer_norm,
                     .composite = layer_norm_composite,
                     .saves =
                         [](InputMask required) { return save_inputs(required) & ~input_bit(2); },
                     .backward = layer_norm_rule,
                     .batch = batch_layer_norm}},
      {.name = "layer_norm_grad",
       .function =
           {"g, x, weight, eps",
            bind([](const Tensor& g, const Tensor& x, const MaybeTensor& weight, double eps) {
              x.size(-1);  // Refuses a 0-d tensor.
              return call_all(op<"layer_norm_grad">(), {g, x, weight, Operand(eps).tensor()});
            })},
       .traits = kBackward,
       .dtypes = kFloats,
       .primitive = {.optional = input_bit(2),
                     .check = check_layer_norm_grad,
                     .composite = layer_norm_grad_composite,
                     .batch = batch_first<2>}},
      {.name = "dropout",
       .function = {"x, p=0.5, training=True", bind([](const Tensor& x, double p, bool training) {
                      return dropout(x, {p, training});
                    })},
       .traits = kRandom,
       .dtypes = kInexact},
  };
}

}  // namespace twingrad
