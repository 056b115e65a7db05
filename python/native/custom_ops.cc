// `custom_op` with parts that are written in Python.
#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "python/native/binding.h"
#include "twingrad/autograd/custom_op.h"

namespace twingrad::python {
namespace {

// The storage that this thread's running parts have been given. Others still read it.
thread_local std::vector<const void*> lent_storage;

nb::any lend(const Value& x) {
  if (x.defined()) lent_storage.push_back(detail::array_of(x.stored()).storage_id());
  return nb::borrow<nb::any>(to_python(x));
}

void call_part(absl::FunctionRef<void()> part) {
  const absl::Cleanup take_back = [before = lent_storage.size()] { lent_storage.resize(before); };
  call_python(part);
}

// Python may keep this beyond the call that it describes.
class CallView {
 public:
  explicit CallView(const CustomCall& call) : call_(&call) {}
  void end() { call_ = nullptr; }

  const CustomCall& operator*() const {
    if (call_ == nullptr) detail::fail(ErrorCode::kInvalidArgument, "this call has returned");
    return *call_;
  }

 private:
  const CustomCall* call_;
};

// The attributes are the call's keyword arguments, and which of its inputs are sparse.
struct CallAttributes {
  Held keywords;
  std::vector<bool> is_sparse;
};

Value input_of(const CustomCall& call, std::size_t i) {
  const Tensor& stored = call.input(i);
  return call.attributes<CallAttributes>().is_sparse[i] ? Value(call.sparse_input(i))
                                                        : Value(stored);
}

nb::object inputs_of(const CustomCall& call) {
  nb::list inputs;
  for (std::size_t i = 0; i < call.inputs().size(); ++i) inputs.append(lend(input_of(call, i)));
  return nb::tuple(inputs);
}

nb::handle keywords_of(const CustomCall& call) {
  return call.attributes<CallAttributes>().keywords.get();
}

// A part that gets the inputs, and the keyword arguments.
CustomPart value_part(const std::optional<nb::callable>& f, Values (*read)(nb::handle)) {
  if (!f) return {};
  return [f = Held(*f), read](CustomCall& call) {
    Values outputs;
    call_part([&] { outputs = read(f.get()(*inputs_of(call), **keywords_of(call))); });
    return outputs;
  };
}

// A part that gets a `CustomCall`.
CustomPart rule_part(const std::optional<nb::callable>& f) {
  if (!f) return {};
  return [f = Held(*f)](CustomCall& call) {
    Values results;
    call_part([&] {
      const nb::object view = nb::cast(CallView(call));
      const absl::Cleanup end = [&] { nb::cast<CallView&>(view).end(); };
      results = to_values(f.get()(view));
    });
    return results;
  };
}

nb::object call_custom(const CustomOp& op, const nb::args& arguments, const nb::kwargs& keywords) {
  const Values inputs = to_values(arguments);
  for (const auto& [name, value] : keywords) {
    if (nb::isinstance<Tensor>(value) || nb::isinstance<SparseTensor>(value)) {
      detail::fail(ErrorCode::kInvalidArgument, "the keyword argument ", nb::str(name).c_str(),
                   " would get no gradient; pass a tensor by position");
    }
  }
  CallAttributes attributes{Held(keywords), {}};
  for (const Value& x : inputs) attributes.is_sparse.push_back(x.is_sparse());
  const std::vector<Tensor> outputs = without_gil([&] { return op(inputs, std::any(attributes)); });
  return to_python(outputs.size() == 1 ? Argument(outputs[0]) : Argument(outputs));
}

}  // namespace

bool is_lent(const Tensor& x) {
  return std::count(lent_storage.begin(), lent_storage.end(), detail::array_of(x).storage_id()) > 0;
}

void bind_custom_ops(nb::module_& m) {
  nb::class_<CallView>(m, "CustomCall", "What the backward or the jvp of a custom op can see.")
      .def_prop_ro(
          "inputs",
          [](const CallView& call) {
            return nb::typed<nb::tuple, nb::any, nb::ellipsis>(nb::tuple(inputs_of(*call)));
          })
      .def_prop_ro(
          "keywords",
          [](const CallView& call) {
            return nb::typed<nb::dict, nb::str, nb::any>(nb::borrow<nb::dict>(keywords_of(*call)));
          })
      .def(
          "input", [](const CallView& call, std::size_t i) { return lend(input_of(*call, i)); },
          "i"_a = 0)
      .def(
          "output", [](const CallView& call, std::size_t k) { return lend((*call).output(k)); },
          "k"_a = 0)
      .def(
          "grad", [](const CallView& call, std::size_t k) { return lend((*call).grad(k)); },
          "k"_a = 0, "In the backward: the cotangent of an output.")
      .def(
          "tangent", [](const CallView& call, std::size_t i) { return lend((*call).tangent(i)); },
          "i"_a = 0, "In the jvp: the tangent of an input.")
      .def(
          "wants", [](const CallView& call, std::size_t i) { return (*call).wants(i); }, "i"_a,
          "If not, the gradient for that input may be None.");

  nb::class_<CustomOp>(
      m, "CustomOp",
      "What `custom_op` returns. Tensors go by position, and anything else by keyword.")
      .def("__call__", call_custom,
           nb::sig("def __call__(self, *inputs: object, **keywords: object) -> typing.Any"));

  using Part = const std::optional<nb::callable>&;
  m.def(
      "custom_op",
      [](const std::string& name, Part kernel, Part composite, Part backward, Part jvp,
         Part batch) {
        return custom_op(name, {value_part(kernel, to_values), value_part(composite, to_outputs),
                                rule_part(backward), rule_part(jvp), value_part(batch, to_values)});
      },
      "name"_a, nb::kw_only(), "kernel"_a = nb::none(), "composite"_a = nb::none(),
      "backward"_a = nb::none(), "jvp"_a = nb::none(), "batch"_a = nb::none(),
      "An op of your own. `kernel`, `composite` and `batch` get its inputs, and `backward` and\n"
      "`jvp` a `CustomCall`. Each returns one tensor or array, or a sequence of them.");
}

}  // namespace twingrad::python
