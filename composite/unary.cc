// Elementwise ops of one tensor. For most, one formula in kernels/math/unary.inc gives the backward
// kernel and, run on tensors, its composite; finite differences are the independent check.
#include "twingrad/composite/unary.h"

#include <algorithm>
#include <cmath>

#include "twingrad/composite/family.h"
#include "twingrad/kernels/math/formula.h"

namespace twingrad {

using namespace detail;

Tensor sigmoid(const Tensor& x) { return call(op<"sigmoid">(), {x}); }
Tensor logsigmoid(const Tensor& x) { return call(op<"logsigmoid">(), {x}); }
Tensor relu(const Tensor& x) { return call(op<"relu">(), {x}); }
Tensor relu6(const Tensor& x) { return call(op<"relu6">(), {x}); }
Tensor silu(const Tensor& x) { return call(op<"silu">(), {x}); }

Tensor softplus(const Tensor& x, const SoftplusOptions& options) {
  const CallScope scope("softplus");
  if (options.beta == 1) return call(op<"softplus">(), {x});
  if (options.beta == 0) fail(ErrorCode::kInvalidArgument, "beta must not be 0");
  // Far beyond the last trace of curvature, beta x alone might overflow.
  const Tensor scaled = widened(x) * options.beta;
  return cast(where(scaled > 1000, x, softplus(scaled) / options.beta), inexact(x).dtype());
}

Tensor leaky_relu(const Tensor& x, const LeakyReluOptions& options) {
  return call(op<"leaky_relu">(), {x, Operand(options.negative_slope).tensor()});
}

Tensor elu(const Tensor& x, const EluOptions& options) {
  return call(op<"elu">(), {x, Operand(options.alpha).tensor()});
}

Tensor gelu(const Tensor& x, const GeluOptions& options) {
  const CallScope scope("gelu");
  return call(options.approximate == GeluApproximation::kTanh ? op<"gelu_tanh">() : op<"gelu">(),
              {x});
}

Tensor clamp(const Tensor& x, const ClampOptions& options) {
  const auto bound = [](const std::optional<Scalar>& b) {
    return b ? Operand(*b).tensor() : Tensor();
  };
  return clamp(x, bound(options.min), bound(options.max));
}

// A NaN bound makes the result NaN, and a NaN element stays one.
Tensor clamp(const Tensor& x, const Operand& min, const Operand& max) {
  const CallScope scope("clamp");
  const Tensor& low = min.tensor();
  const Tensor& high = max.tensor();
  if (!low.defined() && !high.defined()) fail(ErrorCode::kInvalidArgument, "needs a min or a max");
  const auto bounded = [](const Tensor& y, const Tensor& is_beyond, const Tensor& bound) {
    if (!array_of(bound).is_weak()) return where(logical_or(is_beyond, isnan(bound)), bound, y);
    return where(std::isnan(number_in(array_of(bound)).real()) ? ones_like(is_beyond) : is_beyond,
                 bound, y);
  };
  const Tensor y = low.defined() ? bounded(x, x < low, low) : x;
  return high.defined() ? bounded(y, y > high, high) : y;
}

namespace detail {
namespace {

#include "twingrad/kernels/math/unary.inc"

template <class... Params, std::size_t... Input>
Tensor spread(Tensor (*formula)(Params...), Inputs in, std::index_sequence<Input...> /*inputs*/) {
  return formula(in[Input]...);
}

template <class... Params>
Tensors run_on_tensors(Tensor (*formula)(Params...), Inputs in) {
  return {spread(formula, in, std::index_sequence_for<Params...>())};
}

template <class F>
Tensors value_composite(Inputs in, const Attrs& /*attrs*/) {
  return run_on_tensors(&F::template value<Tensor>, in);
}

template <class F>
Tensors grad_composite(Inputs in, const Attrs& /*attrs*/) {
  return run_on_tensors(&F::template grad<Tensor>, in);
}

// A second input is a constant parameter.
template <class F>
void unary_rule(Step& s) {
  const Tensor& kept = F::kKept == Keeps::kOutput ? s.output() : s.input(0);
  if constexpr (!F::kHasGradOp) {
    s.give(0, F::template grad<Tensor>(s.grad(), kept));
  } else if (s.input_count() == 1) {
    s.give(0, call_over(op<F::kGradName>(), s.take_grad(), kept));
  } else {
    s.give(0, call(op<F::kGradName>(), {s.grad(), kept, s.input(1)}));
  }
}

// Adds the rows NAME and, if there is one, NAME_grad, and returns the first.
template <class F>
Op& add_unary(Rows& rows, Invoke invoke, const char* signature = "x",
              const char* grad_signature = nullptr) {
  constexpr bool kFromOutput = F::kKept == Keeps::kOutput;
  if (grad_signature == nullptr) grad_signature = kFromOutput ? "g, y" : "g, x";
  const DTypeSet grad_types = F::kTypes.contains(kComplex64) ? kInexact : kFloats;
  if (F::kHasGradOp) {
    rows.push_back(elementwise(F::kGradName.chars, grad_signature, invoke_directly, grad_types,
                               save_inputs, nullptr, kBackward));
    rows.back().composite = grad_composite<F>;
  }
  return rows.emplace_back(elementwise(F::kName.chars, signature, invoke, F::kTypes,
                                       kFromOutput ? save_output : save_inputs, unary_rule<F>,
                                       F::kIsCostly ? kCostly : 0U));
}

// An activation is a fused op, so its value has a composite too.
template <class F, class... Signatures>
void add_activation(Rows& rows, Invoke invoke, Signatures... signatures) {
  add_unary<F>(rows, invoke, signatures...).composite = value_composite<F>;
}

// Networks that take derivatives of their inputs spend much of their time in the second derivative
// of their activation, so the usual ones have a kernel for it: (u, g, kept).
template <class DoubleGrad>
void add_double_grad(Rows& rows, std::string_view first, const char* signature) {
  const auto row =
      std::find_if(rows.begin(), rows.end(), [&](const Op& r) { return r.name == first; });
  row->backward = [](Step& s) {
    if (s.wants(1)) s.give(1, call(op<DoubleGrad::kName>(), {s.grad(), s.input(0), s.input(1)}));
    if (s.wants(0)) s.give(0, call_over(s.op(), s.take_grad(), s.input(1)));
  };
  rows.push_back(elementwise(DoubleGrad::kName.chars, signature, invoke_directly, kFloats,
                             save_nothing, nullptr, kBackward));
  rows.back().composite = value_composite<DoubleGrad>;
}

void abs_rule(Step& s) {
  const Tensor& x = s.input(0);
  if (!is_complex(x.dtype())) return s.give(0, s.grad() * sign(x));
  const Tensor zero = x == 0;
  const Tensor nonzero = where(zero, 1, x);
  s.give(0, s.grad() * where(zero, 0, nonzero / abs(nonzero)));
}

Specs check_real_part(Inputs in, const Attrs& /*attrs*/) {
  return one_output(in[0].shape(), real_type(in[0].dtype()));
}

Op to_real(Op row) {
  row.check = check_real_part;
  return row;
}

Rows rows_with_own_rules() {
  return {
      elementwise(
          "neg", "x", bind<neg>(), kNumbers, save_nothing, [](Step& s) { s.give(0, -s.grad()); },
          kExact),
      elementwise("conj", "x", bind<conj>(), kComplexes, save_nothing,
                  [](Step& s) { s.give(0, conj(s.grad())); }),
      to_real(elementwise("real", "x", bind<real>(), kComplexes, save_nothing, pass_on)),
      to_real(elementwise("imag", "x", bind<imag>(), kComplexes, save_nothing,
                          [](Step& s) { s.give(0, complex(0, s.grad())); })),
      to_real(elementwise("abs", "x", bind<abs>(), kNumbers, save_inputs, abs_rule, kExact)),
      elementwise("sign", "x", bind<sign>(), kReals, save_nothing, zero_gradient),
      elementwise("floor", "x", bind<floor>(), kFloats, save_nothing, zero_gradient),
      elementwise("ceil", "x", bind<ceil>(), kFloats, save_nothing, zero_gradient),
      elementwise("round", "x", bind<round>(), kFloats, save_nothing, zero_gradient),
      predicate("isnan", "x", bind<isnan>(), kAnyType),
      predicate("isinf", "x", bind<isinf>(), kAnyType),
      predicate("isfinite", "x", bind<isfinite>(), kAnyType),
      {.name = "logical_not", .signature = "x", .invoke = bind<logical_not>()},
      {.name = "clamp",
       .signature = "x, min=None, max=None",
       .invoke = bind([](const Tensor& x, const std::optional<Operand>& min,
                         const std::optional<Operand>& max) {
         return clamp(x, min ? min->tensor() : Tensor(), max ? max->tensor() : Tensor());
       }),
       .dtypes = kReals},
  };
}

void add_activations(Rows& rows) {
  add_activation<Sigmoid>(rows, bind<sigmoid>());
  add_activation<LogSigmoid>(rows, bind<logsigmoid>());
  add_activation<Relu>(rows, bind<relu>());
  add_activation<Relu6>(rows, bind<relu6>());
  add_activation<Silu>(rows, bind<silu>());
  add_activation<GeluTanh>(rows, invoke_directly);
  add_activation<Softplus>(
      rows, bind([](const Tensor& x, double beta) { return softplus(x, {beta}); }), "x, beta=1");
  add_activation<LeakyRelu>(
      rows, bind([](const Tensor& x, double slope) { return leaky_relu(x, {slope}); }),
      "x, negative_slope=0.01", "g, x, negative_slope");
  add_activation<Elu>(rows, bind([](const Tensor& x, double alpha) { return elu(x, {alpha}); }),
                      "x, alpha=1", "g, x, alpha");
  add_activation<Gelu>(rows, bind([](const Tensor& x, const std::string& approximate) {
                         return gelu(
                             x, {choice<GeluApproximation>("approximate", approximate,
                                                           {{"none", GeluApproximation::kNone},
                                                            {"tanh", GeluApproximation::kTanh}})});
                       }),
                       "x, approximate=\"none\"");
}

}  // namespace

Rows unary_ops() {
  Rows rows = rows_with_own_rules();
  add_activations(rows);
  add_unary<Reciprocal>(rows, bind<reciprocal>());
  add_unary<Square>(rows, bind<square>());
  add_unary<Sqrt>(rows, bind<sqrt>());
  add_unary<Rsqrt>(rows, bind<rsqrt>());
  add_unary<Exp>(rows, bind<exp>());
  add_unary<Expm1>(rows, bind<expm1>());
  add_unary<Log>(rows, bind<log>());
  add_unary<Log1p>(rows, bind<log1p>());
  add_unary<Sin>(rows, bind<sin>());
  add_unary<Cos>(rows, bind<cos>());
  add_unary<Tan>(rows, bind<tan>());
  add_unary<Asin>(rows, bind<asin>());
  add_unary<Acos>(rows, bind<acos>());
  add_unary<Atan>(rows, bind<atan>());
  add_unary<Sinh>(rows, bind<sinh>());
  add_unary<Cosh>(rows, bind<cosh>());
  add_unary<Asinh>(rows, bind<asinh>());
  add_unary<Acosh>(rows, bind<acosh>());
  add_unary<Atanh>(rows, bind<atanh>());
  add_unary<Erf>(rows, bind<erf>());
  add_unary<Erfc>(rows, bind<erfc>());
  add_unary<Tanh>(rows, bind<tanh>());
  add_double_grad<TanhDoubleGrad>(rows, "tanh_grad", "u, g, y");
  add_double_grad<SiluDoubleGrad>(rows, "silu_grad", "u, g, x");
  for (Op& row : rows) {
    for (const std::string_view name : {"sigmoid_grad", "silu_grad", "gelu_grad", "gelu_tanh_grad",
                                        "logsigmoid_grad", "expm1_grad", "elu_grad"}) {
      if (row.name == name) row.traits |= kSaturating;
    }
  }
  return rows;
}

}  // namespace detail
}  // namespace twingrad
