#include "twingrad/autograd/primitives/creation.h"

#include <cmath>
#include <numbers>

#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/op/promotion.h"
#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/core/backend.h"
#include "twingrad/core/random.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad {

using namespace detail;

namespace {

Tensor finished(const Tensor& x, DType default_dtype, const TensorOptions& options) {
  return cast(x, options.dtype.value_or(default_dtype)).requires_grad_(options.requires_grad);
}

Attrs placement(const Shape& shape, DType dtype, const TensorOptions& options) {
  return {.shape = shape, .dtype = dtype, .device = options.device.value_or(default_device())};
}

TensorOptions like(const Tensor& x, const TensorOptions& options) {
  return {options.dtype.value_or(x.dtype()), options.device.value_or(x.device()),
          options.requires_grad};
}

Tensor iota(std::int64_t count, const TensorOptions& options) {
  return call(op<"iota">(), {}, placement({count}, kInt64, options));
}

Tensor draw(const Op& op, Inputs bounds, const Shape& shape, DType dtype,
            const TensorOptions& options) {
  return call(op, bounds, placement(shape, dtype, options));
}

// The real and imaginary parts of a complex number are drawn separately.
Tensor draw_inexact(const Op& op, const Shape& shape, double complex_scale,
                    const TensorOptions& options) {
  const CallScope scope(op.name);
  const DType dtype = options.dtype.value_or(kFloat32);
  require_dtype(dtype, kInexact);
  Tensor x = draw(op, {}, shape, real_type(dtype), options);
  if (is_complex(dtype)) x = complex(x, draw(op, {}, shape, x.dtype(), options)) * complex_scale;
  return finished(x, dtype, options);
}

}  // namespace

namespace detail {

void require_representable(const Scalar& value, DType dtype) {
  if (is_complex(value.dtype()) && !is_complex(dtype)) {
    fail(ErrorCode::kDType, "a complex number does not fit ", dtype);
  }
  if (!is_integer(dtype) || value.dtype() == kBool) return;
  const double limit = dtype == kInt32 ? 0x1p31 : 0x1p63;
  const bool exact = value.dtype() == dtype;
  if (!exact && !(value.real() >= -limit && value.real() < limit)) {
    fail(ErrorCode::kOverflow, "the number ", value.real(), " does not fit ", dtype);
  }
}

Tensor from_host(const void* values, DType dtype, const Shape& shape,
                 const TensorOptions& options) {
  const CallScope scope("tensor");
  const Device device = options.device.value_or(default_device());
  Array array = Array::empty(shape, dtype, device);
  if (array.numel() > 0)
    device.backend().copy(array.bytes(), values, array.numel() * itemsize(dtype), device.index());
  return finished(filled_tensor(std::move(array)), dtype, options);
}

Tensor moved(const Tensor& x, Device device) {
  return call(op<"transfer">(), {contiguous(x)}, {.shape = x.shape(), .device = device});
}

void require_count(std::size_t count, const Shape& shape) {
  const CallScope scope("tensor");
  if (checked_numel(shape) != static_cast<std::int64_t>(count)) {
    fail(ErrorCode::kShape, "shape ", shape, " needs ", checked_numel(shape), " values, got ",
         count);
  }
}

void fail_ragged(std::int64_t size, std::int64_t expected) {
  const CallScope scope("tensor");
  fail(ErrorCode::kShape, "rows must have one length, got ", expected, " and ", size);
}

}  // namespace detail

Tensor full(const Shape& shape, const Scalar& value, const TensorOptions& options) {
  const CallScope scope("full");
  const DType dtype = options.dtype.value_or(default_type(value.dtype()));
  require_representable(value, dtype);
  return call(op<"full">(), {Operand(value).tensor()}, placement(shape, dtype, options))
      .requires_grad_(options.requires_grad);
}

Tensor zeros(const Shape& shape, const TensorOptions& options) {
  const CallScope scope("zeros");
  return full(shape, 0.0, options);
}

Tensor ones(const Shape& shape, const TensorOptions& options) {
  const CallScope scope("ones");
  return full(shape, 1.0, options);
}

Tensor full_like(const Tensor& x, const Scalar& value, const TensorOptions& options) {
  const CallScope scope("full_like");
  return full(x.shape(), value, like(x, options));
}

Tensor zeros_like(const Tensor& x, const TensorOptions& options) {
  const CallScope scope("zeros_like");
  return full_like(x, 0, options);
}

Tensor ones_like(const Tensor& x, const TensorOptions& options) {
  const CallScope scope("ones_like");
  return full_like(x, 1, options);
}

Tensor arange(const Scalar& end, const TensorOptions& options) {
  return arange(0, end, 1, options);
}

Tensor arange(const Scalar& start, const Scalar& end, const TensorOptions& options) {
  return arange(start, end, 1, options);
}

