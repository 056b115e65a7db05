// The few calls that write to an existing tensor. Each checks everything first, and raises the
// storage's version so that a backward pass through the old value throws.
#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/op/deferral.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/op/promotion.h"
#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad {

using namespace detail;

namespace {

void require_writable(const Tensor& target, const Tensor& source) {
  const Array& to = checked_array(target);
  const Array& from = checked_array(source);
  if (would_record({target, source})) {
    fail(ErrorCode::kNotWritable, "writing in place is never recorded, but the ",
         on_tape(target) ? "tensor" : "operand",
         " requires gradients; use a NoGradGuard, or an op that returns a new tensor");
  }
  if (to.is_read_only()) fail(ErrorCode::kNotWritable, "the tensor is read-only; clone it first");
  if (to.may_overlap_itself()) {
    fail(ErrorCode::kNotWritable, "shape ", to.shape(), " with strides ", to.strides(),
         " shows one element at several positions; clone it first");
  }
  if (!broadcasts_to(from.shape(), to.shape())) {
    fail(ErrorCode::kShape, "shape ", from.shape(), " does not broadcast to ", to.shape());
  }
}

void write(const Op& op, Arrays inputs, const Array& target) {
  const Kernel& kernel = kernel_on(target.device(), op);
  if (capture() != nullptr) capture()->write(op, inputs, target);
  Deferral* const deferral = thread_state.deferral;
  if (deferral != nullptr && deferral->takes_write(op, inputs, target))
    return target.mark_modified();
  for (const Array& x : inputs) x.settle();
  target.prepare_write();
  target.mark_modified();
  kernel.run(inputs, {target}, kNoAttrs);
}

// target = op(target, other, ...), directly if no dtype changes and no write can precede a read.
const Tensor& update(const char* name, const Op& op, Inputs inputs) {
  const CallScope scope(name);
  const Tensor& target = inputs[0];
  require_writable(target, inputs[1]);
  const Array& to = array_of(target);
  const Array& other = array_of(inputs[1]);
  const DType dtype = result_type(inputs);
  if (kind(dtype) > kind(to.dtype()) || !op.dtypes.contains(to.dtype())) {
    fail(ErrorCode::kDType, "the result does not fit the tensor's ", to.dtype());
  }
  if (!is_differentiable(dtype) ||
      (!other.is_weak() && (other.dtype() != to.dtype() || other.device() != to.device())) ||
      other.may_overlap(to)) {
    return target.copy_(call(op, inputs));
  }
  BorrowedList<Array> arrays;
  for (const Tensor& x : inputs) arrays.emplace_back(array_of(x));
  write(op, arrays, to);
  return target;
}

struct Compound {
  const char* name;
  char symbol;
  Tensor (*computed)(const Operand&, const Operand&);
  void (*in_place)(const Tensor&, const Operand&);
};

constexpr Compound kPlus{"operator+=", '+', add,
                         [](const Tensor& x, const Operand& y) { x.add_(y); }};
constexpr Compound kMinus{"operator-=", '-', sub,
                          [](const Tensor& x, const Operand& y) { x.sub_(y); }};
constexpr Compound kTimes{"operator*=", '*', mul,
                          [](const Tensor& x, const Operand& y) { x.mul_(y); }};
constexpr Compound kOver{"operator/=", '/', div,
                         [](const Tensor& x, const Operand& y) { x.div_(y); }};

bool is_shared(const Tensor& x) {
  return !TensorImpl::of(x).unique() || array_of(x).is_shown_elsewhere();
}

bool holds_result(const Compound& how, const Tensor& target, const Tensor& other) {
  return result_type({target, other}) == target.dtype() &&
         broadcasts_to(other.shape(), target.shape()) && array_of(target).is_writable() &&
         (how.symbol != '/' || is_differentiable(target.dtype()));
}

// Where nothing else shows the target, a new tensor cannot be told from a write. It is taken if the
// op is recorded, or its result needs another shape or dtype. A variable is never replaced.
Tensor& assign(const Compound& how, Tensor& target, const Operand& other) {
  const CallScope scope(how.name);
  checked_array(target);
  const bool records = would_record({target, other.tensor()});
  const bool is_variable = on_tape(target) && target.is_leaf();
  if (!is_variable && !is_shared(target) && (records || !holds_result(how, target, other.tensor())))
    return target = how.computed(target, other);
  if (records && !is_variable) {
    fail(ErrorCode::kNotWritable,
         "another handle or a view shows this tensor too, and a write to them ",
         "cannot be recorded; write h = h ", std::string(1, how.symbol),
         " y for a new tensor, or build ", "one from parts with cat, where or index_add");
  }
  how.in_place(target, other);
  return target;
}

void assign_to_temporary(const Compound& how, Tensor& target, const Operand& other) {
  const CallScope scope(how.name);
  checked_array(target);
  if (!is_shared(target)) {
    fail(ErrorCode::kNotWritable,
         "the target is a temporary that is no view, so the result would be ",
         "lost; to add at an index, use index_add");
  }
  assign(how, target, other);
}

bool is_one(const Scalar& number) { return number.complex() == 1.0; }

}  // namespace

