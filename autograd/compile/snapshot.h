#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "twingrad/core/array.h"
#include "twingrad/core/lifeline.h"

namespace twingrad::detail::compiler {

/// A contiguous copy, which no observer sees being made.
Array copy_of(const Array& array);
/// For two arrays of one shape and dtype.
bool same_bits(const Array& a, const Array& b);

/// An array, and what it held when this was made.
struct Snapshot {
  explicit Snapshot(const Array& array) : live(array), copy(copy_of(array)) {}

  Array live;
  Array copy;
};

/// What a recording changed outside the function, so that it can be taken back.
struct Journal {
  /// May be called again after a replay, which changes the same things.
  void undo() const;

  std::vector<Snapshot> arrays;
  /// Each restores a part of an object, if that is still there.
  std::vector<std::pair<Lifeline::Watch, std::function<void()>>> objects;
};

}  // namespace twingrad::detail::compiler
