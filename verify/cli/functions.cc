#include "twingrad/verify/cli/functions.h"

#include "twingrad/autograd/arguments.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/transforms.h"
#include "twingrad/verify/cli/refusal.h"

namespace twingrad::cli {
namespace {

using detail::Argument;
using detail::Arguments;
using detail::Op;

bool is_list(const Argument& argument) { return argument.get<Argument::List>() != nullptr; }

TensorVector one_or_many(const Arguments& a, std::size_t i) {
  return is_list(a[i]) ? a.get<TensorVector>(i) : TensorVector{a.get<Tensor>(i)};
}

// A cotangent or tangent for each of `like`: a tensor, numbers, or None.
TensorVector vectors_for(const Argument& given, bool several) {
  const auto vector = [](const Argument& one) {
    if (one.is_none()) return Tensor();
    return one.get<Tensor>() != nullptr ? *one.get<Tensor>() : detail::tensor_from_lists(one);
  };
  if (given.is_none()) return {};
  if (!several || !is_list(given)) return {vector(given)};
  TensorVector vectors;
  for (const Argument& one : *given.get<Argument::List>()) vectors.push_back(vector(one));
  return vectors;
}

Argument shaped_like(const Argument& given, const TensorVector& results) {
  return is_list(given) ? Argument(results) : Argument(results[0]);
}

Argument invoke_grad(const Arguments& a) {
  return shaped_like(a[1], grad(one_or_many(a, 0), one_or_many(a, 1),
                                {.grad_outputs = vectors_for(a[2], is_list(a[0])),
                                 .retain_graph = true,
                                 .create_graph = a.get<bool>(3),
                                 .allow_unused = true}));
}

Argument invoke_jvp(const Arguments& a) {
  const TensorVector inputs = one_or_many(a, 1);
  for (const Tensor& x : inputs) {
    if (x.requires_grad()) continue;
    detail::fail(ErrorCode::kNoGradient,
                 "x is on no tape; it must be a floating or complex input, ",
                 "or computed from one");
  }
  return shaped_like(a[0], detail::push_forward(one_or_many(a, 0), inputs,
                                                vectors_for(a[2], is_list(a[1])), true));
}

}  // namespace

std::span<const Op> tape_functions() {
  static const Op kRows[] = {
      {.name = "detach", .signature = "x", .invoke = detail::bind<detach>()},
      {.name = "grad",
       .signature = "y, x, grad_output=None, create_graph=False",
       .invoke = invoke_grad,
       .dtypes = detail::kInexact},
      {.name = "jvp",
       .signature = "y, x, tangent",
       .invoke = invoke_jvp,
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
