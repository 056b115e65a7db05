// A probe moves some numbers of a tower's variables along one direction, with smaller and smaller
// steps until the outputs follow a smooth curve. It holds their slope against the gradient's.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "twingrad/verify/differences/stencil.h"
#include "twingrad/verify/draws.h"
#include "twingrad/verify/gradcheck.h"
#include "twingrad/verify/tower.h"

namespace twingrad::detail {

/// One level of a tower, at a point where its function computes in `precision` or better.
struct Level {
  Tower& tower;
  const Point& point;
  int order;
  Route route;
  DType precision;
  /// Whether some of its work may be out of a disturbance's reach.
  bool has_custom_op;
};

/// Positions among the numbers of all the variables.
using Group = std::vector<std::size_t>;

struct ProbeOptions {
  /// Whether each number moves up its own gradient, so that a common factor adds up. Otherwise the
  /// signs are random.
  bool is_aligned = false;
  /// Whether a disagreement counts only if a smaller step confirms it.
  bool confirms = false;
  /// In place of the gradient's numbers from `first_replaced` on.
  std::span<const double> replacement{};
  std::size_t first_replaced = 0;
};

/// What a probe found in one block. The slopes are along `Prober::direction`.
struct Reading {
  enum Outcome : std::uint8_t { kNotMoved, kRough, kAgrees, kDiffers };

  double error() const { return std::abs(claimed - estimate); }
  /// The error over the tolerance.
  double excess() const {
    return std::isnan(error()) ? HUGE_VAL : error() == 0 ? 0 : error() / tolerance;
  }

  Outcome outcome = kNotMoved;
  /// Whether steps were in proportion to |x| instead of max(|x|, 1).
  bool is_relative = false;
  double claimed = 0;
  double estimate = 0;
  double tolerance = 0;
};

class Prober {
 public:
  Prober(const Level& level, const CheckOptions& options, Draws& draws);

  /// One reading for each block.
  std::vector<Reading> probe(const Group& group, const Blocks& blocks, const ProbeOptions& options);
  /// How far number i moved for each unit of step.
  double direction(std::size_t i, bool is_aligned, bool is_relative) const;
  /// Gives every number another random direction.
  void redraw();
  Blocks blocks_of(std::size_t k);

  const Segments& variables() const { return variables_; }
  const Numbers& values() const { return values_; }
  const Numbers& gradient() const { return gradient_; }
  /// What rounding may have done to number i of the gradient.
  double gradient_rounding(std::size_t i) const { return gradient_rounding_[i]; }
  /// The slope for variable k if the weighted outputs were in proportion to it.
  double usual_slope(std::size_t k) const;
  DType precision() const { return level_.precision; }
  double first_step() const { return first_step_; }
  bool are_outputs_finite() const;
  std::size_t output_count() const { return outputs_.centre.size(); }
  /// Among the probes that agreed, relative to the size of the values.
  double worst_error() const { return worst_error_; }

 private:
  struct Search;
  struct Claim;

  void measure_rounding();
  void add_hidden_rounding(const Numbers& beside, const Numbers& there);
  Point point_at(const Numbers& values) const;
  Numbers outputs_at(const Point& point);
  Numbers outputs_after(const Group& group, absl::FunctionRef<double(std::size_t)> move);
  void shrink_steps(Group group, const Blocks& blocks, const ProbeOptions& options,
                    bool is_relative, std::vector<Reading>& readings);
  Reading compare(const Slope& slope, const Claim& claim, double step, bool is_aligned);

  const Level level_;
  const CheckOptions& options_;
  Draws& source_;
  const double epsilon_;
  /// Balances the truncation error of a fifth-order rule against rounding.
  const double first_step_;
  /// Where a probe of many numbers starts: just above the step that the last one needed.
  double wide_step_;

  Segments variables_;
  Numbers values_;
  Numbers moved_;
  Numbers draws_;
  Numbers gradient_;
  Numbers gradient_rounding_;
  Outputs outputs_;
  double worst_error_ = 0;
};

}  // namespace twingrad::detail
