// Elementwise ops of one tensor. Most rows are generated from the formulas in
// kernels/math/unary.inc. One formula gives the backward kernel and, run on tensors, its composite;
// finite differences are the independent check.
#include "twingrad/composite/unary.h"

#include <cmath>

#include "twingrad/composite/elementwise/elementary.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/sparse/forms.h"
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
void unary_rule(RuleCall& r) {
  const Tensor& kept = F::kKept == Keeps::kOutput ? r.output() : r.input(0);
  if constexpr (!F::kHasGradOp) {
    r.give(0, F::template grad<Tensor>(r.grad(), kept));
  } else if (r.input_count() == 1) {
    r.give(0, call_over(op<F::kGradName>(), r.take_grad(), kept));
  } else {
    r.give(0, call(op<F::kGradName>(), {r.grad(), kept, r.input(1)}));
  }
}

// Networks that take derivatives of their inputs spend much of their time in the second derivative
// of their activation, so the usual ones have a kernel for it: (u, g, kept).
template <class DoubleGrad>
void double_grad_rule(RuleCall& r) {
  if (r.wants(1)) r.give(1, call(op<DoubleGrad::kName>(), {r.grad(), r.input(0), r.input(1)}));
  if (r.wants(0)) r.give(0, call_over(r.op(), r.take_grad(), conj(r.input(1))));
}

Argument invoke_unary(const Arguments& arguments) {
  return call(arguments.op(), {arguments.get<Tensor>(0)});
}

// A formula's function takes one tensor, unless it is among the overloads below.
template <class F>
PublicFunction function_of(F /*formula*/) {
  return {"x", invoke_unary};
}

PublicFunction function_of(Square /*formula*/) {
  return {"x", bind([](const Tensor& x) { return square(x); })};
}
PublicFunction function_of(Softplus /*formula*/) {
  return {"x, beta=1", bind([](const Tensor& x, double beta) { return softplus(x, {beta}); })};
}

PublicFunction function_of(LeakyRelu /*formula*/) {
  return {"x, negative_slope=0.01",
          bind([](const Tensor& x, double slope) { return leaky_relu(x, {slope}); })};
}

PublicFunction function_of(Elu /*formula*/) {
  return {"x, alpha=1", bind([](const Tensor& x, double alpha) { return elu(x, {alpha}); })};
}

PublicFunction function_of(Gelu /*formula*/) {
  return {"x, approximate=\"none\"", bind([](const Tensor& x, const std::string& approximate) {
            return gelu(x, {choice<GeluApproximation>("approximate", approximate,
                                                      {{"none", GeluApproximation::kNone},
                                                       {"tanh", GeluApproximation::kTanh}})});
          })};
}

template <class F>
constexpr const char* kGradSignature = F::kKept == Keeps::kOutput ? "g, y" : "g, x";
template <>
constexpr const char* kGradSignature<LeakyRelu> = "g, x, negative_slope";
template <>
constexpr const char* kGradSignature<Elu> = "g, x, alpha";

Op keeping_zero(Op row) {
  row.traits |= kKeepsZero;
  row.function.invoke_sparse = sparse_forms::on_values;
  return row;
}

template <class F>
Op value_row() {
  Op row = elementwise(F::kName.chars, function_of(F()), F::kTypes,
                       {.saves = F::kKept == Keeps::kOutput ? save_output : save_inputs,
                        .backward = unary_rule<F>,
                        .cost = F::kCost,
                        .domain = Interval{F::kLow, F::kHigh}});
  if constexpr (F::kHasComposite) row.primitive.composite = value_composite<F>;
  if constexpr (std::is_same_v<F, GeluTanh>) row = building_block(row);  // `gelu` calls it.
  return F::kKeepsZero ? keeping_zero(row) : row;
}

