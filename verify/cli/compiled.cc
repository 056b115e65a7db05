#include "twingrad/verify/cli/compiled.h"

#include "twingrad/autograd/compile/compile.h"
#include "twingrad/autograd/primitives/creation.h"

namespace twingrad::cli {
namespace {

Argument holding(const Argument& form, const std::vector<Value>& tensors) {
  auto next = tensors.begin();
  return form.with_tensors(next);
}

}  // namespace

Replayed replayed(const std::function<Argument(Variables&)>& f, const Variables& variables) {
  std::vector<std::string> names;
  std::vector<Value> arguments;
  for (const auto& [name, x] : variables) {
    if (!detail::is_differentiable(x.as_value().stored().dtype())) continue;
    names.push_back(name);
    arguments.push_back(x.as_value());
  }
  // The result's lists and numbers, with no tensor of the recording in it.
  Argument form;
  const Value placeholder = zeros({});
  const auto compiled = compile([&](const std::vector<Value>& given) {
    Variables own = variables;
    for (std::size_t i = 0; i < given.size(); ++i) own[names[i]] = given[i];
    const Argument result = f(own);
    std::vector<Value> tensors = result.tensors();
    form = holding(result, std::vector<Value>(tensors.size(), placeholder));
    return tensors;
  });
  const std::vector<Value> tensors = compiled(arguments);
  return {holding(form, tensors), compiled.explain()};
}

}  // namespace twingrad::cli
