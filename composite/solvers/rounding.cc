// A zero is added to each value, and forward mode carries random errors from there to the result.
#include "twingrad/composite/solvers/rounding.h"

#include "twingrad/autograd/graph/interpreter.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/composite/family.h"
#include "twingrad/core/random.h"

namespace twingrad::detail {

namespace {

// The largest of that many is hardly ever a tenth of the usual.
constexpr int kRoundingSamples = 5;

Tensor random_share(const Tensor& x) {
  return x * cast(randn(x.shape(), {kFloat32, x.device()}), real_type(x.dtype()));
}

Tensor largest_sample(absl::FunctionRef<Tensor()> sample) {
  Tensor largest;
  for (int i = 0; i < kRoundingSamples; ++i) {
    const Tensor size = abs(sample());
    const Tensor finite = where(isfinite(size), size, 0);
    largest = i == 0 ? finite : maximum(largest, finite);
  }
  return largest;
}

}  // namespace

Tensor rounding_of(const Body& f, const TensorVector& arguments, std::size_t count) {
  const GeneratorGuard same_in_each_call{Generator(0)};
  TensorVector zeros;
  TensorVector errors;
  const auto add_zero = [&](Tensor& x, const Tensor& size) {
    errors.push_back(cast(size * epsilon(x.dtype()), x.dtype()));
    x = x + zeros.emplace_back(zeros_like(x).requires_grad_());
  };
  TensorVector at;
  for (const Tensor& x : arguments) at.push_back(as_constant(x));
  const Tensor y = [&] {
    const OwnGradMode recording(true);
    for (std::size_t i = 0; i < count; ++i)
      add_zero(at[i], abs(at[i]) + epsilon(at[i].dtype()) * amax(abs(at[i])));
    return run_hooked(f.equations, at, [&](Tensor& value) {
      if (value.defined() && would_record({value})) add_zero(value, as_constant(value));
    })[0];
  }();
  try {
    return largest_sample([&] {
      TensorVector tangents = errors;
      for (Tensor& x : tangents) x = random_share(x);
      return push_forward({y}, zeros, tangents, false)[0];
    });
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNoGradient) throw;
  }
  // A custom op may lack forward mode. Then only the arguments are moved, by enough to show.
  constexpr double kUnits = 16;
  return largest_sample([&] {
    TensorVector moved = at;
    for (std::size_t i = 0; i < count; ++i) moved[i] = at[i] + kUnits * random_share(errors[i]);
    return (f(moved)[0] - y) / kUnits;
  });
}

// By second differences, in which a smooth function cancels.
Tensor jumps_of(const Body& f, const TensorVector& arguments, std::size_t count) {
  const GeneratorGuard same_in_each_call{Generator(0)};
  const Tensor twice = 2 * f(arguments)[0];
  return largest_sample([&] {
    TensorVector above = arguments;
    TensorVector below = arguments;
    for (std::size_t i = 0; i < count; ++i) {
      const Tensor move = random_share(8 * epsilon(arguments[i].dtype()) * arguments[i]);
      std::tie(above[i], below[i]) = std::pair(arguments[i] + move, arguments[i] - move);
    }
    return f(above)[0] + f(below)[0] - twice;
  });
}

}  // namespace twingrad::detail
