#include "twingrad/composite/loss.h"

#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/softmax.h"
#include "twingrad/composite/unary.h"

namespace twingrad {

using namespace detail;

namespace {

Tensor reduced(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::kNone) return losses;
  return reduction == Reduction::kSum ? sum(losses) : mean(losses);
}

// The cross_entropy op has the classes along the last dim, and checked labels.

Tensor checked_labels(const Tensor& labels, const Tensor& logits) {
  return checked_index(labels, logits.size(-1));
}

Tensor one_hot(const Tensor& labels, std::int64_t classes) {
  return unsqueeze(labels, -1) == positions(classes, labels);
}

Tensor at_labels(const Tensor& x, const Tensor& labels) {
  return sum(where(one_hot(labels, x.size(-1)), x, 0), -1);
}

Shape row_shape(const Tensor& logits) {
  return reduced_shape(logits.shape(), logits.dim() - 1, false);
}

Specs check_cross_entropy(Inputs in, const Attrs& /*attrs*/) {
  require_like("the labels", in[1], row_shape(in[0]), kInt64);
  return one_output(in[1].shape(), in[0].dtype());
}

Tensors cross_entropy_composite(Inputs in, const Attrs& /*attrs*/) {
  return {-at_labels(log_softmax(in[0], -1), in[1])};
}

void cross_entropy_rule(RuleCall& r) {
  r.give(0, call(op<"cross_entropy_grad">(), {r.grad(), r.input(0), r.input(1)}));
}

Specs check_cross_entropy_grad(Inputs in, const Attrs& attrs) {
  require_like("g", in[0], check_cross_entropy({in[1], in[2]}, attrs)[0].shape, in[1].dtype());
  return one_output(in[1].shape(), in[1].dtype());
}

Tensors cross_entropy_grad_composite(Inputs in, const Attrs& /*attrs*/) {
  const Tensor& logits = in[1];
  return {unsqueeze(in[0], -1) * (softmax(logits, -1) - one_hot(in[2], logits.size(-1)))};
}

Tensor classes_last(const Tensor& x) { return x.dim() <= 2 ? x : merged_last(x, 1); }

Tensor loss_of_probabilities(const Tensor& logits, const Tensor& probabilities,
                             const CrossEntropyOptions& options) {
  if (options.ignore_index) {
    fail(ErrorCode::kInvalidArgument, "ignore_index needs labels, not probabilities");
  }
  const double smoothing = options.label_smoothing;
  const Tensor mixed =
      probabilities * (1 - smoothing) + smoothing / static_cast<double>(logits.size(-1));
  // A class with no probability costs nothing, even if it is masked out.
  const Tensor log_p = log_softmax(logits, -1);
  const Tensor terms = mixed * where(logical_and(mixed == 0, isinf(log_p)), 0, log_p);
  return reduced(-sum(weighted(terms, options.weight), -1), options.reduction);
}

Tensor loss_of_labels(const Tensor& logits, const Tensor& target,
                      const CrossEntropyOptions& options) {
  const Tensor ignored =
      options.ignore_index ? cast(target, kInt64) == *options.ignore_index : Tensor();
  const auto kept = [&](const Tensor& x) { return ignored.defined() ? where(ignored, 0, x) : x; };
  const Tensor labels = checked_labels(kept(target), logits);
  const Tensor row_weight = options.weight.defined() ? at_labels(options.weight, labels) : Tensor();

  Tensor losses = weighted(call(op<"cross_entropy">(), {logits, labels}), row_weight);
  if (const double smoothing = options.label_smoothing; smoothing > 0) {
    const Tensor uniform = -mean(weighted(log_softmax(logits, -1), options.weight), -1);
    losses = (1 - smoothing) * losses + smoothing * uniform;
  }
  if (options.reduction != Reduction::kMean || (!ignored.defined() && !row_weight.defined())) {
    return reduced(kept(losses), options.reduction);
  }
  return sum(kept(losses)) / sum(kept(row_weight.defined() ? row_weight : ones_like(losses)));
}

Reduction reduction_named(const std::string& name) {
  return choice<Reduction>(
      "reduction", name,
      {{"mean", Reduction::kMean}, {"sum", Reduction::kSum}, {"none", Reduction::kNone}});
}

}  // namespace

