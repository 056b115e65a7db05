// The losses that compare an input with its target element by element.
#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/autograd/primitives/smooth_square.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/losses/reduced.h"
#include "twingrad/composite/unary.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

// The loss's dtype.
DType check_pairing(const Tensor& input, const Tensor& target) {
  const DType dtype = result_type({input, target});
  require_dtype(dtype, kFloats);
  if (const int64_t pairs = checked_numel(broadcast_shapes(input.shape(), target.shape()));
      pairs > std::max(input.numel(), target.numel())) {
    fail(ErrorCode::kShape, "shapes ", input.shape(), " and ", target.shape(),
         " would compare each input with every target; reshape one to match the other");
  }
  return dtype;
}

// `logarithms(x)` gives those of the two classes' probabilities, so neither cancels against the
// other.
template <class Logarithms>
Tensor two_class_loss(const Tensor& input, const Tensor& target,
                      const BinaryCrossEntropyOptions& options, const Logarithms& logarithms) {
  require_dtype(input.dtype(), kFloats);
  require_dtype(target.dtype(), kOrdered);
  if (target.shape() != input.shape()) {
    fail(ErrorCode::kShape, "the input has shape ", input.shape(), ", but the target ",
         target.shape());
  }
  const auto [negative, positive] = logarithms(widened(input));
  const Tensor t = cast(target, positive.dtype());
  const Tensor losses = priced(negative, t - 1) - priced(priced(positive, t), options.pos_weight);
  return cast(reduced(priced(losses, options.weight), options.reduction), input.dtype());
}

template <Tensor (*Loss)(const Tensor&, const Tensor&, const MseOptions&)>
Op distance_row(const char* name) {
  return {.name = name,
          .function = {"input, target, reduction=\"mean\"",
                       bind([](const Tensor& input, const Tensor& target,
                               const std::string& reduction) {
                         return Loss(input, target, {reduction_named(reduction)});
                       })},
          .dtypes = kFloats};
}

template <Tensor (*Loss)(const Tensor&, const Tensor&, const BinaryCrossEntropyOptions&)>
Op two_class_row(const char* name) {
  return {
      .name = name,
      .function = {"input, target, weight=None, reduction=\"mean\", pos_weight=None",
                   bind([](const Tensor& input, const Tensor& target, const MaybeTensor& weight,
                           const std::string& reduction, const MaybeTensor& pos_weight) {
                     return Loss(input, target, {weight, reduction_named(reduction), pos_weight});
                   })},
      .dtypes = kFloats};
}

}  // namespace

Tensor mse_loss(const Tensor& input, const Tensor& target, const MseOptions& options) {
  const CallScope scope("mse_loss");
  const DType dtype = check_pairing(input, target);
  const Tensor errors = widened(input) - widened(target);
  return cast(options.reduction == Reduction::kMean && !is_kinked(errors)
                  ? mean_square(errors)
                  : reduced(square(errors), options.reduction),
              dtype);
}

Tensor l1_loss(const Tensor& input, const Tensor& target, const L1Options& options) {
  const CallScope scope("l1_loss");
  const DType dtype = check_pairing(input, target);
  return cast(reduced(abs(widened(input) - widened(target)), options.reduction), dtype);
}

Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberOptions& options) {
  const CallScope scope("huber_loss");
  const DType dtype = check_pairing(input, target);
  const double delta = options.delta;
  if (!(delta > 0)) fail(ErrorCode::kInvalidArgument, "delta must be above 0, got ", delta);
  const Tensor errors = widened(input) - widened(target);
  const Tensor size = abs(errors);
  return cast(reduced(where(size < delta, errors * (errors / 2), delta * (size - delta / 2)),
                      options.reduction),
              dtype);
}

Tensor kl_div(const Tensor& input, const Tensor& target, const KlDivOptions& options) {
  const CallScope scope("kl_div");
  const DType dtype = check_pairing(input, target);
  const Tensor t = cast(target, compute_type(dtype));
  const Tensor share = options.log_target ? exp(t) : t;
  const Tensor gap = (options.log_target ? t : log(where(t == 0, 1, t))) - widened(input);
  return cast(
      reduced(share * where(logical_and(share == 0, !isfinite(gap)), 0, gap), options.reduction),
      dtype);
}

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options) {
  const CallScope scope("binary_cross_entropy_with_logits");
  return two_class_loss(input, target, options,
                        [](const Tensor& x) { return std::pair(logsigmoid(-x), logsigmoid(x)); });
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const BinaryCrossEntropyOptions& options) {
  const CallScope scope("binary_cross_entropy");
  return two_class_loss(input, target, options, [](const Tensor& x) {
    const Tensor p = x * where(logical_or(x<0, x> 1), NAN, ones_like(x));
    return std::pair(clamp(log1p(-p), {.min = -100}), clamp(log(p), {.min = -100}));
  });
}

Ops detail::loss_ops() {
  return {
      distance_row<mse_loss>("mse_loss"),
      distance_row<l1_loss>("l1_loss"),
      two_class_row<binary_cross_entropy_with_logits>("binary_cross_entropy_with_logits"),
      two_class_row<binary_cross_entropy>("binary_cross_entropy"),
      {.name = "huber_loss",
       .function = {"input, target, reduction=\"mean\", delta=1",
                    bind([](const Tensor& input, const Tensor& target, const std::string& reduction,
                            double delta) {
                      return huber_loss(input, target, {reduction_named(reduction), delta});
                    })},
       .dtypes = kFloats},
      {.name = "kl_div",
       .function = {"input, target, reduction=\"mean\", log_target=False",
                    bind([](const Tensor& input, const Tensor& target, const std::string& reduction,
                            bool log_target) {
                      return kl_div(input, target, {reduction_named(reduction), log_target});
                    })},
       .dtypes = kFloats},
  };
}

}  // namespace twingrad