Tensor arange(const Scalar& start, const Scalar& end, const Scalar& step,
              const TensorOptions& options) {
  const CallScope scope("arange");
  const DType widest = promote_types(promote_types(start.dtype(), end.dtype()), step.dtype());
  if (is_complex(widest)) fail(ErrorCode::kDType, "expected real numbers, got a complex one");
  const double steps = (end.real() - start.real()) / step.real();
  if (!std::isfinite(steps) || steps < 0) {
    fail(ErrorCode::kInvalidArgument, "steps of ", step.real(), " do not lead from ", start.real(),
         " to ", end.real());
  }
  if (steps > static_cast<double>(kMaxElements))
    fail(ErrorCode::kOverflow, "the size ", steps, " overflows");
  if (is_floating(widest)) {
    const Tensor index = cast(iota(static_cast<std::int64_t>(std::ceil(steps)), options), kFloat64);
    return finished(index * step + start, kFloat32, options);
  }
  const __int128_t span = static_cast<__int128_t>(end.integer()) - start.integer();
  const __int128_t count = (span + step.integer() - (step.integer() > 0 ? 1 : -1)) / step.integer();
  Tensor values = iota(std::max<std::int64_t>(static_cast<std::int64_t>(count), 0), options);
  if (step.integer() != 1 || start.integer() != 0) values = values * step + start;
  return finished(values, kInt64, options);
}

// Each half is measured from its own end, so that both ends are exact.
Tensor linspace(double start, double end, std::int64_t steps, const TensorOptions& options) {
  const CallScope scope("linspace");
  if (steps < 0) fail(ErrorCode::kInvalidArgument, "expected 0 steps or more, got ", steps);
  const auto gaps = static_cast<double>(std::max<std::int64_t>(steps - 1, 1));
  const double step = std::isfinite(end - start) ? (end - start) / gaps : end / gaps - start / gaps;
  const Tensor index = cast(iota(steps, options), kFloat64);
  const Tensor from_start = where(index == 0, start, index * step + start);
  const Tensor from_end = where(index == gaps, end, (index - gaps) * step + end);
  return finished(where(2 * index <= gaps, from_start, from_end), kFloat32, options);
}

Tensor eye(std::int64_t n, const TensorOptions& options) { return eye(n, n, options); }

Tensor eye(std::int64_t rows, std::int64_t columns, const TensorOptions& options) {
  const CallScope scope("eye");
  checked_numel({rows, columns});
  return finished(reshape(iota(rows, options), {rows, 1}) == iota(columns, options), kFloat32,
                  options);
}

Tensor rand(const Shape& shape, const TensorOptions& options) {
  return draw_inexact(op<"rand">(), shape, 1, options);
}

Tensor randn(const Shape& shape, const TensorOptions& options) {
  return draw_inexact(op<"randn">(), shape, std::numbers::sqrt2 / 2, options);
}

Tensor rand_like(const Tensor& x, const TensorOptions& options) {
  const CallScope scope("rand_like");
  return rand(x.shape(), like(x, options));
}

Tensor randn_like(const Tensor& x, const TensorOptions& options) {
  const CallScope scope("randn_like");
  return randn(x.shape(), like(x, options));
}

Tensor randint(std::int64_t low, std::int64_t high, const Shape& shape,
               const TensorOptions& options) {
  const CallScope scope("randint");
  if (low >= high) fail(ErrorCode::kInvalidArgument, "the range [", low, ", ", high, ") is empty");
  require_representable(low, options.dtype.value_or(kInt64));
  require_representable(high - 1, options.dtype.value_or(kInt64));
  return finished(draw(op<"randint">(), {Operand(low).tensor(), Operand(high).tensor()}, shape,
                       kInt64, options),
                  kInt64, options);
}

Tensor randint(std::int64_t high, const Shape& shape, const TensorOptions& options) {
  return randint(0, high, shape, options);
}

Tensor randperm(std::int64_t n, const TensorOptions& options) {
  const CallScope scope("randperm");
  return finished(draw(op<"randperm">(), {}, {n}, kInt64, options), kInt64, options);
}

Tensor cast(const Tensor& x, DType dtype) {
  if (x.defined() && array_of(x).dtype() == dtype) return x;
  return call(op<"cast">(), {x}, {.dtype = dtype});
}

Tensor clone(const Tensor& x) {
  const CallScope scope("clone");
  return call(op<"cast">(), {x}, {.dtype = x.dtype()});
}

Tensor contiguous(const Tensor& x) {
  const CallScope scope("contiguous");
  if (!x.is_contiguous()) return clone(x);
  // Whether a derivative passes must not depend on the layout.
  return on_tape(x) && !thread_state.grad_enabled ? as_constant(x) : x;
}

}  // namespace twingrad
