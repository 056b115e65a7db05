#include "twingrad/autograd/observe/twin_check.h"

#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/core/print.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {
namespace {

constinit thread_local std::pair<double, double> slack{0, 0};

std::string form_of(const Tensors& outputs) {
  std::string form;
  for (const Tensor& y : outputs) {
    form += text(form.empty() ? "" : ", ", y.defined() ? text(y.dtype(), y.shape()) : "none");
  }
  return form;
}

void require_same_form(const Call& call, const Tensors& others) {
  const std::string kernel = form_of(call.composed ? others : call.outputs);
  const std::string composite = form_of(call.composed ? call.outputs : others);
  if (kernel == composite) return;
  fail(ErrorCode::kTwinsDisagree, "the kernel of ", call.op.name, " gives ", kernel,
       ", but its composite gives ", composite);
}

// Notices a user's kernel among the ops of a composite.
class KernelWatch final : public Observer {
 public:
  bool has_seen_one = false;

 private:
  void observe(const Call& call) override {
    has_seen_one = has_seen_one || (call.op.primitive.custom_kernel != nullptr && !call.composed);
  }
};

}  // namespace

Element::Element(std::span<const double> numbers, std::size_t i, const Shape& shape, DType dtype) {
  const std::size_t flat = is_complex(dtype) ? i / 2 : i;
  index = unravel(static_cast<std::int64_t>(flat), shape);
  value = is_complex(dtype) ? std::complex(numbers[2 * flat], numbers[2 * flat + 1]) : numbers[i];
}

std::string value_text(std::complex<double> value, int digits) {
  return value.imag() == 0 ? number_text(value.real(), digits) : complex_text(value, digits);
}

// Two digits more than the first that differs, so that rounding does not overstate the gap.
std::pair<std::string, std::string> contrasted(std::complex<double> a, std::complex<double> b) {
  int digits = 10;
  while (digits < 17 && value_text(a, digits - 2) == value_text(b, digits - 2)) ++digits;
  return {value_text(a, digits), value_text(b, digits)};
}

TwinsDisagree::TwinsDisagree(const char* name, std::size_t k, const Element& from_kernel,
                             const Element& from_composite, double allowed)
    : Error(ErrorCode::kTwinsDisagree,
            attributed(text(
                "the twins of ", name, " disagree in output ", k, " at ", from_kernel.index,
                ": the kernel gives ", contrasted(from_kernel.value, from_composite.value).first,
                ", the composite ", contrasted(from_kernel.value, from_composite.value).second))),
      op(name),
      output(k),
      kernel(from_kernel),
      composite(from_composite),
      tolerance(allowed) {}

TwinSlack::TwinSlack(double rtol, double atol) : outer_(std::exchange(slack, {rtol, atol})) {}
TwinSlack::~TwinSlack() { slack = outer_; }

void require_twins_agree(const Call& call, Device device) {
  const Observer::Pause unseen;
  const NoGradGuard no_grad;
  const BackwardGuard path(Backward::kComposite);

  const auto other_twin = call.composed ? run_kernel : run_composite;
  const Tensors others = other_twin(call.op, call.inputs, call.attrs, device);

  require_same_form(call, others);

  for (std::size_t k = 0; k < others.size(); ++k) {
    if (!others[k].defined()) continue;
    const DType dtype = others[k].dtype();
    const Numbers composite = numbers_of(call.composed ? call.outputs[k] : others[k]);
    const Numbers kernel = numbers_of(call.composed ? others[k] : call.outputs[k]);

    const auto rerun = [&](const Disturbance& disturbance) {
      Tensors inputs;
      for (const Tensor& x : call.inputs) inputs.push_back(disturbance.copy_of(x));
      return numbers_of(run_composite(call.op, borrow_all(inputs), call.attrs, device)[k]);
    };
    const Formulas users = call.op.has(kBackward) ? Formulas::kOtherSlopes : Formulas::kOtherValues;
    Tolerance tolerance(
        composite, is_differentiable(dtype) ? dtype : kFloat64, rerun,
        {true, call.op.primitive.custom_kernel != nullptr ? users : Formulas::kOurs});
    tolerance.widen(slack.first, slack.second);

    KernelWatch watch;
    std::vector<std::size_t> wrong = tolerance.outliers(kernel);
    if (!wrong.empty() && watch.has_seen_one && is_differentiable(dtype)) {
      tolerance.widen(0, hidden_cancellation(composite, dtype));
      wrong = tolerance.outliers(kernel);
    }
    if (wrong.empty()) continue;
    throw TwinsDisagree(call.op.name, k, Element(kernel, wrong[0], others[k].shape(), dtype),
                        Element(composite, wrong[0], others[k].shape(), dtype),
                        tolerance.at(wrong[0]));
  }
}

}  // namespace twingrad::detail
