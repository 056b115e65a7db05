// The classes `Tensor` and `SparseTensor`. Their methods that are ops are added by `_ops.py`.
#include <algorithm>

#include "python/native/binding.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/program/functions.h"

namespace twingrad::python {
namespace {

using detail::language::find_function;

// Python's names of operators, and their ops.
using OperatorName = std::pair<const char*, const char*>;
constexpr OperatorName kArithmetic[] = {{"add", "add"},
                                        {"sub", "sub"},
                                        {"mul", "mul"},
                                        {"truediv", "div"},
                                        {"floordiv", "div_floor"},
                                        {"mod", "remainder"},
                                        {"pow", "pow"},
                                        {"matmul", "matmul"}};
constexpr OperatorName kBitwise[] = {{"and", "logical_and"}, {"or", "logical_or"}, {"xor", "ne"}};

Argument run_op(const char* name, Argument::List operands) {
  return without_gil([&] { return invoke(*find_function(name), std::move(operands)); });
}

nb::tuple tuple_of(const Shape& sizes) {
  return nb::tuple(to_python(Argument::List(sizes.begin(), sizes.end())));
}

// Adds `__NAME__` and perhaps `__rNAME__`, which call a row of the table.
template <class Kind>
void add_operator(nb::class_<Kind>& type, const std::string& name, const char* op, bool reflects) {
  const detail::Signature& signature = *find_function(op);
  for (const bool swapped : {false, true}) {
    if (swapped && !reflects) continue;
    const std::string method = detail::text(swapped ? "__r" : "__", name, "__");
    const auto apply = [&signature, swapped](const Kind& self, nb::handle other) {
      if (other.is_none() || nb::isinstance<nb::str>(other)) return nb::borrow(Py_NotImplemented);
      Argument::List operands;
      operands.reserve(signature.names.size());
      operands.emplace_back(self);
      operands.insert(swapped ? operands.begin() : operands.end(), to_argument(other));
      return to_python(without_gil([&] { return invoke(signature, std::move(operands)); }));
    };
    type.def(method.c_str(), apply, nb::arg().none(),
             nb::sig(detail::text("def ", method, "(self, other: object, /) -> ",
                                  std::is_same_v<Kind, Tensor> ? "Tensor" : "typing.Any")
                         .c_str()));
  }
}

template <class Kind>
void add_shared_members(nb::class_<Kind>& type) {
  type.def_prop_ro("shape",
                   [](const Kind& x) {
                     return nb::typed<nb::tuple, int, nb::ellipsis>(tuple_of(x.shape()));
                   })
      .def_prop_ro("ndim", &Kind::dim)
      .def_prop_ro("dtype", &Kind::dtype)
      .def_prop_ro("is_leaf", &Kind::is_leaf)
      .def_prop_rw("requires_grad", &Kind::requires_grad,
                   [](const Kind& x, bool required) { x.requires_grad_(required); })
      .def_prop_ro(
          "grad",
          [](const Kind& x) {
            const Kind sum = x.grad();
            return sum.defined() ? std::optional(sum) : std::nullopt;
          },
          "The sum of the gradients from `backward` so far.")
      .def(
          "requires_grad_",
          [](const Kind& x, bool required) -> const Kind& {
            x.requires_grad_(required);
            return x;
          },
          "required"_a = true, nb::rv_policy::none, "Makes a leaf a variable, and returns it.")
      .def("zero_grad", &Kind::zero_grad)
      .def("detach", &Kind::detach, "The same memory, on no tape.")
      .def("size", &Kind::size, "dim"_a)
      .def(
          "__repr__", [](const Kind& x) { return to_string(x); }, ReleasesGil())
      .def("__neg__", [](const Kind& x) { return *run_op("neg", {x}).template get<Kind>(); })
      .def("__abs__", [](const Kind& x) { return *run_op("abs", {x}).template get<Kind>(); })
      .def("__pos__", [](const Kind& x) { return x; });
  for (const auto& [name, op] : kArithmetic) add_operator(type, name, op, true);
  // NumPy then leaves `array * tensor` to us, and does not take the tensor off the tape.
  type.attr("__array_ufunc__") = nb::none();
}

// For bool these are logical. No op gives them for integers.
Tensor bitwise(const char* op, const Argument::List& operands) {
  for (const Argument& x : operands) {
    const auto* const number = x.get<Scalar>();
    const DType dtype = number != nullptr ? number->dtype() : x.as_value().stored().dtype();
    if (dtype != kBool) detail::fail(ErrorCode::kDType, "&, |, ^ and ~ take bool, got ", dtype);
  }
  return *run_op(op, operands).get<Tensor>();
}

// As in NumPy, a tuple holds a subscript for each dim, and a list is one subscript.
Argument::List subscripts_of(nb::handle key) {
  Argument given = to_argument(key);
  return nb::isinstance<nb::tuple>(key) ? *given.get<Argument::List>()
                                        : Argument::List{std::move(given)};
}

void overwrite(const Tensor& x, const Argument& source) {
  if (is_lent(x))
    detail::fail(ErrorCode::kNotWritable, "a custom op must not write to what it is given");
  without_gil([&] {
    const auto* const number = source.get<Scalar>();
    number != nullptr ? x.copy_(*number) : x.copy_(source.as_value().dense());
  });
}

void write_part(const Tensor& x, nb::handle key, nb::handle values) {
  const Argument::List subscripts = subscripts_of(key);
  Argument source = to_argument(values);
  if (source.get<Argument::List>() != nullptr)
    source = run_op("tensor", {source, to_string(x.dtype())});
  const bool is_view = std::none_of(subscripts.begin(), subscripts.end(), [](const Argument& one) {
    return one.get<Tensor>() != nullptr || one.get<Argument::List>() != nullptr;
  });
  if (is_view) return overwrite(*run_op("index", {x, subscripts}).get<Tensor>(), source);
  overwrite(x, run_op("index_put", {x, subscripts, source}));
}

// `x OP= y`, which keeps the shape and dtype of x. A write cannot be recorded, so a result that is
// on the tape takes the place of x in its Python object, provided that no view would miss the
// change.
Tensor& assign(Tensor& x, const Tensor& result) {
  const auto kind = [](DType t) {
    return (t != kBool) + detail::is_differentiable(t) + is_complex(t);
  };
  if (result.shape() != x.shape() || kind(result.dtype()) > kind(x.dtype())) {
    detail::fail(result.shape() != x.shape() ? ErrorCode::kShape : ErrorCode::kDType,
                 "a result of ", Argument(result), " cannot be written to ", Argument(x));
  }
  if (!result.requires_grad()) {
    overwrite(x, result);
  } else if ((x.requires_grad() && x.is_leaf()) || detail::array_of(x).is_shown_elsewhere()) {
    detail::fail(ErrorCode::kNotWritable,
                 "a write to a leaf, or to memory that a view or an array ",
                 "shows, cannot be recorded; write x = x + y, or use a NoGradGuard");
  } else {
    x = without_gil([&] { return cast(result, x.dtype()); });
  }
  return x;
}

void add_assignment(nb::class_<Tensor>& type, const char* name, const char* op, bool is_bitwise) {
  const auto apply = [op, is_bitwise](Tensor& x, nb::handle other) -> Tensor& {
    const Tensor result = is_bitwise ? bitwise(op, {x, to_argument(other)})
                                     : Tensor(run_op(op, {x, to_argument(other)}).as_value());
    return assign(x, result);
  };
  type.def(detail::text("__i", name, "__").c_str(), apply, nb::rv_policy::none);
}

nb::object item_of(const Tensor& x) { return to_python(run_op("item", {x})); }

// Python calls for this unasked, as in `math.sin(x)`.
nb::object converted(const Tensor& x) {
  if (is_in_transform() && is_grad_enabled() && x.requires_grad()) {
    detail::fail(ErrorCode::kNoGradient, "as a Python number, this would lose its derivative; use ",
                 "twingrad's ops on it, or item() if that is meant");
  }
  return item_of(x);
}

void add_dense_members(nb::class_<Tensor>& type) {
  for (const char* name : {"lt", "le", "gt", "ge", "eq", "ne"})
    add_operator(type, name, name, false);
  for (const auto& [name, op] : kArithmetic) add_assignment(type, name, op, false);
  for (const auto& [name, op] : kBitwise) {
    add_assignment(type, name, op, true);
    type.def(detail::text("__", name, "__").c_str(), [op = op](const Tensor& x, nb::handle y) {
      return bitwise(op, {x, to_argument(y)});
    });
  }
  type.def("__hash__", [](const Tensor& x) { return reinterpret_cast<std::uintptr_t>(&x) / 8; })
      .def("__invert__", [](const Tensor& x) { return bitwise("logical_not", {x}); })
      .def(
          "__getitem__",
          [](const Tensor& x, nb::handle key) {
            return *run_op("index", {x, subscripts_of(key)}).get<Tensor>();
          },
          nb::arg().none())
      .def("__setitem__", write_part, nb::arg().none(), nb::arg())
      .def("__len__", [](const Tensor& x) { return x.size(0); })
      .def("__iter__",
           [](const Tensor& x) {
             return nb::typed<nb::iterator, Tensor>(nb::iter(to_python(run_op("unbind", {x}))));
           })
      .def("item", item_of, nb::sig("def item(self) -> typing.Any"),
           "The one element, as a number.")
      .def("__bool__", [](const Tensor& x) { return nb::bool_(item_of(x)); })
      .def("__int__", [](const Tensor& x) { return nb::int_(item_of(x)); })
      .def("__float__", [](const Tensor& x) { return nb::float_(converted(x)); })
      .def("__complex__",
           [](const Tensor& x) {
             return nb::handle(reinterpret_cast<PyObject*>(&PyComplex_Type))(converted(x));
           })
      .def("__format__",
           [](nb::pointer_and_handle<Tensor> x, const nb::str& spec) {
             return nb::len(spec) == 0 ? nb::str(x.h)
                                       : nb::str(item_of(*x.p).attr("__format__")(spec));
           })
      .def("__index__",
           [](const Tensor& x) {
             if (!is_integer(x.dtype()) || x.dim() > 0)
               throw nb::type_error("only a 0-d integer tensor is an index");
             return nb::int_(item_of(x));
           })
      .def("numel", &Tensor::numel)
      .def("is_contiguous", &Tensor::is_contiguous)
      .def_prop_ro("T",
                   [](const Tensor& x) {
                     if (x.dim() != 2)
                       detail::fail(ErrorCode::kShape, "T: expected a matrix, got shape ",
                                    x.shape());
                     return *run_op("transpose", {x, 0, 1}).get<Tensor>();
                   })
      .def(
          "copy_",
          [](const Tensor& x, nb::handle source) { write_part(x, nb::ellipsis(), source); },
          "source"_a, "Overwrites the elements. Where gradients are required, it needs `no_grad`.")
      .def(
          "backward",
          [](const Tensor& x, nb::handle gradient, bool retain_graph) {
            const BackwardOptions options{to_tensor(gradient), retain_graph};
            without_gil([&] { x.backward(options); });
          },
          "gradient"_a = nb::none(), "retain_graph"_a = false,
          "Adds the gradient to the `grad` of every leaf that this depends on.");
}

}  // namespace

void bind_tensors(nb::module_& m) {
  nb::enum_<DType> dtypes(m, "DType", "The type of a tensor's elements.");
  for (int i = 0; i < detail::kDTypeCount; ++i)
    dtypes.value(to_string(static_cast<DType>(i)).c_str(), static_cast<DType>(i));

  nb::class_<Tensor> dense(m, "Tensor", "An array of numbers, and its place on a tape.");
  add_shared_members(dense);
  add_dense_members(dense);
  bind_dlpack(m, dense);

  nb::class_<SparseTensor> sparse(m, "SparseTensor",
                                  "A pattern, and a value for each of its entries.");
  add_shared_members(sparse);
  sparse.def_prop_ro("nnz", &SparseTensor::nnz).def_prop_ro("layout", [](const SparseTensor& s) {
    return to_string(s.layout());
  });
}

}  // namespace twingrad::python
