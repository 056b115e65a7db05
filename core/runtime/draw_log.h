// Lets a function draw the same random numbers when it runs a second time. Its first run draws from
// the real streams, between the draws of other threads, and the log notes which counters it got.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "twingrad/core/random.h"

namespace twingrad::detail {

/// Consecutive counters of one stream.
struct DrawnRange {
  RandomState first;
  std::uint64_t count = 0;
};

using StreamId = std::shared_ptr<const void>;
using DrawLog = std::map<StreamId, std::vector<DrawnRange>>;

/// While it lives, the calling thread's draws are written to a log, or taken from one.
class DrawScope {
 public:
  static DrawScope writing(DrawLog& log) { return {&log, nullptr}; }
  static DrawScope reading(const DrawLog& log) { return {nullptr, &log}; }
  ~DrawScope();
  DrawScope(const DrawScope&) = delete;
  DrawScope& operator=(const DrawScope&) = delete;

  /// Every use of a stream comes through here. `real` claims the `count` counters from the stream
  /// itself, and is not called if a log has the answer.
  static RandomState claim(const StreamId& stream, std::uint64_t count,
                           absl::FunctionRef<RandomState()> real);

 private:
  struct Cursor {
    std::size_t range = 0;
    std::uint64_t taken = 0;
  };

  DrawScope(DrawLog* written, const DrawLog* read);
  RandomState read(const StreamId& stream, std::uint64_t count);
  void write(const StreamId& stream, const DrawnRange& drawn);

  DrawLog* written_;
  const DrawLog* read_;
  std::map<StreamId, Cursor> cursors_;
  DrawScope* outer_;
};

}  // namespace twingrad::detail
