// How the rows of dense ops reach their sparse overloads, when arguments are data.
#include <algorithm>
#include <string_view>
#include <utility>

#include "twingrad/composite/family.h"
#include "twingrad/composite/sparse.h"

namespace twingrad::detail {
namespace {

using std::int64_t;

template <SparseTensor (*Unary)(const SparseTensor&)>
constexpr Invoke unary() {
  return bind<Unary>();
}

template <SparseTensor (*Along)(const SparseTensor&, int64_t)>
constexpr Invoke along() {
  return bind<Along>();
}

// Calls `f` with the first two arguments, each as its own kind. At least one is sparse.
template <class F>
Argument on_either_kind(const Arguments& arguments, const F& f) {
  const auto a = arguments.get<Value>(0);
  const auto b = arguments.get<Value>(1);
  if (!a.is_sparse()) return f(a.dense(), b.sparse());
  return b.is_sparse() ? Argument(f(a.sparse(), b.sparse())) : Argument(f(a.sparse(), b.dense()));
}

template <bool Subtracts>
Argument invoke_sum(const Arguments& arguments) {
  const AddOptions options{arguments.get<Scalar>(2)};
  return on_either_kind(arguments, [&](const auto& a, const auto& b) {
    return Subtracts ? sub(a, b, options) : add(a, b, options);
  });
}

// A number stays an `Operand`, which widens nothing.
Argument invoke_mul(const Arguments& a) {
  if (!a[0].as_value().is_sparse()) return mul(a.get<Operand>(0), a.get<SparseTensor>(1));
  if (!a[1].as_value().is_sparse()) return mul(a.get<SparseTensor>(0), a.get<Operand>(1));
  return mul(a.get<SparseTensor>(0), a.get<SparseTensor>(1));
}

Argument invoke_div(const Arguments& a) {
  if (a[1].as_value().is_sparse() || !a.is_none(2)) {
    fail(ErrorCode::kInvalidArgument, "only the numerator may be sparse, with no rounding_mode; ",
         "use to_dense, or values and with_values");
  }
  return div(a.get<SparseTensor>(0), a.get<Operand>(1));
}

Argument invoke_pow(const Arguments& a) {
  if (a[1].get<Scalar>() == nullptr) {
    fail(ErrorCode::kInvalidArgument, "with a sparse tensor, the exponent must be a positive ",
         "number; use to_dense, or values and with_values");
  }
  return pow(a.get<SparseTensor>(0), a.get<Scalar>(1));
}

Argument invoke_matmul(const Arguments& arguments) {
  return on_either_kind(arguments, [](const auto& a, const auto& b) { return matmul(a, b); });
}

}  // namespace

void add_sparse_forms(Rows& rows) {
  const std::pair<std::string_view, Invoke> forms[] = {
      {"neg", unary<neg>()},
      {"abs", unary<abs>()},
      {"sign", unary<sign>()},
      {"square", unary<square>()},
      {"sqrt", unary<sqrt>()},
      {"expm1", unary<expm1>()},
      {"log1p", unary<log1p>()},
      {"sin", unary<sin>()},
      {"tan", unary<tan>()},
      {"asin", unary<asin>()},
      {"atan", unary<atan>()},
      {"sinh", unary<sinh>()},
      {"tanh", unary<tanh>()},
      {"asinh", unary<asinh>()},
      {"atanh", unary<atanh>()},
      {"erf", unary<erf>()},
      {"relu", unary<relu>()},
      {"relu6", unary<relu6>()},
      {"leaky_relu",
       bind([](const SparseTensor& s, double slope) { return leaky_relu(s, {slope}); })},
      {"pow", invoke_pow},
      {"add", invoke_sum<false>},
      {"sub", invoke_sum<true>},
      {"mul", invoke_mul},
      {"div", invoke_div},
      {"sum", bind([](const SparseTensor& s, const Dims& dims, bool keepdim) {
         return sum(s, dims, {keepdim});
       })},
      {"softmax", along<softmax>()},
      {"log_softmax", along<log_softmax>()},
      {"cast", bind([](const SparseTensor& s, DType dtype) { return cast(s, dtype); })},
      {"transpose",
       bind([](const SparseTensor& s, int64_t a, int64_t b) { return transpose(s, a, b); })},
      {"matmul", invoke_matmul},
      {"solve", bind([](const Value& a, const Tensor& b) { return solve(a.sparse(), b); })},
  };
  for (const auto& form : forms) {
    const auto row =
        std::find_if(rows.begin(), rows.end(), [&](const Op& op) { return op.name == form.first; });
    if (row == rows.end()) fail(ErrorCode::kInternal, "the op table has no ", form.first);
    row->invoke_sparse = form.second;
  }
}

}  // namespace twingrad::detail
