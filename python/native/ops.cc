// The functions of the op table. Each is a plain built-in function, which is quicker to call than
// one of nanobind's, and whose signature `inspect` can read.
#include <deque>

#include "python/native/binding.h"
#include "twingrad/program/functions.h"

namespace twingrad::python {
namespace {

using detail::Signature;

struct Definition {
  std::string doc;
  PyMethodDef method{};
};

nb::object call_row(const Signature& signature, PyObject* const* given, Py_ssize_t count,
                    nb::handle names) {
  Argument::List positional;
  detail::Keywords keywords;
  bool makes_variable = false;
  {
    const detail::CallScope scope(signature.op.name);
    positional.reserve(signature.names.size());
    for (Py_ssize_t i = 0; i < count; ++i) positional.push_back(to_argument(given[i]));
    for (std::size_t i = 0; names.is_valid() && i < nb::len(names); ++i) {
      const auto name = nb::cast<std::string>(names[i]);
      if (name == "requires_grad") {
        makes_variable = static_cast<bool>(nb::bool_(given[count + i]));
      } else {
        keywords.emplace_back(name, to_argument(given[count + i]));
      }
    }
  }
  return to_python(without_gil([&] {
    Argument result = invoke(signature, std::move(positional), keywords);
    if (makes_variable) result.as_value().stored().requires_grad_();
    return result;
  }));
}

// `self` is a module, so that Python shows this as a function and not as a method. Its state points
// to the signature.
PyObject* call_builtin(PyObject* self, PyObject* const* given, Py_ssize_t count, PyObject* names) {
  try {
    try {
      const Signature& signature = **static_cast<const Signature**>(PyModule_GetState(self));
      return call_row(signature, given, count, names).release().ptr();
    } catch (...) {
      raise_in_python(std::current_exception());
    }
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return nullptr;
}

nb::object make_builtin(const std::string& name, const std::string& doc) {
  static auto& definitions = *new std::deque<Definition>;  // Functions may outlive the statics.
  static PyModuleDef carrier{PyModuleDef_HEAD_INIT,
                             "twingrad",
                             nullptr,
                             sizeof(const Signature*),
                             nullptr,
                             nullptr,
                             nullptr,
                             nullptr,
                             nullptr};
  const Signature& signature = *detail::language::find_function(detail::op_named(name).name);
  Definition& made = definitions.emplace_back(
      Definition{detail::text(name, "(", signature.op.function.signature, ")\n--\n\n", doc)});
  made.method = {signature.op.name,
                 reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(call_builtin)),
                 METH_FASTCALL | METH_KEYWORDS, made.doc.c_str()};
  const nb::object self = nb::steal(PyModule_Create(&carrier));
  if (!self.is_valid()) throw nb::python_error();
  *static_cast<const Signature**>(PyModule_GetState(self.ptr())) = &signature;
  return nb::steal(PyCFunction_NewEx(&made.method, self.ptr(), nb::str("twingrad").ptr()));
}

// What generate.py makes the docstrings and the stubs from.
nb::list public_rows() {
  nb::list rows;
  for (const detail::Op& op : detail::op_table()) {
    if (!op.is_public()) continue;
    nb::list types;
    for (const auto& [name, may_be_none] : op.function.invoke.types)
      types.append(detail::text(name, may_be_none ? " | None" : ""));
    nb::list dtypes;
    for (int i = 0; i < detail::kDTypeCount; ++i) {
      if (op.dtypes.contains(static_cast<DType>(i)))
        dtypes.append(to_string(static_cast<DType>(i)));
    }
    rows.append(nb::make_tuple(op.name, op.function.signature, types, dtypes,
                               op.has(detail::kElementwise),
                               op.function.invoke_sparse.call != nullptr));
  }
  return rows;
}

}  // namespace

void bind_ops(nb::module_& m) {
  m.def("public_rows", public_rows);
  m.def("make_builtin", make_builtin);
  m.def("as_method", [](nb::handle f) { return nb::steal(PyInstanceMethod_New(f.ptr())); });
}

}  // namespace twingrad::python
