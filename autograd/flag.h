// A boolean on the host whose reads and writes `compile` can see.
#pragma once

#include "twingrad/core/runtime/lifeline.h"

namespace twingrad::detail {

/// A flag on the host, such as a module's training mode, that compiled functions follow: one that
/// reads or copies it records again when it changes, and one that sets it does so in every replay.
class Flag {
 public:
  explicit Flag(bool value) : value_(value) {}
  Flag(const Flag& other) : value_(other.get()) {}
  Flag& operator=(const Flag& other) {
    set(other.get());
    return *this;
  }

  bool get() const;
  void set(bool value);
  Lifeline::Watch watch() const { return lifeline_.watch(); }

 private:
  bool value_;
  Lifeline lifeline_;
};

}  // namespace twingrad::detail
