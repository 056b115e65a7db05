// A model checks and sorts the same indices in each layer, and often in each call. Comparing them
// with the last ones costs about what checking does, and far less than sorting.
#pragma once

#include <vector>

#include "twingrad/autograd/op/op.h"

namespace twingrad::detail::compiler {

class IndexMemo {
 public:
  /// `run_now` from dispatch.h, unless the op checks indices and has lately had the same ones.
  Tensors call(const Op& op, Arrays inputs, const Specs& specs, const Attrs& attrs, Device device);
  /// Forgets what has not been asked for since the last time.
  void age() noexcept;
  std::int64_t bytes() const;

 private:
  struct Entry {
    const Op* op;
    Attrs attrs;
    Array index;
    /// No user's tensor shows these, so nothing writes to them.
    std::vector<Array> outputs{};
    bool is_fresh = true;
  };
  std::vector<Entry> entries_;
};

}  // namespace twingrad::detail::compiler
