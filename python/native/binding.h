// What the parts of the module `twingrad._core` share. It holds the classes, and one plain form of
// each function; python/twingrad/ adds the forms that Python's users expect.
//
// The library always runs without the GIL, since it may wait for a thread that needs it: freeing a
// tensor on NumPy's memory does. A call back into Python takes the GIL again.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <exception>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "twingrad/autograd/function.h"
#include "twingrad/autograd/op/arguments.h"

namespace twingrad::python {

namespace nb = nanobind;
using namespace nb::literals;
using detail::Argument;
using Values = std::vector<Value>;

/// Unlike nanobind's guard, this lets the process end while a daemon thread is inside it.
class GilRelease {
 public:
  GilRelease() = default;
  ~GilRelease();
  GilRelease(const GilRelease&) = delete;
  GilRelease& operator=(const GilRelease&) = delete;

 private:
  PyThreadState* state_ = PyEval_SaveThread();
};
using ReleasesGil = nb::call_guard<GilRelease>;

template <class F>
auto without_gil(const F& f) {
  const GilRelease released;
  return f();
}

// conversions.cc

/// Another library's array becomes a tensor on the same memory.
Argument to_argument(nb::handle object);
/// A list becomes a tuple.
nb::object to_python(const Argument& argument);
/// One tensor, or a sequence of them. None is an undefined one.
Values to_values(nb::handle tensors);
Tensor to_tensor(nb::handle tensor);
/// The same for what a function returns to be differentiated. Another library's array is refused,
/// since its derivative would pass for 0.
Values to_outputs(nb::handle tensors);

// callbacks.cc

/// A reference that any thread may copy or drop, without the GIL.
class Held {
 public:
  explicit Held(nb::handle object);
  nb::handle get() const { return object_.get(); }

 private:
  std::shared_ptr<PyObject> object_;
};

/// Runs `f` with the GIL. A `twingrad.Error` that it raises is again the C++ exception that it was.
void call_python(absl::FunctionRef<void()> f);
/// Calls `f(*inputs)`.
Function to_function(nb::handle f);
/// Whether such a call is running on this thread.
bool is_in_transform();
/// Sets Python's error for one of the library's exceptions, and throws any other.
void raise_in_python(const std::exception_ptr& thrown);

// custom_ops.cc

/// Whether a running part of a custom op was given this storage, which it must not write to.
bool is_lent(const Tensor& x);

// dlpack.cc

Tensor import_dlpack(nb::handle array);
/// Unlike an import, this may run in a function that a transform records.
Tensor copy_of(nb::handle array);

void bind_errors(nb::module_& m);
void bind_tensors(nb::module_& m);
void bind_dlpack(nb::module_& m, nb::class_<Tensor>& tensor);
void bind_ops(nb::module_& m);
void bind_transforms(nb::module_& m);
void bind_custom_ops(nb::module_& m);
void bind_verifier(nb::module_& m);
void bind_programs(nb::module_& m);

}  // namespace twingrad::python
