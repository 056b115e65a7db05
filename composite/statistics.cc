#include "twingrad/composite/statistics.h"

#include <algorithm>
#include <cmath>

#include "twingrad/composite/family.h"

namespace twingrad {

using namespace detail;

namespace {

constexpr ReduceOptions kKeep{.keepdim = true};

struct Deviations {
  // The second pass removes the rounding error of the first mean, so a constant gives exact zeros.
  Deviations(const Tensor& x, const Dims& dims, double correction) {
    require_dtype(x.dtype(), kFloats);
    const Tensor wide = widened(x);
    const Tensor shifted = wide - mean(as_constant(wide), dims, kKeep);
    values = shifted - mean(shifted, dims, kKeep);
    for (const std::int64_t dim : wrap_dims(dims, x.dim()))
      count *= static_cast<double>(x.size(dim));
    freedom = std::max(count - correction, 0.0);
  }

  Tensor unless_empty(const Tensor& spread) const { return count > 0 ? spread : spread * NAN; }

  Tensor values;
  double count = 1;
  double freedom = 0;
};

// |x|^p. Even powers avoid `abs`, whose kink would cost them their derivatives at 0.
Tensor powers(const Tensor& x, double p) {
  if (std::fmod(p, 2) != 0) return pow(abs(x), p);
  if (!is_complex(x.dtype())) return pow(x, p);
  return pow(square(real(x)) + square(imag(x)), p / 2);
}

double order_in(const Tensor& p) { return number_in(array_of(p)).real(); }

// (x, p). A power beyond the first could leave the range, so x is then divided by its leading
// element.
Tensors norm_composite(Inputs in, const Attrs& attrs) {
  const double p = order_in(in[1]);
  const auto root_of_sum = [&](const Tensor& x) {
    return pow(sum(powers(x, p), attrs.dims, kKeep), 1 / p);
  };
  if (std::abs(p) <= 1) return {reshape(root_of_sum(in[0]), attrs.shape)};
  const Tensor leading = (p > 0 ? amax : amin)(abs(in[0]), attrs.dims, kKeep);
  const Tensor scale = where(logical_or(leading == 0, isinf(leading)), 1, leading);
  return {reshape(root_of_sum(in[0] / scale) * scale, attrs.shape)};
}

// g u |u|^(p-2) with u = x / norm, and 0 where the norm is. For p < 2, u may leave the range where
// its power does not, so that is taken from the root of u.
void norm_rule(RuleCall& r) {
  const double p = order_in(r.input(1));
  const Tensor& x = r.input(0);
  const Shape kept = reduced_shape(x.shape(), r.attrs().dims, true);
  const Tensor is_zero = reshape(r.output(), kept) == 0;
  const Tensor y = where(is_zero, 1, reshape(r.output(), kept));
  const Tensor g = where(is_zero, 0, reshape(r.grad(), kept));
  if (p < 2) {
    const Tensor nonzero = where(x == 0, 1, x);
    const Tensor size = abs(nonzero);
    const Tensor direction = is_complex(x.dtype()) ? nonzero / size : sign(nonzero);
    return r.give(
        0, chain_mul(chain_pow(where(x == 0, 0, g), sqrt(size) / sqrt(y), 2 * (p - 1)), direction));
  }
  const Tensor u = x / y;
  const bool has_kink = !is_complex(x.dtype()) && std::fmod(p, 2) != 0;
  r.give(0, chain_mul(g, p == 2     ? u
                         : has_kink ? sign(u) * pow(abs(u), p - 1)
                                    : u * powers(u, p - 2)));
}

Tensor squared_norm(Inputs in, const Attrs& attrs) {
  if (order_in(in[1]) != 2) return {};
  return reshape(sum(powers(in[0], 2), attrs.dims, kKeep), attrs.shape);
}

Tensor wide_norm(const Tensor& x, double p, const Dims& dims, const ReduceOptions& options) {
  if (p == 1 || x.numel() == 0) return sum(abs(x), dims, options);
  if (std::isinf(p)) return (p > 0 ? amax : amin)(abs(x), dims, options);
  if (p == 0) return sum(where(isnan(x), 1, sign(abs(x))), dims, options);
  Attrs attrs{.dims = wrap_dims(dims, x.dim())};
  attrs.shape = reduced_shape(x.shape(), attrs.dims, options.keepdim);
  // The root 1 / p magnifies the rounding of the powers, and of the exponent itself.
  return call(op<"norm">(), {p < 2 ? in_widest(x) : x, Operand(p).tensor()}, attrs);
}

template <Tensor (*Spread)(const Tensor&, const Dims&, const VarOptions&)>
Tensor spread_with(const Tensor& x, const Dims& dims, double correction, bool keepdim,
                   bool unbiased) {
  return Spread(x, dims, {unbiased ? correction : 0, keepdim});
}

}  // namespace

Tensor var(const Tensor& x, const Dims& dims, const VarOptions& options) {
  const CallScope scope("var");
  const Deviations d(x, dims, options.correction);
  return cast(d.unless_empty(sum(d.values * (d.values / d.freedom), dims, {options.keepdim})),
              x.dtype());
}

Tensor std(const Tensor& x, const Dims& dims, const VarOptions& options) {
  const CallScope scope("std");
  require_dtype(x.dtype(), kFloats);
  const Deviations d(widened(x) / 2, dims, options.correction);  // Halves differ by no more than x.
  return cast(d.unless_empty(norm(d.values / std::sqrt(d.freedom / 4), 2, dims, {options.keepdim})),
              x.dtype());
}

Tensor norm(const Tensor& x, double p, const Dims& dims, const ReduceOptions& options) {
  const CallScope scope("norm");
  if (options.dtype) return norm(cast(x, *options.dtype), p, dims, {options.keepdim});
  require_dtype(x.dtype(), kInexact);
  if (std::isnan(p)) fail(ErrorCode::kInvalidArgument, "p must not be NaN");
  return cast(wide_norm(widened(x), p, dims, options), real_type(x.dtype()));
}

Tensor normalize(const Tensor& x, const NormalizeOptions& options) {
  const CallScope scope("normalize");
  require_dtype(x.dtype(), kInexact);
  const Tensor wide = widened(x);
  const Tensor size = norm(wide, options.p, options.dim, kKeep);
  return cast(wide / where(size < options.eps, options.eps, size), x.dtype());
}

Tensor any(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  const CallScope scope("any");
  const Tensor flags = cast(as_asked(x, options.dtype), kBool);
  return x.numel() == 0 ? sum(flags, dims, {options.keepdim}) != 0
                        : amax(flags, dims, {options.keepdim});
}

Tensor all(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  const CallScope scope("all");
  return logical_not(any(logical_not(as_asked(x, options.dtype)), dims, {options.keepdim}));
}

Ops detail::statistics_ops() {
  return {
      {.name = "var",
       .function = {"x, dim=None, correction=1, keepdim=False, unbiased=True",
                    bind<spread_with<var>>()},
       .dtypes = kFloats},
      {.name = "std",
       .function = {"x, dim=None, correction=1, keepdim=False, unbiased=True",
                    bind<spread_with<twingrad::std>>()},
       .dtypes = kFloats},
      {.name = "norm",
       .function = {"x, p=2, dim=None, keepdim=False, dtype=None",
                    bind([](const Tensor& x, double p, const Dims& dims, bool keepdim,
                            MaybeDType dtype) {
                      return norm(x, p, dims, {keepdim, dtype});
                    })},
       .dtypes = kInexact,
       .primitive = {.check =
                         [](Inputs in, const Attrs& attrs) {
                           return one_output(attrs.shape, real_type(in[0].dtype()));
                         },
                     .composite = norm_composite,
                     .saves = save_everything,
                     .backward = norm_rule,
                     .batch = batch_along,
                     .reach = reach_over_dims,
                     .smooth_square = squared_norm}},
      {.name = "normalize",
       .function = {"x, p=2, dim=1, eps=1e-12",
                    bind([](const Tensor& x, double p, const Dims& dims, double eps) {
                      return normalize(x, {p, dims, eps});
                    })},
       .dtypes = kInexact},
      // The root of a sum of squares, which like `norm` has derivatives 0 at 0.
      building_block(elementwise(
          "flat_sqrt", {"x", invoke_directly}, kFloats,
          {.composite = [](Inputs in, const Attrs& /*attrs*/) -> Tensors { return {sqrt(in[0])}; },
           .saves = save_everything,
           .backward =
               [](RuleCall& r) {
                 r.give(0, chain_div(where(r.output() == 0, 0, r.grad()), 2 * r.output()));
               },
           .smooth_square = [](Inputs in, const Attrs& /*attrs*/) { return in[0]; },
           .domain = Interval{0, INFINITY}})),
      {.name = "any", .function = {"x, dim=None, keepdim=False", bind<reduce_with<any>>()}},
      {.name = "all", .function = {"x, dim=None, keepdim=False", bind<reduce_with<all>>()}},
  };
}

}  // namespace twingrad
