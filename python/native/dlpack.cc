// Python's protocol for DLPack: a capsule holds the managed tensor, and whoever takes that over
// renames the capsule.
#include "twingrad/autograd/bridges/dlpack.h"

#include "python/native/binding.h"
#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/observe/observer.h"

namespace twingrad::python {
namespace {

template <class Managed>
constexpr const char* kCapsuleName =
    std::is_same_v<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";
template <class Managed>
constexpr const char* kUsedName =
    std::is_same_v<Managed, DLManagedTensor> ? "used_dltensor" : "used_dltensor_versioned";

template <class Managed>
Managed* held_by(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kCapsuleName<Managed>) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
}

template <class Managed>
nb::object capsule_of(Managed* managed) {
  PyObject* const capsule = PyCapsule_New(managed, kCapsuleName<Managed>, [](PyObject* self) {
    const nb::error_scope pending;
    if (Managed* const untaken = held_by<Managed>(self)) untaken->deleter(untaken);
  });
  if (capsule != nullptr) return nb::steal(capsule);
  managed->deleter(managed);
  throw nb::python_error();
}

// Undefined if the capsule holds something else.
template <class Managed>
Tensor taken_from(nb::handle capsule) {
  Managed* const managed = held_by<Managed>(capsule.ptr());
  if (managed == nullptr) return {};
  if (managed->dl_tensor.device.device_type == kDLCUDA)
    detail::fail(ErrorCode::kDevice, "this package runs on the CPU; move the array there first");
  Tensor x = from_dlpack(managed);
  PyCapsule_SetName(capsule.ptr(), kUsedName<Managed>);
  return x;
}

nb::object export_dlpack(const Tensor& x, nb::handle stream, nb::handle max_version,
                         nb::handle dl_device, std::optional<bool> copy) {
  if (!stream.is_none() ||
      (!dl_device.is_none() && nb::cast<int>(nb::int_(dl_device[0])) != kDLCPU))
    throw nb::buffer_error("this tensor is on the CPU");
  // PyTorch aborts on a negative stride.
  const Shape& strides = x.strides();
  const bool is_reversed =
      std::any_of(strides.begin(), strides.end(), [](auto s) { return s < 0; });
  const bool is_versioned = !max_version.is_none() && nb::cast<int>(max_version[0]) >= 1;
  const bool is_fixed = detail::array_of(x).is_read_only() || is_lent(x);
  // The older form has no flag to keep a receiver from writing.
  const bool needs_copy = is_reversed || (!is_versioned && is_fixed);
  if (needs_copy && copy == false) throw nb::buffer_error("this tensor must be copied");
  const bool copies = needs_copy || copy == true;
  const Tensor shown = without_gil([&] { return copies ? clone(x.detach()) : x; });
  if (!is_versioned) return capsule_of(without_gil([&] { return to_dlpack(shown); }));
  DLManagedTensorVersioned* const managed = without_gil([&] { return to_dlpack_versioned(shown); });
  if (is_fixed && !copies) managed->flags |= detail::kDlpackReadOnly;
  return capsule_of(managed);
}

}  // namespace

Tensor import_dlpack(nb::handle array) {
  const detail::CallScope scope("from_dlpack");
  // The numbers may have come from tensors on the tape, which a custom backward must own up to.
  detail::thread_state.escaped = true;
  nb::object capsule = nb::borrow(array);
  if (nb::hasattr(array, "__dlpack__")) {
    if (nb::hasattr(array, "mask") && nb::hasattr(array, "filled"))
      detail::fail(ErrorCode::kInvalidArgument,
                   "a masked array would lose its mask; call filled()");
    // PyTorch's lazy negation is not in the memory, nor in what it exports.
    if (nb::hasattr(array, "resolve_neg")) capsule = array.attr("resolve_neg")();
    const nb::object method = capsule.attr("__dlpack__");
    try {
      capsule = method("max_version"_a = nb::make_tuple(1, 0));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_TypeError)) throw;
      capsule = method();
    }
  }
  Tensor x = taken_from<DLManagedTensorVersioned>(capsule);
  if (!x.defined()) x = taken_from<DLManagedTensor>(capsule);
  if (x.defined()) return x;
  detail::fail(ErrorCode::kInvalidArgument, "expected an array that has __dlpack__, or an unused ",
               "capsule, got ", nb::inst_name(array).c_str());
}

Tensor copy_of(nb::handle array) {
  detail::Array values;
  {
    const detail::Observer::Pause pause;
    const Tensor borrowed = import_dlpack(array);
    values = without_gil([&] { return detail::array_of(clone(borrowed)); });
  }
  detail::thread_state.escaped = true;
  return detail::filled_tensor(std::move(values));
}

void bind_dlpack(nb::module_& m, nb::class_<Tensor>& tensor) {
  tensor.def(
      "__dlpack__", export_dlpack, nb::kw_only(), "stream"_a = nb::none(),
      "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none(),
      nb::sig("def __dlpack__(self, *, stream: typing.Any = None, max_version: typing.Any = None, "
              "dl_device: typing.Any = None, copy: bool | None = None) -> typing.Any"));
  tensor.def("__dlpack_device__",
             [](const Tensor& /*x*/) { return nb::make_tuple(int{kDLCPU}, 0); });
  m.def("from_dlpack", import_dlpack, "array"_a,
        "A tensor on the memory of an array from NumPy, PyTorch, JAX or Paddle.");
  m.def("copy_of", copy_of);
}

}  // namespace twingrad::python
