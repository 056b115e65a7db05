// A copy of an array's values, from which a write can be taken back.
#pragma once

#include "twingrad/autograd/op/copies.h"

namespace twingrad::detail::compiler {

/// An array, and what it held when this was made.
struct Snapshot {
  explicit Snapshot(const Array& array) : live(array), copy(copy_of(array)) {}
  void restore() const;

  Array live;
  Array copy;
};

}  // namespace twingrad::detail::compiler
