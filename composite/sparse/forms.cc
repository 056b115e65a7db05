#include "twingrad/composite/sparse/forms.h"

#include "twingrad/autograd/primitives/entries.h"
#include "twingrad/composite/sparse.h"

namespace twingrad::detail::sparse_forms {
namespace {

// Calls `f` with the first two arguments, each as its own kind.
template <class F>
Argument on_either_kind(const Arguments& arguments, const F& f) {
  const auto a = arguments.get<Value>(0);
  const auto b = arguments.get<Value>(1);
  if (!a.is_sparse()) return f(a.dense(), b.sparse());
  return b.is_sparse() ? Argument(f(a.sparse(), b.sparse())) : Argument(f(a.sparse(), b.dense()));
}

// For (s, dim, dtype).
SparseTensor in_dtype_asked(const Arguments& arguments) {
  const auto s = arguments.get<SparseTensor>(0);
  return arguments.is_none(2) ? s : twingrad::cast(s, arguments.get<DType>(2));
}

}  // namespace

Argument on_values(const Arguments& arguments) {
  const auto s = arguments.get<SparseTensor>(0);
  return holding(s,
                 *arguments.op().function.invoke.call(arguments.with(0, s.values())).get<Tensor>());
}

Argument add(const Arguments& arguments) {
  const AddOptions options{arguments.get<Scalar>(2)};
  return on_either_kind(arguments,
                        [&](const auto& a, const auto& b) { return twingrad::add(a, b, options); });
}

Argument sub(const Arguments& arguments) {
  const AddOptions options{arguments.get<Scalar>(2)};
  return on_either_kind(arguments,
                        [&](const auto& a, const auto& b) { return twingrad::sub(a, b, options); });
}

// A number stays an `Operand`, which widens nothing.
Argument mul(const Arguments& arguments) {
  const auto sparse = [&](std::size_t i) { return arguments.get<SparseTensor>(i); };
  if (!arguments[0].as_value().is_sparse()) return arguments.get<Operand>(0) * sparse(1);
  if (!arguments[1].as_value().is_sparse()) return sparse(0) * arguments.get<Operand>(1);
  return sparse(0) * sparse(1);
}

Argument div(const Arguments& arguments) {
  if (!arguments[0].as_value().is_sparse() || !arguments.is_none(2)) {
    fail(ErrorCode::kInvalidArgument,
         "a sparse quotient needs a sparse numerator, and no rounding_mode; ",
         "use to_dense, or values and with_values");
  }
  if (arguments[1].as_value().is_sparse())
    return arguments.get<SparseTensor>(0) / arguments.get<SparseTensor>(1);
  return arguments.get<SparseTensor>(0) / arguments.get<Operand>(1);
}

Argument pow(const Arguments& arguments) {
  if (arguments[1].get<Scalar>() == nullptr) {
    fail(ErrorCode::kInvalidArgument, "with a sparse tensor, the exponent must be a positive ",
         "number; use to_dense, or values and with_values");
  }
  return twingrad::pow(arguments.get<SparseTensor>(0), arguments.get<Scalar>(1));
}

Argument sum(const Arguments& arguments) {
  return unpack_into(
      +[](const SparseTensor& s, const Dims& dims, bool keepdim, std::optional<DType> dtype) {
        return twingrad::sum(s, dims, {keepdim, dtype});
      },
      arguments);
}

Argument softmax(const Arguments& arguments) {
  return twingrad::softmax(in_dtype_asked(arguments), arguments.get<std::int64_t>(1));
}

Argument log_softmax(const Arguments& arguments) {
  return twingrad::log_softmax(in_dtype_asked(arguments), arguments.get<std::int64_t>(1));
}

Argument cast(const Arguments& arguments) {
  return unpack_into<SparseTensor, const SparseTensor&, DType>(twingrad::cast, arguments);
}

Argument transpose(const Arguments& arguments) {
  return unpack_into<SparseTensor, const SparseTensor&, std::int64_t, std::int64_t>(
      twingrad::transpose, arguments);
}

Argument reshape(const Arguments& arguments) {
  return unpack_into<SparseTensor, const SparseTensor&, const Shape&>(twingrad::reshape, arguments);
}

Argument slice(const Arguments& arguments) {
  using Bound = std::optional<std::int64_t>;
  return unpack_into(
      +[](const SparseTensor& s, std::int64_t dim, Bound start, Bound end, std::int64_t step) {
        return twingrad::slice(s, dim, start.value_or(0), end.value_or(s.size(dim)), {step});
      },
      arguments);
}

Argument index_select(const Arguments& arguments) {
  return unpack_into<SparseTensor, const SparseTensor&, std::int64_t, const Tensor&>(
      twingrad::index_select, arguments);
}

Argument matmul(const Arguments& arguments) {
  return on_either_kind(arguments,
                        [](const auto& a, const auto& b) { return twingrad::matmul(a, b); });
}

Argument solve(const Arguments& arguments) {
  return unpack_into(
      +[](const Value& a, const Tensor& b) { return twingrad::solve(a.sparse(), b); }, arguments);
}

}  // namespace twingrad::detail::sparse_forms
