#pragma once

#include <cstdint>

#include "absl/functional/function_ref.h"

namespace twingrad::detail {

/// Work is counted in steps of about one float32 addition. A piece must repay waking a thread.
inline constexpr std::int64_t kWorkPerPiece = std::int64_t{1} << 17;

using RangeBody = absl::FunctionRef<void(std::int64_t begin, std::int64_t end)>;

void run_in_pieces(std::int64_t count, std::int64_t work_per_item, RangeBody body);

/// Calls `body` on ranges that together cover [0, count), on up to `num_threads()` threads, and
/// rethrows its first exception. The cuts vary with the threads, so no result may depend on them.
template <class Body>
void parallel_for(std::int64_t count, std::int64_t work_per_item, const Body& body) {
  if (count > 1 && static_cast<double>(count) * static_cast<double>(work_per_item) >=
                       static_cast<double>(2 * kWorkPerPiece)) {
    run_in_pieces(count, work_per_item, body);
  } else if (count > 0) {
    body(std::int64_t{0}, count);
  }
}

}  // namespace twingrad::detail
