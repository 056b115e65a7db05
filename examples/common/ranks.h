#pragma once

#include <twingrad/twingrad.h>

#include <functional>

namespace examples {

/// The processes that `mpirun` started. Without it, there is just this one, and MPI is not started.
class Ranks {
 public:
  /// Runs `body` on each. An exception on one rank ends them all.
  static void run(const std::function<void(const Ranks&)>& body);

  int rank() const { return rank_; }
  int size() const { return size_; }
  /// This rank's part of the rows.
  twingrad::Tensor share_of(const twingrad::Tensor& rows) const;

  void broadcast(twingrad::Module& module) const;
  /// Replaces the gradients by their mean over the ranks, and returns that of the loss.
  twingrad::Tensor average(const twingrad::Module& module, const twingrad::Tensor& loss) const;

 private:
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace examples
