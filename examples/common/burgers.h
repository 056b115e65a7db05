// Burgers' equation, u_t + u u_x = viscosity u_xx, with u(x, 0) = -sin(πx) and u(±1, t) = 0.
#pragma once

#include <twingrad/twingrad.h>

#include <numbers>

namespace examples {

inline constexpr double kViscosity = 0.01 / std::numbers::pi;

/// The exact u, for float64 tensors that broadcast.
twingrad::Tensor burgers_solution(const twingrad::Tensor& x, const twingrad::Tensor& t);

}  // namespace examples
