#include "twingrad/program/functions.h"

#include <map>

#include "twingrad/autograd/op/lists.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/entries.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/transforms/derivatives.h"
#include "twingrad/core/runtime/process_state.h"
#include "twingrad/program/refusal.h"

namespace twingrad::detail::language {
namespace {

using Values = std::vector<Value>;

bool is_list(const Argument& argument) { return argument.get<Argument::List>() != nullptr; }

Values one_or_many(const Arguments& a, std::size_t i) {
  return is_list(a[i]) ? a.get<Values>(i) : Values{a.get<Value>(i)};
}

// Cotangents or tangents, of which each is a tensor, numbers, or None.
Values vectors_for(const Argument& given, bool several) {
  const auto vector = [](const Argument& one) {
    const bool is_numbers = !one.is_none() && !one.as_value().defined();
    return is_numbers ? Value(tensor_from_lists(one)) : one.as_value();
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
  std::vector<Tensor> tangents = stored_in(given);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].stored().requires_grad()) {
      fail(ErrorCode::kNoGradient,
           "x is on no tape; it must be a floating or complex input, or computed from one");
    }
    if (i < given.size()) tangents[i] = stored_like(inputs[i], given[i], "x", "tangent");
  }
  const std::vector<Tensor> changes =
      push_forward(stored_in(outputs), stored_in(inputs), tangents, true);
  return shaped_like(a[0], storing(outputs, changes));
}

Argument size_of(const Value& x, std::optional<std::int64_t> dim) {
  if (dim) return x.is_sparse() ? x.sparse().size(*dim) : x.dense().size(*dim);
  const Shape shape = x.shape();
  return Argument::List(shape.begin(), shape.end());
}

std::string common_dtype(const std::vector<Value>& tensors) {
  DType common = kBool;
  for (const Value& x : tensors) common = promote_types(common, x.stored().dtype());
  return to_string(common);
}

// A number is read without a tensor, whose value `compile` would have to wait for.
Argument invoke_require(const Arguments& a) {
  const auto* const number = a[0].get<Scalar>();
  const bool holds =
      number != nullptr
          ? a.get<bool>(0)
          : invoke(*find_function("all"), {a.get<Tensor>(0)}).get<Tensor>()->item<bool>();
  if (!holds) refuse(a.get<std::string>(1));
  return {};
}

}  // namespace

Scalar scalar_of(const Tensor& x) {
  if (x.dtype() == kBool) return x.item<bool>();
  if (is_integer(x.dtype())) return x.item<std::int64_t>();
  return is_complex(x.dtype()) ? Scalar(x.item<std::complex<double>>()) : Scalar(x.item<double>());
}

std::span<const Op> tape_functions() {
  static const Op kRows[] = {
      {.name = "detach", .function = {"x", invoke_detach, invoke_detach}},
      {.name = "grad",
       .function = {"y, x, grad_output=None, create_graph=False", invoke_grad, invoke_grad},
       .dtypes = kInexact},
      {.name = "jvp", .function = {"y, x, tangent", invoke_jvp, invoke_jvp}, .dtypes = kInexact},
  };
  return kRows;
}

std::span<const Op> query_functions() {
  static const Op kRows[] = {
      {.name = "dtype", .function = {"*tensors", bind<common_dtype>(), bind<common_dtype>()}},
      {.name = "item", .function = {"x", bind<scalar_of>()}},
      {.name = "require", .function = {"condition, message", invoke_require}},
      {.name = "size", .function = {"x, dim=None", bind<size_of>(), bind<size_of>()}},
  };
  return kRows;
}

const Signature* find_function(std::string_view name) {
  const auto& signatures = made_once([] {
    std::map<std::string_view, Signature> all;
    for (const auto rows : {op_table(), tape_functions(), query_functions()}) {
      for (const Op& row : rows) all.emplace(row.name, row);
    }
    return all;
  });
  const auto found = signatures.find(name);
  return found != signatures.end() ? &found->second : nullptr;
}

std::string unknown_function(const std::string& name) {
  std::vector<std::string> known;
  for (const auto rows : {op_table(), tape_functions(), query_functions()}) {
    for (const Op& row : rows) known.emplace_back(row.name);
  }
  const std::string last_part = name.substr(name.rfind('.') + 1);
  const std::string nearest = suggestion(last_part, known);
  return text("unknown function ", name,
              last_part == name ? "" : "; there are no methods or modules",
              nearest.empty() ? "; twingrad ops lists them all" : nearest);
}

}  // namespace twingrad::detail::language
