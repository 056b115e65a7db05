// The losses over classes.
#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/composite/losses/reduced.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/softmax.h"
#include "twingrad/composite/unary.h"

namespace twingrad {

using namespace detail;

namespace {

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

Tensor bounded_logits(const Tensor& x) {
  return x.numel() == 0 ? x : limit_logits(x, amax(as_constant(x), -1, {.keepdim = true}));
}

// The other classes are summed by themselves, since beside a confident label's 1 they would be
// rounded away.
Tensors cross_entropy_composite(Inputs in, const Attrs& /*attrs*/) {
  const Tensor x = bounded_logits(in[0]);
  const Tensor gaps = x - unsqueeze(at_labels(x, in[1]), -1);
  const Tensor loss = softplus(logsumexp(where(one_hot(in[1], x.size(-1)), -INFINITY, gaps), -1));
  return {where(isinf(at_labels(x, in[1])), -at_labels(log_softmax(x, -1), in[1]), loss)};
}

void cross_entropy_rule(RuleCall& r) {
  r.give(0, call(op<"cross_entropy_grad">(), {r.grad(), r.input(0), r.input(1)}));
}

Specs check_cross_entropy_grad(Inputs in, const Attrs& attrs) {
  require_like("g", in[0], check_cross_entropy({in[1], in[2]}, attrs)[0].shape, in[1].dtype());
  return one_output(in[1].shape(), in[1].dtype());
}

Tensors cross_entropy_grad_composite(Inputs in, const Attrs& /*attrs*/) {
  const Tensor is_label = one_hot(in[2], in[1].size(-1));
  const Tensor p = softmax(bounded_logits(in[1]), -1);
  const Tensor others = sum(where(is_label, 0, p), -1, {.keepdim = true});
  return {chain_mul(unsqueeze(in[0], -1), where(is_label, -others, p))};
}

Tensor classes_last(const Tensor& x) { return x.dim() <= 2 ? x : merged_last(x, 1); }

// -log_softmax, from the loss of the likeliest class, which keeps its digits however small it is.
Tensor loss_of_each_class(const Tensor& logits) {
  if (logits.numel() == 0) return logits;
  const Tensor best = argmax(logits, -1);
  const Tensor x = bounded_logits(logits);
  const Tensor gaps = gather(x, -1, unsqueeze(best, -1)) - x;
  return unsqueeze(call(op<"cross_entropy">(), {x, best}), -1) +
         where(one_hot(best, x.size(-1)), 0, gaps);
}

Tensor loss_of_probabilities(const Tensor& logits, const Tensor& probabilities,
                             const CrossEntropyOptions& options) {
  if (options.ignore_index) {
    fail(ErrorCode::kInvalidArgument, "ignore_index needs labels, not probabilities");
  }
  const double smoothing = options.label_smoothing;
  const Tensor mixed =
      probabilities * (1 - smoothing) + smoothing / static_cast<double>(logits.size(-1));
  // A class with no probability costs nothing, even if it is masked out. Nor does that probability
  // get an infinite gradient, which would spoil the softmax that it came from.
  const Tensor losses = loss_of_each_class(logits);
  const Tensor terms = priced(where(logical_and(mixed == 0, isinf(losses)), 0, losses), mixed);
  return reduced(sum(priced(terms, options.weight), -1), options.reduction);
}

// `loss_of(logits, labels)` gives that of each row.
Tensor loss_of_labels(const Tensor& logits, const Tensor& target,
                      const CrossEntropyOptions& options,
                      Tensor (*loss_of)(const Tensor&, const Tensor&)) {
  const Tensor ignored =
      options.ignore_index ? cast(target, kInt64) == *options.ignore_index : Tensor();
  const auto kept = [&](const Tensor& x) { return ignored.defined() ? where(ignored, 0, x) : x; };
  const Tensor labels = checked_labels(kept(target), logits);
  // A weighted mean does not depend on the unit of the weights.
  Tensor weight = options.weight.defined() ? widened(options.weight) : Tensor();
  if (weight.defined() && weight.numel() > 0 && options.reduction == Reduction::kMean) {
    const Tensor largest = amax(abs(as_constant(weight)));
    weight = weight / where(largest > 0, largest, 1);
  }
  const Tensor row_weight = weight.defined() ? at_labels(weight, labels) : Tensor();

  Tensor losses = priced(loss_of(logits, labels), row_weight);
  if (const double smoothing = options.label_smoothing; smoothing > 0) {
    const Tensor uniform = -mean(priced(log_softmax(bounded_logits(logits), -1), weight), -1);
    losses = smoothing == 1 ? uniform : (1 - smoothing) * losses + smoothing * uniform;
  }
  if (options.reduction != Reduction::kMean || (!ignored.defined() && !row_weight.defined())) {
    return reduced(kept(losses), options.reduction);
  }
  return sum(kept(losses)) / sum(kept(row_weight.defined() ? row_weight : ones_like(losses)));
}

// The checked input, with its classes last.
Tensor class_scores(const Tensor& input, const Tensor& target, const Tensor& weight) {
  require_dtype(input.dtype(), kFloats);
  require_dtype(target.dtype(), kReals);
  if (input.dim() == 0) fail(ErrorCode::kShape, "the logits need a class dim, but are 0-d");
  Tensor logits = classes_last(widened(input));
  const bool has_labels = is_integer(target.dtype());
  if (const Shape expected = has_labels ? row_shape(logits) : input.shape();
      target.shape() != expected) {
    fail(ErrorCode::kShape, "logits of shape ", input.shape(), " need ",
         has_labels ? "labels" : "probabilities", " of shape ", expected, ", got ", target.shape(),
         has_labels ? "" : "; labels must be int32 or int64");
  }
  if (weight.defined()) require_like("the weight", weight, {logits.size(-1)}, input.dtype());
  return logits;
}

}  // namespace

Tensor nll_loss(const Tensor& input, const Tensor& target, const NllOptions& options) {
  const CallScope scope("nll_loss");
  require_indices("the labels", target);
  const auto of_row = [](const Tensor& x, const Tensor& labels) {
    return -squeeze(gather(x, -1, unsqueeze(labels, -1)), -1);
  };
  return cast(loss_of_labels(class_scores(input, target, options.weight), target,
                             {options.weight, options.ignore_index, options.reduction}, of_row),
              input.dtype());
}

Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     const CrossEntropyOptions& options) {
  const CallScope scope("cross_entropy");
  const Tensor logits = class_scores(input, target, options.weight);
  if (!(options.label_smoothing >= 0 && options.label_smoothing <= 1)) {
    fail(ErrorCode::kInvalidArgument, "label_smoothing must lie in [0, 1], got ",
         options.label_smoothing);
  }
  const auto of_row = [](const Tensor& x, const Tensor& labels) {
    return call(op<"cross_entropy">(), {x, labels});
  };
  return cast(is_integer(target.dtype())
                  ? loss_of_labels(logits, target, options, of_row)
                  : loss_of_probabilities(logits, classes_last(widened(target)), options),
              input.dtype());
}

Ops detail::class_loss_ops() {
  return {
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
                     .backward = cross_entropy_rule,
                     .batch = batch_along}},
      {.name = "cross_entropy_grad",
       .function =
           {"g, logits, labels",
            bind([](const Tensor& g, const Tensor& logits, const Tensor& labels) {
              return call(op<"cross_entropy_grad">(), {g, logits, checked_labels(labels, logits)});
            })},
       .traits = kBackward,
       .dtypes = kFloats,
       .primitive = {.check = check_cross_entropy_grad,
                     .composite = cross_entropy_grad_composite,
                     .batch = batch_in_front}},
      {.name = "nll_loss",
       .function = {"input, target, weight=None, ignore_index=None, reduction=\"mean\"",
                    bind([](const Tensor& input, const Tensor& target, const MaybeTensor& weight,
                            MaybeSize ignored, const std::string& reduction) {
                      return nll_loss(input, target, {weight, ignored, reduction_named(reduction)});
                    })},
       .dtypes = kFloats},
  };
}

}  // namespace twingrad
