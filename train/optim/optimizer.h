// What all optimizers share: groups of parameters, each with a learning rate.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "twingrad/autograd/grad.h"
#include "twingrad/train/state.h"

namespace twingrad {

/// What a call of an optimizer that takes a closure has done.
struct StepResult {
  /// At the parameters that the call left.
  double loss = 0;
  std::int64_t iterations = 0;
  std::int64_t evaluations = 0;
  /// Whether the call ended at a tolerance, or could not lower the loss, rather than at a limit.
  bool converged = false;
};

class Optimizer : public Stateful {
 public:
  Optimizer(const Optimizer&) = delete;
  Optimizer& operator=(const Optimizer&) = delete;

  /// Of all groups, in order.
  const std::vector<Tensor>& parameters() const { return parameters_; }
  std::size_t group_count() const { return group_ends_.size(); }
  void zero_grad() const;
  /// Moves the parameters by their `grad()`. One that needs a closure refuses this.
  virtual void step() = 0;

  double lr(std::size_t group = 0) const;
  /// For one group, or for all.
  void set_lr(double lr, std::size_t group);
  void set_lr(double lr);

  /// Lists the sizes of the groups. A subclass adds its own state.
  void exchange(StateExchange& state) override;

 protected:
  Optimizer() = default;
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(Optimizer&&) = default;

  /// Refuses a tensor that is no writable floating or complex leaf, or is in a group already.
  void add_parameters(const TensorList& parameters);
  std::size_t group_of(std::size_t parameter) const;
  std::size_t checked_group(std::size_t group) const;

 private:
  template <class Options>
  friend class FirstOrder;
  friend class LRSchedule;

  /// A learning rate as chained schedules see it. It is 0 while any of them is at 0, and `value` is
  /// what it would be without those, so that it can come back.
  struct Rate {
    double value = 0;
    std::int64_t zeros = 0;
  };

  virtual double& lr_of(std::size_t group) = 0;

  std::vector<Tensor> parameters_;
  std::vector<std::size_t> group_ends_;
  std::vector<Rate> scheduled_;  // What a schedule last gave each group.
};

}  // namespace twingrad
