#include "twingrad/autograd/op/promotion.h"

#include <array>
#include <optional>
#include <utility>

#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/primitives/creation.h"

namespace twingrad::detail {
namespace {

std::optional<DType> combine_ranks(std::optional<DType> higher, std::optional<DType> lower) {
  if (!higher || !lower) return higher ? higher : lower;
  if (kind(*lower) <= kind(*higher)) return higher;
  return is_floating(*higher) ? complex_type(*higher) : *lower;
}

void require_fits(const Array& number, DType dtype) {
  if (dtype != kInt32 || number.dtype() != kInt64) return;
  const std::int64_t value = *number.data<std::int64_t>();
  if (!std::in_range<std::int32_t>(value)) {
    fail(ErrorCode::kOverflow, "the number ", value,
         " does not fit int32; cast the tensor to int64");
  }
}

}  // namespace

DType result_type(Inputs inputs, std::size_t first) {
  std::array<std::optional<DType>, 3> by_rank;
  for (std::size_t i = first; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) continue;
    const Array& x = array_of(inputs[i]);
    const DType dtype = x.is_weak() ? default_type(x.dtype()) : x.dtype();
    std::optional<DType>& common = by_rank[(x.is_weak() ? 1 : 0) + (x.rank() == 0 ? 1 : 0)];
    common = promote_types(common.value_or(dtype), dtype);
  }
  return combine_ranks(by_rank[0], combine_ranks(by_rank[1], by_rank[2])).value_or(kFloat32);
}

Promoted promoted(const Op& op, Inputs inputs, Device device) {
  const std::size_t first = op.has(kConditional) ? 1 : 0;
  if (first == 1 && inputs[0].dtype() != kBool) {
    fail(ErrorCode::kDType, "expected a bool condition, got ", inputs[0].dtype());
  }
  DType dtype = result_type(inputs, first);
  if (!is_differentiable(dtype) && !op.dtypes.contains(kInt64) && op.dtypes.contains(kFloat32)) {
    dtype = kFloat32;
  }
  require_dtype(dtype, op.dtypes);

  bool has_tensor = false;
  bool has_wider = false;
  for (std::size_t i = first; i < inputs.size(); ++i) {
    if (!inputs[i].defined() || array_of(inputs[i]).is_weak()) continue;
    has_tensor = true;
    has_wider = has_wider || (inputs[i].dim() == 0 && inputs[i].dtype() != dtype);
  }
  if (!has_tensor && first == 0) dtype = widest_type(dtype);
  const std::optional<DType> rounded =
      is_half(dtype) && has_wider ? std::optional(dtype) : std::nullopt;
  if (rounded) dtype = kFloat32;

  // The kernel takes its dtype from a tensor, so one number must become one if there is no other.
  Tensors converted;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& x = inputs[i];
    if (i < first || !x.defined()) {
      converted.push_back(x);
    } else if (array_of(x).is_weak()) {
      require_fits(array_of(x), dtype);
      converted.push_back(
          std::exchange(has_tensor, true)
              ? x
              : call(detail::op<"cast">(), {x}, {.dtype = dtype, .device = device}));
    } else {
      converted.push_back(cast(x, dtype));
    }
  }
  return {converted, rounded};
}

Tensor cast_beside(const Tensor& x, DType dtype, const Tensor& partner) {
  if (!checked_array(x).is_weak()) return cast(x, dtype);
  const Device device = checked_array(partner).is_weak() ? default_device() : partner.device();
  return call(op<"cast">(), {x}, {.dtype = dtype, .device = device});
}

Tensor as_asked(const Tensor& x, std::optional<DType> dtype) { return dtype ? cast(x, *dtype) : x; }

Tensor widened(const Tensor& x) { return cast(x, compute_type(x.dtype())); }

Tensor accumulable(const Tensor& x) { return is_differentiable(x.dtype()) ? x : cast(x, kInt64); }

}  // namespace twingrad::detail
