// Calls from the library into Python, and exceptions on their way through both.
#include <unistd.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_replace.h"
#include "python/native/binding.h"

namespace twingrad::python {
namespace {

constexpr const char* kThrownAttribute = "_thrown";

// Such as Ctrl-C. It is no `std::exception`, so the library never takes it for a refusal.
struct Interruption {
  nb::python_error error;
};

nb::handle error_class;
constinit thread_local int transform_depth = 0;

// Once Python is shutting down, it unwinds any other thread that asks for the GIL, which C++ frames
// cannot survive. Such a thread waits for the end instead. In a handler, that unwinding is the one
// thing that has no `exception_ptr`.
void wait_if_unwound() {
  while (!std::current_exception()) pause();
}

// The latest `twingrad.Error` that left a callback. If the library lets it pass, Python gets the
// same object back, with its traceback.
thread_local std::optional<nb::python_error> passing_error;

std::exception_ptr thrown_as(const nb::python_error& error) {
  if (!error.matches(error_class) || !nb::hasattr(error.value(), kThrownAttribute)) return {};
  const auto capsule = nb::borrow<nb::capsule>(error.value().attr(kThrownAttribute));
  return *static_cast<std::exception_ptr*>(capsule.data());
}

}  // namespace

GilRelease::~GilRelease() {
  try {
    PyEval_RestoreThread(state_);
  } catch (...) {
    wait_if_unwound();
  }
}

Held::Held(nb::handle object)
    : object_(object.inc_ref().ptr(), [](PyObject* raw) {
        if (Py_IsInitialized() != 0) call_python([raw] { Py_DECREF(raw); });
      }) {}

void call_python(absl::FunctionRef<void()> f) {
  std::optional<PyGILState_STATE> gil;
  const absl::Cleanup release = [&] { PyGILState_Release(*gil); };
  try {
    gil = PyGILState_Ensure();
    f();
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw Interruption{std::move(error)};
    const std::exception_ptr thrown = thrown_as(error);
    if (!thrown) throw;
    passing_error.emplace(std::move(error));
    std::rethrow_exception(thrown);
  } catch (...) {
    wait_if_unwound();
    throw;
  }
}

Function to_function(nb::handle f) {
  return [f = Held(f)](const Values& inputs) {
    ++transform_depth;
    const absl::Cleanup leave = [] { --transform_depth; };
    Values outputs;
    call_python([&] { outputs = to_outputs(f.get()(*to_python(inputs))); });
    return outputs;
  };
}

bool is_in_transform() { return transform_depth > 0; }

void raise_in_python(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (Interruption& interruption) {
    interruption.error.restore();
  } catch (const Error& error) {
    std::optional<nb::python_error> passing = std::exchange(passing_error, std::nullopt);
    if (passing && thrown_as(*passing) == thrown) return passing->restore();
    const std::string message = absl::StrReplaceAll(
        error.what(), {{"a NoGradGuard", "no_grad()"}, {"to_vector", "tolist"}});
    const nb::object raised = error_class(
        nb::steal(PyUnicode_DecodeUTF8(message.data(), std::ssize(message), "backslashreplace")));
    raised.attr("code") = error.code();
    raised.attr(kThrownAttribute) =
        nb::capsule(new std::exception_ptr(thrown),
                    [](void* held) noexcept { delete static_cast<std::exception_ptr*>(held); });
    PyErr_SetObject(error_class.ptr(), raised.ptr());
  }
}

void bind_errors(nb::module_& m) {
  using enum ErrorCode;
  nb::enum_<ErrorCode> codes(m, "ErrorCode", "What kind of thing went wrong.");
  for (const auto& [name, code] : std::initializer_list<std::pair<const char*, ErrorCode>>{
           {"INVALID_ARGUMENT", kInvalidArgument},
           {"UNDEFINED_TENSOR", kUndefinedTensor},
           {"SHAPE", kShape},
           {"DTYPE", kDType},
           {"DEVICE", kDevice},
           {"INDEX", kIndex},
           {"OVERFLOW", kOverflow},
           {"OUT_OF_MEMORY", kOutOfMemory},
           {"NOT_WRITABLE", kNotWritable},
           {"NO_GRADIENT", kNoGradient},
           {"FREED_TAPE", kFreedTape},
           {"STALE_VALUE", kStaleValue},
           {"TWINS_DISAGREE", kTwinsDisagree},
           {"INTERNAL", kInternal},
           {"SINGULAR", kSingular},
           {"ANOMALY", kAnomaly},
           {"FILE", kFile},
           {"NOT_COMPILABLE", kNotCompilable},
           {"NOT_CONVERGED", kNotConverged}}) {
    codes.value(name, code);
  }
  m.def("set_error_class", [](nb::handle type) { error_class = type.inc_ref(); });
  error_class = PyExc_RuntimeError;
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* /*payload*/) { raise_in_python(thrown); });
}

}  // namespace twingrad::python
