#include "twingrad/autograd/tensor.h"

#include <ostream>

#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/op/deferral.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/autograd/primitives/reduction.h"
#include "twingrad/autograd/tape/leaf_grad.h"
#include "twingrad/core/backend.h"
#include "twingrad/core/dtype_traits.h"
#include "twingrad/core/print.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad {

using namespace detail;

namespace detail {

template <>
void destroy<TensorImpl>(RefCounted* object) noexcept {
  delete static_cast<TensorImpl*>(object);
}

void fail_undefined() {
  fail(ErrorCode::kUndefinedTensor,
       "got an undefined tensor, such as Tensor() or the grad() of a tensor that has none");
}

}  // namespace detail

namespace {

const Array& array_for(const char* call, const Tensor& x) {
  if (x.defined()) return array_of(x);
  const CallScope scope(call);
  fail_undefined();
}

void note_escape(const Tensor& x) {
  if (on_tape(x)) thread_state.escaped = true;
}

void note_read(const char* call, const Tensor& x) {
  note_escape(x);
  if (thread_state.blind_capture != nullptr) {
    const CallScope scope(call);
    require_visible(x);
  }
  if (capture() == nullptr || !x.defined()) return;
  capture()->read(x, call);
}

std::string printed(const Tensor& x, int digits) {
  if (!x.defined()) return "tensor(undefined)";
  if (capture() != nullptr) capture()->read(x, "printing");
  const CallScope scope("printing");
  const std::string opening = "tensor(";
  return text(opening, elements_text(array_of(x), digits, static_cast<int>(opening.size())),
              x.numel() == 0 || x.numel() > kMostShownInFull ? text(", shape ", x.shape()) : "",
              ", ", x.dtype(), x.device().is_cpu() ? "" : text(", ", x.device()),
              x.requires_grad() ? ", requires_grad)" : ")");
}

}  // namespace

const Shape& Tensor::shape() const { return array_for("shape", *this).shape(); }
const Shape& Tensor::strides() const { return array_for("strides", *this).strides(); }
std::int64_t Tensor::dim() const { return array_for("dim", *this).rank(); }
std::int64_t Tensor::numel() const { return array_for("numel", *this).numel(); }
DType Tensor::dtype() const { return array_for("dtype", *this).dtype(); }
Device Tensor::device() const { return array_for("device", *this).device(); }
bool Tensor::is_contiguous() const { return array_for("is_contiguous", *this).is_contiguous(); }
void Tensor::mark_modified() const { array_for("mark_modified", *this).mark_modified(); }
Tensor detail::as_constant(const Tensor& x) { return make_tensor(array_for("detach", x)); }

Tensor Tensor::detach() const {
  note_escape(*this);
  return as_constant(*this);
}
std::int64_t Tensor::readable_count() const {
  const CallScope scope("to_vector");
  // A broadcast view can be far larger than any memory.
  if (numel() > std::int64_t{1} << 40) {
    fail(ErrorCode::kOutOfMemory, "out of memory: shape ", shape(), " is too large to copy");
  }
  return numel();
}

std::int64_t Tensor::size(std::int64_t dim) const {
  const CallScope scope("size");
  if (shape().empty()) fail(ErrorCode::kIndex, "a 0-d tensor has no dim ", dim);
  return shape()[wrap_dim(dim, rank(shape()))];
}

Tensor Tensor::to(Device device) const {
  const CallScope scope("to");
  return checked_array(*this).device() == device ? *this : moved(*this, device);
}

bool Tensor::requires_grad() const { return on_tape(*this); }

bool Tensor::is_leaf() const {
  array_for("is_leaf", *this);
  return !impl_->edge.node || impl_->edge.node->is_leaf();
}

Tensor Tensor::requires_grad_(bool required) const {
  const CallScope scope("requires_grad_");
  checked_array(*this);
  Ref<Node>& node = impl_->edge.node;
  if (!is_leaf() && !required) {
    fail(ErrorCode::kInvalidArgument, "only a leaf can stop requiring gradients; use detach()");
  }
  if (required && !node) require_dtype(dtype(), kInexact);
  if (required && !node) {
    Ref<Node> leaf(new Node(nullptr, device()));
    leaf->outputs.emplace_back(shape(), dtype());
    leaf->sequence = ++thread_state.clock;
    node = std::move(leaf);
  }
  if (node && node->frozen == required) node->frozen = !required;
  return *this;
}

Tensor Tensor::grad() const {
  const CallScope scope("grad");
  checked_array(*this);
  if (capture() != nullptr) capture()->reads_grad();
  Array gradient = impl_->edge.node ? grad_of(*impl_->edge.node) : Array();
  if (!gradient.defined()) return {};
  gradient.mark_as_gradient();
  return make_tensor(std::move(gradient));
}

void Tensor::zero_grad() const {
  array_for("zero_grad", *this);
  if (impl_->edge.node) assign_grad(*impl_->edge.node, Array());
}

void Tensor::read(void* to, DType dtype, bool single) const {
  const char* const call = single ? "item" : "to_vector";
  note_read(call, *this);
  const CallScope scope(call);
  if (single && numel() != 1) {
    fail(ErrorCode::kShape, "expected one element, got shape ", shape(), "; use to_vector");
  }
  if (is_complex(this->dtype()) && !is_complex(dtype)) {
    fail(ErrorCode::kDType, "cannot read ", this->dtype(), " as ", dtype,
         "; ask for std::complex, or take real() first");
  }
  if (numel() == 0) return;
  const DeferralGuard at_once(nullptr);
  const OwnGradMode no_grad(false);
  if (dtype == kInt32 && this->dtype() == kInt64) {
    for (const Tensor& bound : {amin(*this), amax(*this)}) {
      require_representable(bound.item<std::int64_t>(), dtype);
    }
  }
  const Tensor dense = contiguous(cast(*this, dtype));
  device().backend().copy(to, array_of(dense).bytes(), numel() * itemsize(dtype), device().index());
}

void* Tensor::address(DType dtype, bool writable, bool any_strides) const {
  note_read("data", *this);
  const CallScope scope("data");
  if (writable) refuse_in_capture("build the tensor with tensor(values), or write a custom op");
  const Array& array = checked_array(*this);
  if (dtype != array.dtype()) {
    fail(ErrorCode::kDType, "the tensor holds ", array.dtype(), ", not ", dtype,
         "; to_vector converts");
  }
  if (!any_strides && !array.is_contiguous()) {
    fail(ErrorCode::kInvalidArgument, "shape ", shape(), " with strides ", strides(),
         " is not contiguous; call contiguous first");
  }
  if (writable && array.is_read_only()) {
    fail(ErrorCode::kNotWritable, "the tensor is read-only; use data<const T>()");
  }
  if (writable) hand_to_host(array);
  return array.bytes();
}

Operand::Operand(const Scalar& number) : number_(make_tensor(Array::number(number))) {}

Tensor detach(const Tensor& x) { return x.detach(); }

std::ostream& operator<<(std::ostream& out, const Tensor& x) {
  return out << printed(x, static_cast<int>(std::clamp<std::streamsize>(out.precision(), 1, 17)));
}

std::string to_string(const Tensor& x) { return printed(x, 6); }

}  // namespace twingrad