const Tensor& Tensor::copy_(const Operand& source) const {
  const CallScope scope("copy_");
  require_writable(*this, source.tensor());
  if (is_complex(source.tensor().dtype()) && !is_complex(dtype())) {
    fail(ErrorCode::kDType, "copying ", source.tensor().dtype(), " to ", dtype(),
         " would drop the imaginary part; take real() first");
  }
  if (const Array& number = array_of(source.tensor()); number.is_weak()) {
    require_representable(number_in(number), dtype());
  }
  const Array& to = array_of(*this);
  const Array& given = array_of(source.tensor());
  const Tensor from = given.may_overlap(to) ? clone(source.tensor())
                      : given.is_weak()     ? source.tensor()
                                            : source.tensor().to(device());
  write(op<"cast">(), {array_of(from)}, to);
  return *this;
}

const Tensor& Tensor::fill_(const Scalar& value) const {
  const CallScope scope("fill_");
  return copy_(value);
}

const Tensor& Tensor::zero_() const {
  const CallScope scope("zero_");
  return copy_(0);
}

const Tensor& Tensor::add_(const Operand& other, const AddOptions& options) const {
  if (is_one(options.alpha)) return update("add_", op<"add">(), {*this, other.tensor()});
  return update("add_", op<"add_scaled">(),
                {*this, other.tensor(), Operand(options.alpha).tensor()});
}

const Tensor& Tensor::sub_(const Operand& other, const AddOptions& options) const {
  const CallScope scope("sub_");
  return add_(other, {.alpha = -options.alpha});
}

const Tensor& Tensor::mul_(const Operand& other) const {
  return update("mul_", op<"mul">(), {*this, other.tensor()});
}

const Tensor& Tensor::div_(const Operand& other) const {
  return update("div_", op<"div">(), {*this, other.tensor()});
}

Tensor& Tensor::operator+=(const Operand& other) & { return assign(kPlus, *this, other); }
Tensor& Tensor::operator-=(const Operand& other) & { return assign(kMinus, *this, other); }
Tensor& Tensor::operator*=(const Operand& other) & { return assign(kTimes, *this, other); }
Tensor& Tensor::operator/=(const Operand& other) & { return assign(kOver, *this, other); }

void Tensor::operator+=(const Operand& other) && { assign_to_temporary(kPlus, *this, other); }
void Tensor::operator-=(const Operand& other) && { assign_to_temporary(kMinus, *this, other); }
void Tensor::operator*=(const Operand& other) && { assign_to_temporary(kTimes, *this, other); }
void Tensor::operator/=(const Operand& other) && { assign_to_temporary(kOver, *this, other); }

}  // namespace twingrad
