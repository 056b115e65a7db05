// Programs and their files.
#include <nanobind/stl/filesystem.h>

#include <algorithm>

#include "python/native/binding.h"
#include "twingrad/program/program.h"

namespace twingrad::python {
namespace {

using Named = nb::typed<nb::dict, nb::str, Tensor>;

ProgramTensors::List to_named_tensors(const std::optional<nb::dict>& tensors) {
  ProgramTensors::List list;
  for (const auto& [name, x] : tensors.value_or(nb::dict()))
    list.emplace_back(nb::cast<std::string>(name), to_tensor(x));
  return list;
}

Named dict_of(const ProgramTensors::List& tensors) {
  nb::dict named;
  for (const auto& [name, x] : tensors) named[name.c_str()] = to_python(x);
  return named;
}

nb::object call_program(const Program& program, const nb::args& arguments,
                        const nb::kwargs& keywords) {
  Values inputs = to_values(arguments);
  const std::vector<std::string> names = program.input_names();
  for (const auto& [key, x] : keywords) {
    const auto name = nb::cast<std::string>(key);
    const std::size_t i = std::find(names.begin(), names.end(), name) - names.begin();
    if (i == names.size() || i < arguments.size())
      detail::fail(ErrorCode::kInvalidArgument, "the program has no input ", name, " left to give");
    inputs.resize(names.size());
    inputs[i] = to_values(nb::make_tuple(x))[0];
  }
  const Values outputs = without_gil([&] { return program.on_values(inputs); });
  return to_python(outputs.size() == 1 ? Argument(outputs[0]) : Argument(outputs));
}

}  // namespace

void bind_programs(nb::module_& m) {
  using Tensors = const std::optional<nb::dict>&;
  nb::class_<Program>(m, "Program",
                      "A model as data: its tensors, and code in twingrad's language.")
      .def(
          "__init__",
          [](Program* self, const std::vector<std::string>& inputs, const std::string& code,
             Tensors parameters, Tensors buffers) {
            new (self)
                Program(inputs, code, {to_named_tensors(parameters), to_named_tensors(buffers)});
          },
          "inputs"_a, "code"_a, "parameters"_a = nb::none(), "buffers"_a = nb::none())
      .def("__call__", call_program,
           nb::sig("def __call__(self, *inputs: object, **named: object) -> typing.Any"),
           "One output as a tensor, and several as a tuple.")
      .def_prop_ro("input_names", &Program::input_names)
      .def("named_parameters", [](const Program& p) { return dict_of(p.tensors().parameters); })
      .def("named_buffers", [](const Program& p) { return dict_of(p.tensors().buffers); })
      .def("parameters", [](const Program& p) { return p.parameters(); })
      .def(
          "freeze", [](const Program& p, bool frozen) { p.freeze(frozen); }, "frozen"_a = true)
      .def(
          "to", [](const Program& p, DType dtype) { p.to(dtype); }, "dtype"_a, ReleasesGil(),
          "Converts the floating and complex tensors.")
      .def("__repr__", [](const Program& p) { return to_string(p); });
  m.def(
      "load_program", [](const std::filesystem::path& path) { return load_program(path); },
      "path"_a, ReleasesGil());
  m.def(
      "save_program",
      [](const std::filesystem::path& path, const Program& p) { save_program(path, p); }, "path"_a,
      "program"_a, ReleasesGil());
}

}  // namespace twingrad::python
