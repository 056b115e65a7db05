// Factories, and the ops that pass a value on unchanged.
#include "twingrad/composite/family.h"

#include "twingrad/autograd/primitives/internal.h"

namespace twingrad::detail {
namespace {

using std::int64_t;
using MaybeDType = std::optional<DType>;

Specs check_cast(Inputs in, const Attrs& attrs) { return one_output(in[0].shape(), attrs.dtype); }

template <Tensor (*Factory)(const Shape&, const TensorOptions&)>
Tensor from_shape(const Shape& shape, MaybeDType dtype) {
  return Factory(shape, {dtype});
}

template <Tensor (*Factory)(const Tensor&, const TensorOptions&)>
Tensor from_tensor(const Tensor& x, MaybeDType dtype) {
  return Factory(x, {dtype});
}

Argument invoke_tensor(const Arguments& a) {
  const Tensor exact = tensor_from_lists(a[0]);
  return cast(exact, a.is_none(1) ? default_type(exact.dtype()) : a.get<DType>(1));
}

}  // namespace

Rows creation_ops() {
  return {
      {.name = "cast",
       .signature = "x, dtype",
       .invoke = bind<cast>(),
       .traits = kExact,
       .check = check_cast,
       .backward = pass_on},
      // As a function of its own, it goes to the CPU and back.
      {.name = "transfer",
       .signature = "x",
       .invoke = bind([](const Tensor& x) { return moved(moved(x, Device::cpu()), x.device()); }),
       .traits = kExact | kMoving,
       .check = check_reshaping,
       .backward = [](Step& s) { s.give(0, moved(s.grad(), s.input_device(0))); }},
      {.name = "clone", .signature = "x", .invoke = bind<clone>()},
      {.name = "contiguous", .signature = "x", .invoke = bind<contiguous>()},
      // The first input, as a function of the second with derivative zero. It keeps a constant
      // gradient on the tape.
      {.name = "anchor",
       .signature = "x, variable",
       .invoke = invoke_directly,
       .view = [](const Array& x, const Attrs& /*attrs*/) { return x; },
       .backward = pass_on},

      {.name = "tensor", .signature = "data, dtype=None", .invoke = invoke_tensor},
      {.name = "full",
       .signature = "size, fill_value, dtype=None",
       .invoke = bind([](const Shape& shape, const Scalar& value, MaybeDType dtype) {
         return full(shape, value, {dtype});
       }),
       .check = check_from_attrs},
      {.name = "zeros", .signature = "size, dtype=None", .invoke = bind<from_shape<zeros>>()},
      {.name = "ones", .signature = "size, dtype=None", .invoke = bind<from_shape<ones>>()},
      {.name = "full_like",
       .signature = "x, fill_value, dtype=None",
       .invoke = bind([](const Tensor& x, const Scalar& value, MaybeDType dtype) {
         return full_like(x, value, {dtype});
       })},
      {.name = "zeros_like",
       .signature = "x, dtype=None",
       .invoke = bind<from_tensor<zeros_like>>()},
      {.name = "ones_like", .signature = "x, dtype=None", .invoke = bind<from_tensor<ones_like>>()},

      {.name = "iota",
       .signature = "n",
       .invoke = bind([](int64_t n) { return arange(n); }),
       .check = check_from_attrs},
      {.name = "arange",
       .signature = "start, end=None, step=1, dtype=None",
       .invoke = bind([](const Scalar& start, const std::optional<Scalar>& end, const Scalar& step,
                         MaybeDType dtype) {
         return end ? arange(start, *end, step, {dtype}) : arange(0, start, step, {dtype});
       })},
      {.name = "linspace",
       .signature = "start, end, steps, dtype=None",
       .invoke = bind([](double start, double end, int64_t steps, MaybeDType dtype) {
         return linspace(start, end, steps, {dtype});
       })},
      {.name = "eye",
       .signature = "n, m=None, dtype=None",
       .invoke = bind([](int64_t n, std::optional<int64_t> m, MaybeDType dtype) {
         return eye(n, m.value_or(n), {dtype});
       })},

      {.name = "rand",
       .signature = "size, dtype=None",
       .invoke = bind<from_shape<rand>>(),
       .traits = kRandom,
       .check = check_from_attrs},
      {.name = "randn",
       .signature = "size, dtype=None",
       .invoke = bind<from_shape<randn>>(),
       .traits = kRandom,
       .check = check_from_attrs},
      {.name = "rand_like",
       .signature = "x, dtype=None",
       .invoke = bind<from_tensor<rand_like>>(),
       .traits = kRandom,
       .dtypes = kInexact},
      {.name = "randn_like",
       .signature = "x, dtype=None",
       .invoke = bind<from_tensor<randn_like>>(),
       .traits = kRandom,
       .dtypes = kInexact},
      {.name = "randint",
       .signature = "low, high, size, dtype=None",
       .invoke = bind([](int64_t low, int64_t high, const Shape& shape, MaybeDType dtype) {
         return randint(low, high, shape, {dtype});
       }),
       .traits = kRandom,
       .check = check_from_attrs},
      {.name = "randperm",
       .signature = "n, dtype=None",
       .invoke = bind([](int64_t n, MaybeDType dtype) { return randperm(n, {dtype}); }),
       .traits = kRandom | kOnHost,
       .check = check_from_attrs},
  };
}

}  // namespace twingrad::detail
