#include "twingrad/autograd/transforms/jacobian.h"

#include <algorithm>

#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/tape/tangents.h"
#include "twingrad/autograd/transforms/stacked_passes.h"

namespace twingrad::detail {
namespace {

Shape block_shape(const Tensor& y, const Tensor& x) {
  Shape shape = y.shape();
  shape.append(x.shape().begin(), x.shape().end());
  return shape;
}

bool has_elements(const Tensor& x) { return can_vary(x) && x.numel() > 0; }

std::int64_t element_count(const TensorVector& tensors) {
  std::int64_t count = 0;
  for (const Tensor& x : tensors) count += can_vary(x) ? x.numel() : 0;
  return count;
}

// A complex variable would take two columns for each element.
bool suits_forward_mode(const TensorVector& outputs, const TensorVector& variables) {
  const auto is_complex_tensor = [](const Tensor& x) {
    return can_vary(x) && is_complex(x.dtype());
  };
  return element_count(outputs) > element_count(variables) &&
         std::none_of(variables.begin(), variables.end(), is_complex_tensor) &&
         may_push_forward(outputs, variables);
}

TensorVector by_columns(const TensorVector& outputs, const Tensor& x, bool create_graph) {
  const Tensor labels = element_numbers(x);
  const auto column = [&](const Tensor& number) {
    return push_forward(outputs, {x}, {ones_where(labels, number, x)}, create_graph);
  };
  TensorVector blocks = with_zero_slopes([&] {
    return stacked_passes(column, x.numel(), {x.device(), create_graph});
  });
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    if (blocks[k].defined())
      blocks[k] = cast(from_columns(blocks[k], outputs[k], x), x.dtype()).to(x.device());
  }
  return blocks;
}

TensorVector by_rows(const Tensor& y, const TensorVector& variables, bool create_graph) {
  const Tensor labels = element_numbers(y);
  const auto row = [&](const Tensor& number) {
    return pull_back({y}, variables, {ones_where(labels, number, y)}, create_graph);
  };
  TensorVector blocks = stacked_passes(row, y.numel(), {y.device(), create_graph});
  for (std::size_t i = 0; i < variables.size(); ++i) {
    if (blocks[i].defined()) blocks[i] = reshape(blocks[i], block_shape(y, variables[i]));
  }
  return blocks;
}

}  // namespace

Tensor from_columns(const Tensor& columns, const Tensor& y, const Tensor& x) {
  const Tensor matrix = transpose(reshape(columns, {x.numel(), y.numel()}), 0, 1);
  return reshape(contiguous(matrix), block_shape(y, x));
}

std::vector<TensorVector> jacobian_blocks(const TensorVector& outputs,
                                          const TensorVector& variables, bool create_graph) {
  for (const Tensor& y : outputs) {
    if (can_vary(y)) require_dtype(y.dtype(), kFloats);
  }
  std::vector<TensorVector> blocks(outputs.size(), TensorVector(variables.size()));
  if (suits_forward_mode(outputs, variables)) {
    for (std::size_t i = 0; i < variables.size(); ++i) {
      if (!has_elements(variables[i])) continue;
      const TensorVector column = by_columns(outputs, variables[i], create_graph);
      for (std::size_t k = 0; k < outputs.size(); ++k) blocks[k][i] = column[k];
    }
  } else {
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      if (has_elements(outputs[k])) blocks[k] = by_rows(outputs[k], variables, create_graph);
    }
  }
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    for (std::size_t i = 0; i < variables.size(); ++i) {
      const Tensor& x = variables[i];
      if (!blocks[k][i].defined() && can_vary(outputs[k]) && can_vary(x))
        blocks[k][i] = zeros(block_shape(outputs[k], x), {x.dtype(), x.device()});
    }
  }
  return blocks;
}

}  // namespace twingrad::detail
