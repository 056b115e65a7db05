// Python's objects as the arguments of the op table's functions, and their results as objects.
#include "python/native/binding.h"
#include "twingrad/autograd/observe/capture.h"
#include "twingrad/program/script.h"

namespace twingrad::python {
namespace {

using detail::fail;

std::int64_t to_integer(nb::handle object) {
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow != 0) fail(ErrorCode::kOverflow, nb::repr(object).c_str(), " does not fit int64");
  if (value == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  return value;
}

Slice to_slice(nb::handle slice) {
  const auto part = [&](const char* name) {
    const nb::object bound = slice.attr(name);
    return bound.is_none() ? std::nullopt : std::optional(to_integer(bound));
  };
  return {part("start"), part("stop"), part("step").value_or(1)};
}

Argument nested_argument(nb::handle object, int depth) {
  PyObject* const raw = object.ptr();
  if (nb::isinstance<Tensor>(object)) return nb::cast<const Tensor&>(object);
  if (depth > detail::language::kDeepestNesting)
    fail(ErrorCode::kInvalidArgument, "an argument is nested too deeply");
  if (object.is_none()) return {};
  if (PyBool_Check(raw)) return raw == Py_True;
  if (PyLong_Check(raw)) return to_integer(object);
  if (PyFloat_Check(raw)) return PyFloat_AsDouble(raw);
  if (PyList_Check(raw) || PyTuple_Check(raw) || PyRange_Check(raw)) {
    Argument::List list;
    for (const nb::handle element : object) list.push_back(nested_argument(element, depth + 1));
    return list;
  }
  if (PySlice_Check(raw)) return to_slice(object);
  if (raw == Py_Ellipsis) return kEllipsis;
  if (PyUnicode_Check(raw)) return nb::cast<std::string>(object);
  if (PyComplex_Check(raw))
    return std::complex(PyComplex_RealAsDouble(raw), PyComplex_ImagAsDouble(raw));
  if (nb::isinstance<SparseTensor>(object)) return nb::cast<const SparseTensor&>(object);
  if (DType dtype{}; nb::try_cast(object, dtype, false)) return to_string(dtype);
  const nb::module_ numpy = nb::module_::import_("numpy");
  if (nb::isinstance(object, numpy.attr("generic")))
    return nested_argument(object.attr("item")(), depth + 1);
  if (nb::hasattr(object, "__dlpack__") && !PyType_Check(raw))
    return detail::capture() != nullptr ? copy_of(object) : import_dlpack(object);
  fail(ErrorCode::kInvalidArgument,
       "expected a tensor, an array, a number, a string or a list, got ",
       PyType_Check(raw) ? nb::repr(object).c_str() : nb::inst_name(object).c_str());
}

// Unlike an operand, a NumPy scalar keeps its dtype here.
Value to_value(nb::handle object) {
  const Argument given = to_argument(object);
  if (given.is_none() || given.as_value().defined()) return given.as_value();
  if (nb::hasattr(object, "__array__")) return copy_of(object.attr("__array__")());
  fail(ErrorCode::kInvalidArgument, "expected a tensor or an array, got ", given);
}

}  // namespace

Argument to_argument(nb::handle object) { return nested_argument(object, 0); }

nb::object to_python(const Argument& argument) {
  if (const auto* tensor = argument.get<Tensor>()) return nb::cast(*tensor, nb::rv_policy::copy);
  if (const auto* s = argument.get<SparseTensor>()) return nb::cast(*s, nb::rv_policy::copy);
  if (const auto* list = argument.get<Argument::List>()) {
    nb::list elements;
    for (const Argument& element : *list) elements.append(to_python(element));
    return nb::tuple(elements);
  }
  const auto* const number = argument.get<Scalar>();
  if (number == nullptr) return nb::none();
  if (number->dtype() == kBool) return nb::bool_(number->integer() != 0);
  if (number->dtype() == kInt64) return nb::int_(number->integer());
  if (number->dtype() == kFloat64) return nb::float_(number->real());
  return nb::steal(PyComplex_FromDoubles(number->real(), number->complex().imag()));
}

Values to_values(nb::handle tensors) {
  if (!PyList_Check(tensors.ptr()) && !PyTuple_Check(tensors.ptr())) return {to_value(tensors)};
  Values values;
  for (const nb::handle element : tensors) values.push_back(to_value(element));
  return values;
}

Values to_outputs(nb::handle tensors) {
  const bool is_list = PyList_Check(tensors.ptr()) || PyTuple_Check(tensors.ptr());
  for (const nb::handle y : is_list ? nb::borrow(tensors) : nb::make_tuple(tensors)) {
    if (nb::isinstance<Tensor>(y) || nb::isinstance<SparseTensor>(y)) continue;
    fail(ErrorCode::kInvalidArgument, "the function must return twingrad's tensors, but returned ",
         nb::inst_name(y).c_str(), "; to differentiate NumPy code, make it a custom_op");
  }
  return to_values(tensors);
}

Tensor to_tensor(nb::handle tensor) { return to_value(tensor); }

}  // namespace twingrad::python