Tensor mse_loss(const Tensor& input, const Tensor& target, const MseOptions& options) {
  const CallScope scope("mse_loss");
  const DType dtype = result_type({input, target});
  require_dtype(dtype, kFloats);
  if (const std::int64_t pairs = checked_numel(broadcast_shapes(input.shape(), target.shape()));
      pairs > std::max(input.numel(), target.numel())) {
    fail(ErrorCode::kShape, "shapes ", input.shape(), " and ", target.shape(),
         " would compare each input with every target; reshape one to match the other");
  }
  return cast(reduced(square(widened(input) - widened(target)), options.reduction), dtype);
}

Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     const CrossEntropyOptions& options) {
  const CallScope scope("cross_entropy");
  require_dtype(input.dtype(), kFloats);
  require_dtype(target.dtype(), kReals);
  if (input.dim() == 0) fail(ErrorCode::kShape, "the logits need a class dim, but are 0-d");
  const Tensor logits = classes_last(widened(input));
  const bool has_labels = is_integer(target.dtype());
  if (const Shape expected = has_labels ? row_shape(logits) : input.shape();
      target.shape() != expected) {
    fail(ErrorCode::kShape, "logits of shape ", input.shape(), " need ",
         has_labels ? "labels" : "probabilities", " of shape ", expected, ", got ", target.shape(),
         has_labels ? "" : "; labels must be int32 or int64");
  }
  if (options.weight.defined()) {
    require_like("the weight", options.weight, {logits.size(-1)}, input.dtype());
  }
  if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1)) {
    fail(ErrorCode::kInvalidArgument, "label_smoothing must lie in [0, 1], got ",
         options.label_smoothing);
  }
  return cast(has_labels ? loss_of_labels(logits, target, options)
                         : loss_of_probabilities(logits, classes_last(widened(target)), options),
              input.dtype());
}

// Each class's term is a logsigmoid, so neither cancels against the other.
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options) {
  const CallScope scope("binary_cross_entropy_with_logits");
  require_dtype(input.dtype(), kFloats);
  require_dtype(target.dtype(), kOrdered);
  if (target.shape() != input.shape()) {
    fail(ErrorCode::kShape, "the logits have shape ", input.shape(), ", but the target ",
         target.shape());
  }
  const Tensor x = widened(input);
  const Tensor t = cast(target, x.dtype());
  const Tensor losses = (t - 1) * logsigmoid(-x) - weighted(t * logsigmoid(x), options.pos_weight);
  return cast(reduced(weighted(losses, options.weight), options.reduction), input.dtype());
}

Ops detail::loss_ops() {
  return {
      {.name = "mse_loss",
       .function = {"input, target, reduction=\"mean\"",
                    bind([](const Tensor& input, const Tensor& target,
                            const std::string& reduction) {
                      return mse_loss(input, target, {reduction_named(reduction)});
                    })},
       .dtypes = kFloats},
      {.name = "cross_entropy",
       .function =
           {"input, target, weight=None, ignore_index=None, reduction=\"mean\", label_smoothing=0",
            bind([](const Tensor& input, const Tensor& target, const MaybeTensor& weight,
                    std::optional<std::int64_t> ignored, const std::string& reduction,
                    double smoothing) {
              return cross_entropy(input, target,
                                   {weight, ignored, reduction_named(reduction), smoothing});
            })},
       .dtypes = kFloats,
       .primitive = {.check = check_cross_entropy,
                     .composite = cross_entropy_composite,
                     .saves = save_inputs,
                     .backward = cross_entropy_rule}},
      {.name = "cross_entropy_grad",
       .function =
           {"g, logits, labels",
            bind([](const Tensor& g, const Tensor& logits, const Tensor& labels) {
              return call(op<"cross_entropy_grad">(), {g, logits, checked_labels(labels, logits)});
            })},
       .traits = kBackward,
       .dtypes = kFloats,
       .primitive = {.check = check_cross_entropy_grad, .composite = cross_entropy_grad_composite}},
      {.name = "binary_cross_entropy_with_logits",
       .function = {"input, target, weight=None, reduction=\"mean\", pos_weight=None",
                    bind([](const Tensor& input, const Tensor& target, const MaybeTensor& weight,
                            const std::string& reduction, const MaybeTensor& pos_weight) {
                      return binary_cross_entropy_with_logits(
                          input, target, {weight, reduction_named(reduction), pos_weight});
                    })},
       .dtypes = kFloats},
  };
}

}  // namespace twingrad
