#include "twingrad/autograd/transforms/taylor.h"

#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/reduction.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/transforms/evaluation.h"
#include "twingrad/autograd/transforms/jacobian.h"
#include "twingrad/autograd/transforms/stacked_passes.h"
#include "twingrad/core/dtype_traits.h"

namespace twingrad {

using namespace detail;

std::vector<Tensor> taylor(const Function& f, const Tensor& x, const Tensor& v, int order,
                           const TransformOptions& options) {
  const CallScope scope("taylor");
  constexpr int kHighestOrder = 170;  // Its factorial is the last that float64 holds.
  if (order < 0 || order > kHighestOrder)
    fail(ErrorCode::kInvalidArgument, "the order must be 0 to ", kHighestOrder, ", got ", order);
  checked_array(v);
  const Evaluation run("taylor", f, {x}, {v}, options);
  const Tensor direction = run.like_inputs({v}, "direction")[0];
  TensorVector series{run.value()};
  require_dtype(series[0].dtype(), kInexact);
  if (order == 0) return series;
  for (Tensor& d :
       derivatives_along(run.outputs[0], run.variables[0], direction, order, run.create_graph))
    series.push_back(std::move(d));
  return series;
}

// A second derivative along each axis. They pass through the function's linear ops as one sum.
WithLaplacian laplacian(const Function& f, const Tensor& x, const TransformOptions& options) {
  const CallScope scope("laplacian");
  require_dtype(x.dtype(), kFloats);
  const Evaluation run("laplacian", f, {x}, {}, options);
  const Tensor value = run.value();
  require_dtype(value.dtype(), kInexact);
  if (x.numel() == 0)
    return {value, from_columns(zeros({0}, {value.dtype(), value.device()}), value, x),
            zeros_like(value)};
  const Tensor labels = element_numbers(x);
  const auto along_axis = [&](const Tensor& number) {
    return derivatives_along(run.outputs[0], run.variables[0], ones_where(labels, number, x), 2,
                             run.create_graph);
  };
  const TensorVector found =
      stacked_passes(along_axis, x.numel(), {x.device(), run.create_graph, 1});
  return {value, from_columns(found[0], value, x), sum(found[1], 0)};
}

}  // namespace twingrad
