#include "twingrad/verify/cli/functions.h"

#include "twingrad/autograd/op/arguments.h"
#include "twingrad/autograd/op/lists.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/entries.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/transforms/derivatives.h"
#include "twingrad/verify/cli/refusal.h"

namespace twingrad::cli {
namespace {

using detail::Argument;
using detail::Arguments;
using detail::Op;
using Values = std::vector<Value>;

bool is_list(const Argument& argument) { return argument.get<Argument::List>() != nullptr; }

Values one_or_many(const Arguments& a, std::size_t i) {
  return is_list(a[i]) ? a.get<Values>(i) : Values{a.get<Value>(i)};
}

// Cotangents or tangents, of which each is a tensor, numbers, or None.
Values vectors_for(const Argument& given, bool several) {
  const auto vector = [](const Argument& one) {
    const bool is_numbers = !one.is_none() && !one.as_value().defined();
    return is_numbers ? Value(detail::tensor_from_lists(one)) : one.as_value();
  };
  if (given.is_none()) return {};
  if (!several || !is_list(given)) return {vector(given)};
  Values vectors;
  for (const Argument& one : *given.get<Argument::List>()) vectors.push_back(vector(one));
  return vectors;
}

Argument shaped_like(const Argument& given, const Values& results) {
  return is_list(given) ? Argument(results) : Argument(results[0]);
}

Argument invoke_detach(const Arguments& a) {
  const auto x = a.get<Value>(0);
  return x.storing(x.stored().detach());
}

Argument invoke_grad(const Arguments& a) {
  return shaped_like(a[1], grad(one_or_many(a, 0), one_or_many(a, 1),
                                {.grad_outputs = vectors_for(a[2], is_list(a[0])),
                                 .retain_graph = true,
                                 .create_graph = a.get<bool>(3),
                                 .allow_unused = true}));
}

Argument invoke_jvp(const Arguments& a) {
  const Values outputs = one_or_many(a, 0);
  const Values inputs = one_or_many(a, 1);
  const Values given = vectors_for(a[2], is_list(a[1]));
  std::vector<Tensor> tangents = detail::stored_in(given);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].stored().requires_grad()) {
      detail::fail(ErrorCode::kNoGradient,
                   "x is on no tape; it must be a floating or complex input, or computed from one");
    }
    if (i < given.size()) tangents[i] = detail::stored_like(inputs[i], given[i], "x", "tangent");
  }
  const std::vector<Tensor> changes =
      detail::push_forward(detail::stored_in(outputs), detail::stored_in(inputs), tangents, true);
  return shaped_like(a[0], detail::storing(outputs, changes));
}

}  // namespace

std::span<const Op> tape_functions() {
  static const Op kRows[] = {
      {.name = "detach", .function = {"x", invoke_detach, invoke_detach}},
      {.name = "grad",
       .function = {"y, x, grad_output=None, create_graph=False", invoke_grad, invoke_grad},
       .dtypes = detail::kInexact},
      {.name = "jvp",
       .function = {"y, x, tangent", invoke_jvp, invoke_jvp},
       .dtypes = detail::kInexact},
  };
  return kRows;
}

const Op* find_function(std::string_view name) {
  for (const Op& row : tape_functions()) {
    if (row.name == name) return &row;
  }
  return detail::find_op(name);
}

std::string unknown_function(const std::string& name) {
  std::vector<std::string> known;
  for (const auto rows : {detail::op_table(), tape_functions()}) {
    for (const Op& row : rows) known.emplace_back(row.name);
  }
  const std::string last_part = name.substr(name.rfind('.') + 1);
  const std::string nearest = suggestion(last_part, known);
  return text("unknown function ", name,
              last_part == name ? "" : "; there are no methods or modules",
              nearest.empty() ? "; twingrad ops lists them all" : nearest);
}

}  // namespace twingrad::cli
