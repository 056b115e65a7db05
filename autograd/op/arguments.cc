#include "twingrad/autograd/op/arguments.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/primitives/creation.h"

namespace twingrad::detail {
namespace {

// The text after "=" in a signature.
Argument default_value(const std::string& literal) {
  if (literal == "None") return {};
  if (literal == "True" || literal == "False") return literal == "True";
  if (literal.front() == '"') return literal.substr(1, literal.size() - 2);
  if (std::int64_t integer = 0; absl::SimpleAtoi(literal, &integer)) return integer;
  if (double real = 0; absl::SimpleAtod(literal, &real)) return real;
  fail(ErrorCode::kInternal, "cannot read the default value ", literal);
}

std::optional<std::int64_t> as_integer(const Argument& argument) {
  const auto* const number = argument.get<Scalar>();
  if (number == nullptr || number->dtype() != kInt64) return std::nullopt;
  return number->integer();
}

std::string number_literal(const Scalar& number) {
  if (number.dtype() == kBool) return number.integer() != 0 ? "True" : "False";
  if (number.dtype() == kInt64) return text(number.integer());
  if (number.dtype() == kFloat64) return text(number.real());
  return text("complex(", number.real(), ", ", number.complex().imag(), ")");
}

void collect_numbers(const Argument& data, const Shape& shape, std::size_t depth,
                     std::vector<Scalar>& numbers) {
  const auto* const list = data.get<Argument::List>();
  if (depth == shape.size() && data.get<Scalar>() != nullptr) {
    numbers.push_back(*data.get<Scalar>());
  } else if (depth < shape.size() && list != nullptr && std::ssize(*list) == shape[depth]) {
    for (const Argument& element : *list) collect_numbers(element, shape, depth + 1, numbers);
  } else {
    fail(ErrorCode::kShape, "expected numbers in nested lists of shape ", shape, ", got ", data,
         " at depth ", depth);
  }
}

bool has_sparse(const Argument& argument) {
  const auto* const list = argument.get<Argument::List>();
  return list != nullptr ? std::any_of(list->begin(), list->end(), has_sparse)
                         : argument.get<SparseTensor>() != nullptr;
}

}  // namespace

Tensor tensor_from_lists(const Argument& data) {
  Shape shape;
  for (const auto* list = data.get<Argument::List>(); list != nullptr;
       list = list->empty() ? nullptr : list->front().get<Argument::List>()) {
    shape.push_back(std::ssize(*list));
  }
  std::vector<Scalar> numbers;
  collect_numbers(data, shape, 0, numbers);
  DType dtype = numbers.empty() ? kFloat64 : kBool;
  std::vector<std::int64_t> integers;
  std::vector<std::complex<double>> others;
  for (const Scalar& number : numbers) {
    dtype = promote_types(dtype, number.dtype());
    integers.push_back(number.integer());
    others.push_back(number.complex());
  }
  return cast(is_differentiable(dtype) ? tensor(others, shape) : tensor(integers, shape), dtype);
}

Argument::Argument(Tensor tensor) {
  if (tensor.defined()) value_ = std::move(tensor);
}

Argument::Argument(SparseTensor tensor) {
  if (tensor.defined()) value_ = std::move(tensor);
}

Argument::Argument(const Value& value)
    : Argument(value.is_sparse() ? Argument(value.sparse()) : Argument(value.dense())) {}

Value Argument::as_value() const {
  if (const auto* sparse = get<SparseTensor>()) return *sparse;
  return get<Tensor>() != nullptr ? *get<Tensor>() : Tensor();
}

Argument Argument::with_tensors(std::vector<Value>::const_iterator& next) const {
  if (as_value().defined()) return *next++;
  if (get<List>() == nullptr) return *this;
  List list;
  for (const Argument& element : *get<List>()) list.push_back(element.with_tensors(next));
  return list;
}

std::vector<Value> Argument::tensors() const {
  if (const Value only = as_value(); only.defined()) return {only};
  std::vector<Value> all;
  if (const auto* list = get<List>()) {
    for (const Argument& element : *list) {
      const std::vector<Value> inner = element.tensors();
      all.insert(all.end(), inner.begin(), inner.end());
    }
  }
  return all;
}

std::string to_string(const Argument& argument) {
  if (const auto* number = argument.get<Scalar>()) return number_literal(*number);
  if (const auto* string = argument.get<std::string>()) return text("\"", *string, "\"");
  if (const auto* tensor = argument.get<Tensor>()) return text(tensor->dtype(), tensor->shape());
  if (const auto* s = argument.get<SparseTensor>()) {
    return text(s->layout(), "(", s->dtype(), s->shape(), ", nnz ", s->nnz(), ")");
  }
  if (const auto* slice = argument.get<Slice>()) {
    const auto bound = [](std::optional<std::int64_t> at) { return at ? text(*at) : ""; };
    return text(bound(slice->start), ":", bound(slice->stop),
                slice->step != 1 ? text(":", slice->step) : "");
  }
  if (argument.get<Ellipsis>() != nullptr) return "...";
  if (argument.is_none()) return "None";
  const auto append = [](std::string* out, const Argument& element) { *out += to_string(element); };
  return text("[", absl::StrJoin(*argument.get<Argument::List>(), ", ", append), "]");
}

Signature::Signature(const Op& row) : op(row) {
  for (const auto part : absl::StrSplit(op.function.signature, ", ", absl::SkipEmpty())) {
    const std::string_view parameter(part.data(), part.size());
    const std::size_t equals = parameter.find('=');
    names.push_back(parameter.substr(0, equals));
    defaults.emplace_back();
    if (equals != std::string_view::npos)
      defaults.back() = default_value(std::string(parameter.substr(equals + 1)));
  }
  is_variadic = !names.empty() && names[0].starts_with('*');
  if (is_variadic) names[0].remove_prefix(1);
}

Arguments::Arguments(const Signature& signature, Argument::List positional,
                     const Keywords& keywords)
    : signature_(signature), values_(std::move(positional)) {
  const auto misused = [this](const auto&... parts) {
    fail(ErrorCode::kInvalidArgument, parts..., "; the signature is ", op().name, "(",
         op().function.signature, ")");
  };
  const std::vector<std::string_view>& names = signature.names;
  if (signature.is_variadic && values_.size() > 1) values_ = Argument::List{Argument(values_)};
  if (values_.size() > names.size()) misused("got ", values_.size(), " arguments");
  std::uint64_t given = (std::uint64_t{1} << values_.size()) - 1;  // A bit for each parameter.
  values_.resize(names.size());
  for (const auto& [name, value] : keywords) {
    std::size_t i = std::find(names.begin(), names.end(), name) - names.begin();
    // PyTorch's names for the operands.
    if (i == names.size() && name == "input") i = 0;
    if (i == names.size() && name == "other" && i > 1 && names[1] == "b") i = 1;
    if (i == names.size()) misused("has no parameter ", name);
    if ((given >> i & 1) != 0) misused("got two values for ", name);
    given |= std::uint64_t{1} << i;
    values_[i] = value;
  }
  for (std::size_t i = 0; i < names.size(); ++i) {
    if ((given >> i & 1) != 0) continue;
    if (!signature.defaults[i]) misused("needs a value for ", names[i]);
    values_[i] = *signature.defaults[i];
  }
}

Arguments Arguments::with(std::size_t i, Argument other) const {
  Arguments changed = *this;
  changed.values_[i] = std::move(other);
  return changed;
}

void Arguments::refuse(std::size_t i, const char* expected) const {
  fail(ErrorCode::kInvalidArgument, signature_.names[i], " must be ", expected, ", got ",
       values_[i],
       values_[i].as_value().is_sparse() ? "; use to_dense, or values and with_values" : "");
}

template <>
Tensor Arguments::get(std::size_t i) const {
  if (const auto* number = values_[i].get<Scalar>()) {
    return full({}, *number, {.dtype = number->dtype()});
  }
  if (const auto* tensor = values_[i].get<Tensor>()) return *tensor;
  refuse(i, values_[i].as_value().is_sparse() ? "a dense tensor" : "a tensor");
}

template <>
SparseTensor Arguments::get(std::size_t i) const {
  if (const auto* tensor = values_[i].get<SparseTensor>()) return *tensor;
  refuse(i, "a sparse tensor");
}

template <>
Value Arguments::get(std::size_t i) const {
  return values_[i].as_value().is_sparse() ? values_[i].as_value() : Value(get<Tensor>(i));
}

template <>
Operand Arguments::get(std::size_t i) const {
  if (const auto* number = values_[i].get<Scalar>()) return *number;
  if (const auto* tensor = values_[i].get<Tensor>()) return *tensor;
  refuse(i, "a tensor or a number");
}

template <>
std::vector<Value> Arguments::get(std::size_t i) const {
  const auto* const list = values_[i].get<Argument::List>();
  const auto is_tensor = [](const Argument& element) { return element.as_value().defined(); };
  if (list == nullptr ? !is_tensor(values_[i])
                      : !std::all_of(list->begin(), list->end(), is_tensor)) {
    refuse(i, "a list of tensors");
  }
  return values_[i].tensors();
}

template <>
std::vector<Tensor> Arguments::get(std::size_t i) const {
  return each_as<Tensor>(get<std::vector<Value>>(i));
}

template <>
Scalar Arguments::get(std::size_t i) const {
  if (const auto* number = values_[i].get<Scalar>()) return *number;
  refuse(i, "a number");
}

template <>
bool Arguments::get(std::size_t i) const {
  const auto* const number = values_[i].get<Scalar>();
  if (number == nullptr || number->dtype() != kBool) refuse(i, "True or False");
  return number->integer() != 0;
}

template <>
std::int64_t Arguments::get(std::size_t i) const {
  if (const auto integer = as_integer(values_[i])) return *integer;
  refuse(i, "an integer");
}

template <>
double Arguments::get(std::size_t i) const {
  const Scalar number = get<Scalar>(i);
  if (is_complex(number.dtype())) refuse(i, "a real number");
  return number.real();
}

template <>
std::string Arguments::get(std::size_t i) const {
  if (const auto* string = values_[i].get<std::string>()) return *string;
  refuse(i, "a string");
}

template <>
DType Arguments::get(std::size_t i) const {
  if (const auto* name = values_[i].get<std::string>()) {
    if (const std::optional<DType> dtype = dtype_named(*name)) return *dtype;
  }
  refuse(i, text("one of the strings ", kAnyType).c_str());
}

template <>
Shape Arguments::get(std::size_t i) const {
  const auto* const list = values_[i].get<Argument::List>();
  Shape shape;
  for (const Argument& element : list != nullptr ? *list : Argument::List{values_[i]}) {
    const auto integer = as_integer(element);
    if (!integer) refuse(i, "an integer or a list of integers");
    shape.push_back(*integer);
  }
  return shape;
}

template <>
Dims Arguments::get(std::size_t i) const {
  return is_none(i) ? Dims() : Dims(get<Shape>(i));
}

template <>
std::vector<Subscript> Arguments::get(std::size_t i) const {
  const auto subscript = [&](const Argument& one) -> Subscript {
    if (const auto integer = as_integer(one)) return *integer;
    if (const auto* slice = one.get<Slice>()) return *slice;
    if (const auto* tensor = one.get<Tensor>()) return *tensor;
    if (one.is_none()) return kNewAxis;
    if (one.get<Ellipsis>() != nullptr) return kEllipsis;
    if (one.get<Argument::List>() == nullptr)
      refuse(i, "integers, slices, tensors, lists, None or ...");
    const Tensor listed = tensor_from_lists(one);
    return listed.numel() == 0 ? cast(listed, kInt64) : listed;
  };
  const auto* const list = values_[i].get<Argument::List>();
  std::vector<Subscript> all;
  for (const Argument& one : list != nullptr ? *list : Argument::List{values_[i]})
    all.push_back(subscript(one));
  return all;
}

Argument invoke(const Signature& signature, Argument::List positional, const Keywords& keywords) {
  const PublicFunction& function = signature.op.function;
  const CallScope scope(signature.op.name);
  const Arguments arguments(signature, std::move(positional), keywords);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!has_sparse(arguments[i])) continue;
    if (function.invoke_sparse.call != nullptr) return function.invoke_sparse.call(arguments);
    fail(ErrorCode::kInvalidArgument, "takes no sparse tensor; use to_dense(s) to count the ",
         "unstored zeros, or with_values(s, f(values(s))) to act on the stored entries alone");
  }
  return function.invoke.call(arguments);
}

Argument invoke_directly(const Arguments& arguments) {
  Tensors inputs;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (arguments.is_none(i)) {
      inputs.emplace_back();
    } else {
      const bool takes_numbers = arguments.op().has(kElementwise);
      inputs.push_back(takes_numbers ? arguments.get<Operand>(i).tensor()
                                     : arguments.get<Tensor>(i));
    }
  }
  const Tensors outputs = call_all(arguments.op(), borrow_all(inputs));
  return outputs.size() == 1 ? Argument(outputs[0]) : Argument(outputs);
}

}  // namespace twingrad::detail
