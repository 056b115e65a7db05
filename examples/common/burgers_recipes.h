// The two ways in which `pinn_burgers` trains. Each has a network, a loss and an optimizer that
// follows Adam.
#pragma once

#include <twingrad/twingrad.h>

#include <cstdint>
#include <memory>

#include "ranks.h"

namespace examples {

class Recipe {
 public:
  virtual ~Recipe() = default;

  /// u for columns of x and t.
  virtual twingrad::Tensor solution(const twingrad::Tensor& x, const twingrad::Tensor& t) const = 0;
  /// Runs the backward pass too. The mean over the ranks is the whole loss.
  virtual twingrad::Tensor loss() const = 0;
  /// Comes before each run of steps, with the number of those that are done.
  virtual void prepare(std::int64_t /*step*/) {}
  /// Up to so many quasi-Newton iterations.
  virtual twingrad::StepResult refine(std::int64_t count,
                                      const twingrad::QuasiNewton::Closure& closure) = 0;

  virtual twingrad::Module& network() = 0;
  virtual twingrad::Adam& adam() = 0;
  virtual twingrad::CheckpointParts parts() = 0;
};

/// Raissi, Perdikaris and Karniadakis (2019): 8 layers of 20 see 100 boundary and initial values,
/// and the residual at fixed points. L-BFGS remembers `history` moves.
std::unique_ptr<Recipe> raissis_recipe(std::int64_t points, std::int64_t history,
                                       const Ranks& ranks);

/// After Urbán, Stefanou and Pons (2025): 4 layers of 24 that meet the boundary and initial values
/// by construction, points that are drawn again where the residual is large, and the self-scaled
/// Broyden method.
std::unique_ptr<Recipe> precise_recipe(std::int64_t points, const Ranks& ranks);

}  // namespace examples
