// What a run needs to go on, but a `state_dict` leaves out: each parameter's gradient and freezing,
// and each module's mode. A load changes only what the file speaks of.
#pragma once

#include <set>
#include <string>

#include "twingrad/train/state.h"

namespace twingrad::detail {

/// A `ListMore`, for one save or load.
class Progress {
 public:
  /// A file of modules alone is also loaded to predict or to fine-tune. With `keeps_off`, a load
  /// does not switch on the training that its caller has switched off.
  explicit Progress(bool keeps_off = false) : keeps_off_(keeps_off) {}

  void operator()(StateExchange& state, Stateful& part);

 private:
  bool is_on(StateExchange& state, const std::string& name, bool now) const;
  void list(StateExchange& state, const std::string& name, const Tensor& x);

  bool keeps_off_;
  std::set<const void*> listed_;
};

}  // namespace twingrad::detail
