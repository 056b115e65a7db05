// Factories, and the ops that pass a value on unchanged.
#include "twingrad/composite/family.h"

#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/composite/sparse/forms.h"

namespace twingrad::detail {
namespace {

using std::int64_t;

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

Primitive transfer_primitive() {
  return {.check = check_reshaping,
          .backward = [](RuleCall& r) { r.give(0, moved(r.grad(), r.input_device(0))); },
          .forward = [](const RuleCall& r,
                        Inputs tangents) { return Tensors{moved(tangents[0], r.attrs().device)}; },
          .batch = [](const BatchCall& b) { return Tensors{moved(b.inputs[0], b.attrs.device)}; },
          .reach = reach_in_place};
}

Blocks reach_of_anchor(const ReachCall& r) { return r.input == 0 ? Blocks() : reach_nothing(r); }

}  // namespace

Ops creation_ops() {
  return {
      {.name = "cast",
       .function = {"x, dtype", bind<cast>(), sparse_forms::cast},
       .traits = kExact,
       .primitive = {.check = check_cast,
                     .backward = pass_on,
                     .forward = same_tangent,
                     .batch = batch_in_front,
                     .reach = reach_in_place,
                     .fusing = {Fusing::kCopy},
                     .cost = Cost::kTrivial,
                     .proportional = 1}},
      // As a function of its own, it goes to the CPU and back.
      building_block({.name = "transfer",
                      .function = {"x", bind([](const Tensor& x) {
                                     return moved(moved(x, Device::cpu()), x.device());
                                   })},
                      .traits = kExact | kMoving,
                      .primitive = transfer_primitive()}),
      {.name = "clone", .function = {"x", bind<clone>()}},
      {.name = "contiguous", .function = {"x", bind<contiguous>()}},
      // The first input, as a function of the second with derivative zero. It keeps a constant
      // gradient on the tape.
      building_block(
          {.name = "anchor",
           .function = {"x, variable", invoke_directly},
           .primitive = {.view = [](const Array& x, const Attrs& /*attrs*/) { return x; },
                         .backward = pass_on,
                         .forward = same_tangent,
                         .batch = batch_in_front,
                         .reach = reach_of_anchor}}),

      {.name = "tensor", .function = {"data, dtype=None", invoke_tensor}},
      {.name = "full",
       .function = {"size, fill_value, dtype=None",
                    bind([](const Shape& shape, const Scalar& value, MaybeDType dtype) {
                      return full(shape, value, {dtype});
                    })},
       .primitive = {.check = check_from_attrs, .fusing = {Fusing::kCopy}, .cost = Cost::kTrivial}},
      {.name = "zeros", .function = {"size, dtype=None", bind<from_shape<zeros>>()}},
      {.name = "ones", .function = {"size, dtype=None", bind<from_shape<ones>>()}},
      {.name = "full_like",
       .function = {"x, fill_value, dtype=None",
                    bind([](const Tensor& x, const Scalar& value, MaybeDType dtype) {
                      return full_like(x, value, {dtype});
                    })}},
      {.name = "zeros_like", .function = {"x, dtype=None", bind<from_tensor<zeros_like>>()}},
      {.name = "ones_like", .function = {"x, dtype=None", bind<from_tensor<ones_like>>()}},

      building_block({.name = "iota",
                      .function = {"n", bind([](int64_t n) { return arange(n); })},
                      .primitive = {.check = check_from_attrs}}),
      {.name = "arange",
       .function = {"start, end=None, step=1, dtype=None",
                    bind([](const Scalar& start, const std::optional<Scalar>& end,
                            const Scalar& step, MaybeDType dtype) {
                      return end ? arange(start, *end, step, {dtype})
                                 : arange(0, start, step, {dtype});
                    })}},
      {.name = "linspace",
       .function = {"start, end, steps, dtype=None",
                    bind([](double start, double end, int64_t steps, MaybeDType dtype) {
                      return linspace(start, end, steps, {dtype});
                    })}},
      {.name = "eye",
       .function = {"n, m=None, dtype=None",
                    bind([](int64_t n, std::optional<int64_t> m, MaybeDType dtype) {
                      return eye(n, m.value_or(n), {dtype});
                    })}},

      {.name = "rand",
       .function = {"size, dtype=None", bind<from_shape<rand>>()},
       .traits = kRandom,
       .primitive = {.check = check_from_attrs, .batch = batch_in_front}},
      {.name = "randn",
       .function = {"size, dtype=None", bind<from_shape<randn>>()},
       .traits = kRandom,
       .primitive = {.check = check_from_attrs, .batch = batch_in_front}},
      {.name = "rand_like",
       .function = {"x, dtype=None", bind<from_tensor<rand_like>>()},
       .traits = kRandom,
       .dtypes = kInexact},
      {.name = "randn_like",
       .function = {"x, dtype=None", bind<from_tensor<randn_like>>()},
       .traits = kRandom,
       .dtypes = kInexact},
      {.name = "randint",
       .function = {"low, high, size, dtype=None",
                    bind([](int64_t low, int64_t high, const Shape& shape, MaybeDType dtype) {
                      return randint(low, high, shape, {dtype});
                    })},
       .traits = kRandom,
       .primitive = {.check = check_from_attrs, .batch = batch_in_front}},
      {.name = "randperm",
       .function = {"n, dtype=None",
                    bind([](int64_t n, MaybeDType dtype) { return randperm(n, {dtype}); })},
       .traits = kRandom | kOnHost,
       .primitive = {.check = check_from_attrs}},
  };
}

}  // namespace twingrad::detail
