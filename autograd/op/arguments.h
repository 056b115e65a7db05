// Calls to an op's public function whose arguments are data, as in the verifier's samples. A row of
// the op table gives the parameters as text, and `bind` unpacks them by the C++ parameter types:
//
//   .function = {"x, dim, reverse=False",
//                bind([](const Tensor& x, std::int64_t dim, bool reverse) { ... })},
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <variant>
#include <vector>

#include "twingrad/autograd/op/op.h"
#include "twingrad/autograd/sparse_tensor.h"
#include "twingrad/autograd/subscript.h"

namespace twingrad::detail {

/// None, a number, a string, a slice, `...`, a dense or sparse tensor, or a list of these.
class Argument {
 public:
  using List = std::vector<Argument>;

  Argument() = default;
  template <class T>
  requires std::is_constructible_v<Scalar, T> Argument(T number) : value_(Scalar(number)) {}
  Argument(const char* string) : value_(std::string(string)) {}
  Argument(std::string string) : value_(std::move(string)) {}
  Argument(const Slice& slice) : value_(slice) {}
  Argument(Ellipsis rest) : value_(rest) {}
  Argument(Tensor tensor);
  Argument(SparseTensor tensor);
  Argument(const Value& value);
  Argument(List list) : value_(std::move(list)) {}
  Argument(const std::vector<Tensor>& tensors) : value_(List(tensors.begin(), tensors.end())) {}
  Argument(const std::vector<Value>& values) : value_(List(values.begin(), values.end())) {}
  Argument(const Tensors& tensors) : value_(List(tensors.begin(), tensors.end())) {}

  bool is_none() const { return value_.index() == 0; }
  /// Null unless this holds a T. A number is a `Scalar`.
  template <class T>
  const T* get() const {
    return std::get_if<T>(&value_);
  }

  /// Undefined unless this is a dense or sparse tensor.
  Value as_value() const;
  /// Every tensor in this, depth first.
  std::vector<Value> tensors() const;
  /// This with those tensors replaced by the ones from `next` on.
  Argument with_tensors(std::vector<Value>::const_iterator& next) const;

 private:
  std::variant<std::monostate, Scalar, std::string, Slice, Ellipsis, Tensor, SparseTensor, List>
      value_;
};

/// As Python would write it, with a tensor as its dtype and shape.
std::string to_string(const Argument& argument);

/// A number, or nested lists of numbers, as bool, int64, float64 or complex128.
Tensor tensor_from_lists(const Argument& data);

using Keywords = std::vector<std::pair<std::string, Argument>>;

/// An op's parameters, read from their text. Whoever calls an op often keeps this.
struct Signature {
  Signature(const Op& row);

  const Op& op;
  std::vector<std::string_view> names;
  /// Empty where a value must be given.
  std::vector<std::optional<Argument>> defaults;
  /// Whether the first parameter, such as `*tensors`, takes all the positional arguments, or one
  /// list.
  bool is_variadic = false;
};

/// A value for each parameter of a signature.
class Arguments {
 public:
  Arguments(const Signature& signature, Argument::List positional, const Keywords& keywords);

  /// These with another argument i.
  Arguments with(std::size_t i, Argument other) const;

  const Op& op() const { return signature_.op; }
  std::size_t size() const { return values_.size(); }
  const Argument& operator[](std::size_t i) const { return values_[i]; }
  bool is_none(std::size_t i) const { return values_[i].is_none(); }

  /// Argument i as a T, or an error that names the parameter.
  template <class T>
  T get(std::size_t i) const;

 private:
  [[noreturn]] void refuse(std::size_t i, const char* expected) const;

