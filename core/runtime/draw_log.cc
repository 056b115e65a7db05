#include "twingrad/core/runtime/draw_log.h"

#include <utility>

#include "twingrad/core/fail.h"

namespace twingrad::detail {
namespace {

constinit thread_local DrawScope* innermost_draws = nullptr;

RandomState after(RandomState state, std::uint64_t count) {
  return {state.seed, state.counter + count};
}

}  // namespace

DrawScope::DrawScope(DrawLog* written, const DrawLog* read)
    : written_(written), read_(read), outer_(std::exchange(innermost_draws, this)) {}

DrawScope::~DrawScope() { innermost_draws = outer_; }

// A stream that no log knows was made by the second run, from the same start as in the first.
RandomState DrawScope::claim(const StreamId& stream, std::uint64_t count,
                             absl::FunctionRef<RandomState()> real) {
  DrawScope* source = innermost_draws;
  while (source != nullptr && (source->read_ == nullptr || !source->read_->contains(stream)))
    source = source->outer_;
  const RandomState first = source != nullptr ? source->read(stream, count) : real();
  for (DrawScope* scope = innermost_draws; scope != source; scope = scope->outer_) {
    if (scope->written_ != nullptr) scope->write(stream, {first, count});
  }
  return first;
}

RandomState DrawScope::read(const StreamId& stream, std::uint64_t count) {
  const std::vector<DrawnRange>& ranges = read_->at(stream);
  Cursor& at = cursors_[stream];
  while (at.taken == ranges[at.range].count && at.range + 1 < ranges.size()) at = {at.range + 1, 0};
  if (count > ranges[at.range].count - at.taken) {
    fail(ErrorCode::kStaleValue, "a checkpointed function drew other random numbers when it ran ",
         "again; it must do the same each time");
  }
  return after(ranges[at.range].first, std::exchange(at.taken, at.taken + count));
}

void DrawScope::write(const StreamId& stream, const DrawnRange& drawn) {
  std::vector<DrawnRange>& ranges = (*written_)[stream];
  if (!ranges.empty() && after(ranges.back().first, ranges.back().count) == drawn.first) {
    ranges.back().count += drawn.count;
  } else {
    ranges.push_back(drawn);
  }
}

}  // namespace twingrad::detail