// Adds the row of NAME_grad, and that of its own backward op if it has one.
template <class F>
void add_grad_rows(Ops& rows) {
  constexpr bool kFromOutput = F::kKept == Keeps::kOutput;
  constexpr Interval kDomain{F::kLow, F::kHigh};
  Primitive grad{.composite = grad_composite<F>, .saves = save_inputs, .domain = kDomain};
  using DoubleGrad = typename F::DoubleGrad;
  if constexpr (!std::is_void_v<DoubleGrad>) {
    grad.backward = double_grad_rule<DoubleGrad>;
    rows.push_back(
        elementwise(DoubleGrad::kName.chars, {kFromOutput ? "u, g, y" : "u, g, x", invoke_directly},
                    DoubleGrad::kTypes,
                    {.composite = value_composite<DoubleGrad>, .domain = kDomain}, kBackward));
  }
  rows.push_back(elementwise(F::kGradName.chars, {kGradSignature<F>, invoke_directly},
                             F::kTypes.contains(kComplex64) ? kInexact : kFloats, grad,
                             kBackward | (F::kSaturates ? kSaturating : 0U)));
}

// A formula without a `grad` is among `rows_with_own_rules`, or is another one's `DoubleGrad`.
template <class F>
void add_rows_of(Ops& rows) {
  if constexpr (requires { F::kGradName; }) {
    rows.push_back(value_row<F>());
    if constexpr (F::kHasGradOp) add_grad_rows<F>(rows);
  }
}

template <class... F>
void add_generated_rows(Ops& rows, FormulaList<F...> /*formulas*/) {
  (add_rows_of<F>(rows), ...);
}

void abs_rule(RuleCall& r) {
  const Tensor& x = r.input(0);
  if (!is_complex(x.dtype())) return r.give(0, chain_mul(r.grad(), sign(x)));
  const Tensor zero = x == 0;
  const Tensor nonzero = where(zero, 1, x);
  r.give(0, chain_mul(r.grad(), where(zero, 0, nonzero / abs(nonzero))));
}

Tensor squared_abs(Inputs in, const Attrs& /*attrs*/) {
  return is_complex(in[0].dtype()) ? square(real(in[0])) + square(imag(in[0])) : square(in[0]);
}

Specs check_real_part(Inputs in, const Attrs& /*attrs*/) {
  return one_output(in[0].shape(), real_type(in[0].dtype()));
}

Ops rows_with_own_rules() {
  return {
      keeping_zero(elementwise("neg", {"x", invoke_unary}, kNumbers,
                               {.backward = [](RuleCall& r) { r.give(0, -r.grad()); },
                                .cost = Cost::kTrivial,
                                .proportional = 1},
                               kExact | kNegation)),
      keeping_zero(elementwise("abs", {"x", invoke_unary}, kNumbers,
                               {.check = check_real_part,
                                .saves = save_inputs,
                                .backward = abs_rule,
                                .smooth_square = squared_abs},
                               kExact)),
      keeping_zero(elementwise("sign", {"x", invoke_unary}, kReals, {.backward = zero_gradient})),
      elementwise("conj", {"x", bind<conj>()}, kComplexes,
                  {.backward = [](RuleCall& r) { r.give(0, conj(r.grad())); }}),
      elementwise("real", {"x", bind<real>()}, kComplexes,
                  {.check = check_real_part, .backward = pass_on}),
      elementwise("imag", {"x", bind<imag>()}, kComplexes,
                  {.check = check_real_part,
                   .backward = [](RuleCall& r) { r.give(0, complex(0, r.grad())); }}),
      elementwise("floor", {"x", bind<floor>()}, kFloats, {.backward = zero_gradient}),
      elementwise("ceil", {"x", bind<ceil>()}, kFloats, {.backward = zero_gradient}),
      elementwise("round", {"x, decimals=0", bind([](const Tensor& x, std::int64_t decimals) {
                              return round(x, {decimals});
                            })},
                  kFloats, {.backward = zero_gradient}),
      predicate("isnan", "x", bind<isnan>(), kAnyType),
      predicate("isinf", "x", bind<isinf>(), kAnyType),
      predicate("isfinite", "x", bind<isfinite>(), kAnyType),
      {.name = "logical_not", .function = {"x", bind<logical_not>()}},
      {.name = "clamp",
       .function = {"x, min=None, max=None",
                    bind([](const Tensor& x, const std::optional<Operand>& min,
                            const std::optional<Operand>& max) {
                      return clamp(x, min ? min->tensor() : Tensor(),
                                   max ? max->tensor() : Tensor());
                    })},
       .dtypes = kReals},
  };
}

}  // namespace

Ops unary_ops() {
  Ops rows = rows_with_own_rules();
  add_generated_rows(rows, UnaryFormulas{});
  return rows;
}

}  // namespace detail
}  // namespace twingrad