  const Signature& signature_;
  Argument::List values_;
};

// clang-format off
template <> Tensor Arguments::get(std::size_t i) const;
template <> SparseTensor Arguments::get(std::size_t i) const;
template <> Value Arguments::get(std::size_t i) const;
template <> Operand Arguments::get(std::size_t i) const;
template <> std::vector<Tensor> Arguments::get(std::size_t i) const;
template <> std::vector<Value> Arguments::get(std::size_t i) const;
template <> Scalar Arguments::get(std::size_t i) const;
template <> bool Arguments::get(std::size_t i) const;
template <> std::int64_t Arguments::get(std::size_t i) const;
template <> double Arguments::get(std::size_t i) const;
template <> std::string Arguments::get(std::size_t i) const;
template <> DType Arguments::get(std::size_t i) const;
template <> Shape Arguments::get(std::size_t i) const;
template <> Dims Arguments::get(std::size_t i) const;
template <> std::vector<Subscript> Arguments::get(std::size_t i) const;
// clang-format on

Argument invoke(const Signature& signature, Argument::List positional,
                const Keywords& keywords = {});

// clang-format off
template <class T> inline constexpr const char* kTypeName = "Any";
template <> inline constexpr const char* kTypeName<Tensor> = "Tensor";
template <> inline constexpr const char* kTypeName<SparseTensor> = "SparseTensor";
template <> inline constexpr const char* kTypeName<Value> = "Value";
template <> inline constexpr const char* kTypeName<Operand> = "Operand";
template <> inline constexpr const char* kTypeName<std::vector<Tensor>> = "Sequence[Tensor]";
template <> inline constexpr const char* kTypeName<Argument::List> = "Sequence[Tensor]";
template <> inline constexpr const char* kTypeName<Scalar> = "complex";
template <> inline constexpr const char* kTypeName<bool> = "bool";
template <> inline constexpr const char* kTypeName<std::int64_t> = "int";
template <> inline constexpr const char* kTypeName<double> = "float";
template <> inline constexpr const char* kTypeName<std::string> = "str";
template <> inline constexpr const char* kTypeName<DType> = "DTypeLike";
template <> inline constexpr const char* kTypeName<Shape> = "Sizes";
template <> inline constexpr const char* kTypeName<Dims> = "Sizes | None";
// clang-format on

template <class T>
struct Parameter {
  static constexpr TypeName kType{kTypeName<T>};
  static T read(const Arguments& arguments, std::size_t i) { return arguments.get<T>(i); }
};

template <class T>
struct Parameter<std::optional<T>> {
  static constexpr TypeName kType{kTypeName<T>, true};
  static std::optional<T> read(const Arguments& arguments, std::size_t i) {
    return arguments.is_none(i) ? std::nullopt : std::optional(arguments.get<T>(i));
  }
};

template <class Result, class... Params>
inline constexpr TypeName kTypesOf[] = {{kTypeName<Result>},
                                        Parameter<std::remove_cvref_t<Params>>::kType...};

template <class Result, class... Params>
constexpr std::span<const TypeName> types_of(Result (* /*function*/)(Params...)) {
  return kTypesOf<Result, Params...>;
}

template <class Result, class... Params>
Argument unpack_into(Result (*function)(Params...), const Arguments& arguments) {
  if (arguments.size() != sizeof...(Params)) {
    fail(ErrorCode::kInternal, "the signature does not match the function");
  }
  const auto call = [&]<std::size_t... I>(std::index_sequence<I...> /*positions*/) {
    // The braces fix the order of evaluation, and so which error comes first.
    return std::apply(function, std::tuple<std::remove_cvref_t<Params>...>{
                                    Parameter<std::remove_cvref_t<Params>>::read(arguments, I)...});
  };
  return call(std::index_sequence_for<Params...>());
}

template <auto Function>
constexpr Invoke bind() {
  return {[](const Arguments& arguments) { return unpack_into(Function, arguments); },
          types_of(Function)};
}

template <class Lambda>
constexpr Invoke bind(Lambda /*without_captures*/) {
  return {[](const Arguments& arguments) { return unpack_into(+Lambda(), arguments); },
          types_of(+Lambda())};
}

/// For an op that has no public function and no attributes: every argument is an input.
Argument invoke_directly(const Arguments& arguments);

}  // namespace twingrad::detail
