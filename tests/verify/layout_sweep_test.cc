// Every op again, on inputs and cotangents that lie elsewhere in memory than kernels like them.
#include <limits>
#include <numeric>

#include "tests/support/support.h"
#include "twingrad/autograd/op/lists.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/verify/check_op.h"
#include "twingrad/verify/samples/sample.h"

namespace twingrad::detail {
namespace {

using Placing = Tensor (*)(const Tensor&);

// What surrounds the elements spoils any result that reads it.
Tensor poison(const Shape& shape, DType dtype) {
  const bool has_nan = is_floating(dtype) || is_complex(dtype);
  return full(shape,
              has_nan          ? Scalar(kNan)
              : dtype == kBool ? Scalar(true)
                               : Scalar(-999),
              {dtype});
}

Tensor contiguous_and_aligned(const Tensor& x) { return clone(x); }

Tensor one_element_off(const Tensor& x) {
  return reshape(narrow(poison({x.numel() + 2}, x.dtype()), 0, 1, x.numel()), x.shape()).copy_(x);
}

Tensor every_other_element(const Tensor& x) {
  Shape pairs = x.shape();
  pairs.push_back(2);
  return select(poison(pairs, x.dtype()), -1, 1).copy_(x);
}

Tensor column_major(const Tensor& x) {
  std::vector<std::int64_t> reversed(x.dim());
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  return permute(clone(permute(x, reversed)), reversed);
}

Tensor backwards(const Tensor& x) {
  const std::vector<Subscript> reversed(x.dim(), Slice({}, {}, -1));
  return index(clone(index(x, reversed)), reversed);
}

bool has_derivatives(const Tensor& x) {
  return x.defined() && (is_floating(x.dtype()) || is_complex(x.dtype()));
}

// The outputs, then the gradients.
std::vector<Tensor> results_of(const Op& op, const List& sample, Placing place) {
  manual_seed(0);
  std::vector<Value> inputs = Argument(sample).tensors();
  for (Value& x : inputs)
    x = x.storing(place(x.stored()).detach().requires_grad_(has_derivatives(x.stored())));
  auto next = inputs.cbegin();
  std::vector<Tensor> results =
      stored_in(invoke(op, *Argument(sample).with_tensors(next).get<List>()).tensors());
  std::vector<Tensor> cotangents;
  for (const Tensor& y : results)
    cotangents.push_back(has_derivatives(y) ? place(cast(randn(y.shape()), y.dtype())) : Tensor());
  for (const Tensor& gradient : pull_back(results, stored_in(inputs), cotangents, false))
    results.push_back(gradient);
  return results;
}

class LayoutOpSweep : public testing::TestWithParam<DType> {};

TEST_P(LayoutOpSweep, ValuesAndGradientsDoNotDependOnStridesOrAlignment) {
  // Another layout may add in another order.
  const double rounding = 100 * (GetParam() == kFloat32 ? std::numeric_limits<float>::epsilon()
                                                        : std::numeric_limits<double>::epsilon());
  for (const Op& op : op_table()) {
    if (!has_samples_in(op, GetParam())) continue;
    for (const List& sample : samples_for(op, GetParam(), 0)) {
      const std::vector<Tensor> expected = results_of(op, sample, contiguous_and_aligned);
      for (const Placing place : {one_element_off, every_other_element, column_major, backwards}) {
        const std::vector<Tensor> results = results_of(op, sample, place);
        ASSERT_EQ(results.size(), expected.size()) << op.name;
        for (std::size_t k = 0; k < results.size(); ++k) {
          ASSERT_EQ(results[k].defined(), expected[k].defined()) << op.name;
          if (!results[k].defined()) continue;
          EXPECT_TRUE(is_close(results[k], expected[k], rounding, rounding))
              << op.name << to_string(Argument(sample)) << ", result " << k;
        }
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(AllWidths, LayoutOpSweep, testing::Values(kFloat32, kFloat64, kComplex128),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace twingrad::detail
