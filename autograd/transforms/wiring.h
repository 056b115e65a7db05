// The constant indices and sparse matrices through which a function moves its elements. A pattern
// that was found for the function holds only as long as those stay the same.
#pragma once

#include <vector>

#include "twingrad/autograd/graph/equations.h"
#include "twingrad/autograd/observe/observer.h"

namespace twingrad::detail {

/// In the order in which the function uses them.
using Wiring = std::vector<Array>;

Wiring wiring_of(const Equations& equations);

/// Watches another run of the function.
class WiringCheck final : public Observer {
 public:
  explicit WiringCheck(const Wiring& expected) : expected_(expected) {}

  /// Whether the run has used them all, in that order.
  bool has_passed() const { return matched_ == expected_.size(); }

 private:
  void observe(const Call& call) override;
  void match(const Array& seen);

  const Wiring& expected_;
  std::size_t matched_ = 0;
};

}  // namespace twingrad::detail
