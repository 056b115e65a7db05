#include "twingrad/program/program.h"

#include <algorithm>
#include <ostream>

#include "absl/strings/str_join.h"
#include "twingrad/core/io/file.h"
#include "twingrad/program/script.h"

namespace twingrad {

using namespace detail;
using language::Declaration;
using language::Script;

Program::Program(const std::vector<std::string>& inputs, const std::string& code,
                 ProgramTensors tensors)
    : script_(std::make_shared<Script>(language::Source("the program", code),
                                       std::vector<Declaration>(inputs.begin(), inputs.end()))),
      tensors_(std::move(tensors)) {
  const CallScope scope("Program");
  std::vector<std::string> names;
  for (const auto* group : {&tensors_.parameters, &tensors_.buffers}) {
    for (const auto& [name, x] : *group) {
      if (!x.defined()) fail(ErrorCode::kUndefinedTensor, excerpt(name), " is undefined");
      if (group == &tensors_.parameters && !is_differentiable(x.dtype()))
        fail(ErrorCode::kDType, excerpt(name), " is ", x.dtype(), ", so it can only be a buffer");
      names.push_back(name);
    }
  }
  script_->require_complete(std::move(names));
  for (const auto& [name, x] : tensors_.parameters) {
    if (!x.requires_grad()) x.requires_grad_();
  }
}

std::vector<Value> Program::on_values(const std::vector<Value>& inputs) const {
  const std::vector<Declaration>& declared = script_->inputs();
  if (inputs.size() != declared.size()) {
    fail(ErrorCode::kInvalidArgument, "the program takes ", declared.size(), " inputs (",
         absl::StrJoin(input_names(), ", "), "), but got ", inputs.size());
  }
  language::Variables variables(tensors_.parameters.begin(), tensors_.parameters.end());
  variables.insert(tensors_.buffers.begin(), tensors_.buffers.end());
  for (std::size_t i = 0; i < inputs.size(); ++i) variables[declared[i].name] = inputs[i];
  // What the program makes, as by `zeros`, goes where its inputs are.
  const DeviceGuard device(!inputs.empty() && inputs[0].defined() ? inputs[0].stored().device()
                                                                  : default_device());
  const Argument last = script_->run(std::move(variables));
  const auto* const list = last.get<Argument::List>();
  std::vector<Value> outputs;
  for (const Argument& one : list != nullptr ? *list : Argument::List{last}) {
    if (!outputs.emplace_back(one.as_value()).defined()) {
      fail(ErrorCode::kInvalidArgument, "the program's last value is ", last,
           ", not a tensor or a list of tensors");
    }
  }
  return outputs;
}

std::vector<Tensor> Program::operator()(const std::vector<Tensor>& inputs) const {
  return each_as<Tensor>(on_values({inputs.begin(), inputs.end()}));
}

std::vector<Tensor> Program::operator()(std::initializer_list<Tensor> inputs) const {
  return (*this)(std::vector<Tensor>(inputs));
}

std::vector<Tensor> Program::operator()(const NamedTensors& inputs) const {
  const std::vector<std::string> names = input_names();
  std::vector<Tensor> in_order(names.size());
  for (const auto& [name, x] : inputs) {
    const auto found = std::find(names.begin(), names.end(), name);
    if (found == names.end()) {
      fail(ErrorCode::kInvalidArgument, "the program has no input ", name, ", only ",
           absl::StrJoin(names, ", "));
    }
    in_order[found - names.begin()] = x;
  }
  return (*this)(in_order);
}

std::vector<Tensor> Program::operator()(
    std::initializer_list<NamedTensors::value_type> inputs) const {
  return (*this)(NamedTensors(inputs));
}

Tensor Program::single(const std::vector<Value>& inputs) const {
  const std::vector<Value> outputs = on_values(inputs);
  if (outputs.size() == 1) return outputs[0];
  fail(ErrorCode::kInvalidArgument, "the program has ", outputs.size(),
       " outputs; to get them all, put its inputs in braces");
}

std::vector<std::string> Program::input_names() const {
  std::vector<std::string> names;
  for (const Declaration& input : script_->inputs()) names.push_back(input.name);
  return names;
}

void Program::list(Members& members) {
  for (auto& [name, x] : tensors_.parameters) members(name, x);
  for (auto& [name, x] : tensors_.buffers) members.buffer(name, x);
}

std::string to_string(const Program& program) {
  std::string lines;
  for (const Declaration& input : program.script().inputs()) lines += text("# input ", input, "\n");
  for (const auto& [name, x] : program.tensors().parameters)
    lines += text("# parameter ", name, ": ", Argument(x), "\n");
  for (const auto& [name, x] : program.tensors().buffers)
    lines += text("# buffer ", name, ": ", Argument(x), "\n");
  return lines + program.script().code();
}

std::ostream& operator<<(std::ostream& out, const Program& program) {
  return out << to_string(program);
}

}  // namespace twingrad
