// A function and its derivatives, as functions of one list of tensors: the point.
//
// Level 0 is the function's differentiable outputs. Level k is the gradient of <w, level k-1> for
// the variables, where the cotangents w are the next tensors of the point. They become variables
// themselves at level k+1, so that a rule's derivative for its incoming gradient is checked too.
#pragma once

#include <cstdint>
#include <vector>

#include "twingrad/autograd/function.h"
#include "twingrad/autograd/observe/rounding.h"
#include "twingrad/verify/report.h"

namespace twingrad::detail {

using Point = std::vector<Tensor>;

/// The numbers of all the tensors, end to end, with room for one more for each.
Numbers numbers_of(const std::vector<Tensor>& tensors);
/// The same tensors in float64 or complex128.
Point widest(const Point& point);
Point disturbed(const Point& point, const Disturbance& disturbance);

/// One way to compute a level.
struct Route {
  Backward path = Backward::kKernel;
  /// Whether the last pass is recorded, which makes some rules take another form.
  bool create_graph = false;
  /// Whether composites also give the values, in place of kernels.
  bool is_unfused = false;
};

class Tower {
 public:
  Tower(const Function& f, std::size_t inputs, std::vector<std::size_t> variables,
        std::uint64_t seed, CheckProgress progress = {});

  /// Adds a level, whose cotangents are the next `count` tensors of the point.
  void add_level(std::size_t count);
  /// What the evaluations from now on are for, as progress is told.
  void set_stage(std::string stage) { stage_ = std::move(stage); }

  /// Positions in the point of the tensors that `level`, from 1 on, is the gradient for.
  const std::vector<std::size_t>& variables(int level) const { return variables_[level - 1]; }
  /// The position of the first cotangent of `level`.
  std::size_t first_cotangent(int level) const { return ends_[level - 1]; }
  std::size_t input_count() const { return ends_[0]; }
  std::int64_t evaluations() const { return evaluations_; }

  std::vector<Tensor> evaluate(const Point& point, int level, Route route = {});
  Numbers numbers(const Point& point, int level, Route route = {}) {
    return numbers_of(evaluate(point, level, route));
  }

 private:
  const Function& f_;
  std::uint64_t seed_;
  std::vector<std::vector<std::size_t>> variables_;
  std::vector<std::size_t> ends_;  // How much of the point each level reads.
  std::int64_t evaluations_ = 0;
  CheckProgress progress_;
  std::string stage_ = "values";
};

}  // namespace twingrad::detail
