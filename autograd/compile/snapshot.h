#pragma once

#include "twingrad/core/array.h"

namespace twingrad::detail::compiler {

/// A contiguous copy, which no observer sees being made. An undefined array stays so.
Array copy_of(const Array& array);
/// For two arrays of one shape and dtype.
bool same_bits(const Array& a, const Array& b);

/// An array, and what it held when this was made.
struct Snapshot {
  explicit Snapshot(const Array& array) : live(array), copy(copy_of(array)) {}
  void restore() const;

  Array live;
  Array copy;
};

}  // namespace twingrad::detail::compiler
