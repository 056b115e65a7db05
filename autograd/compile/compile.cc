#include "twingrad/autograd/compile/compile.h"

#include "twingrad/autograd/compile/record/recorder.h"
#include "twingrad/autograd/compile/run/listing.h"
#include "twingrad/autograd/compile/run/pool.h"
#include "twingrad/core/fail.h"

namespace twingrad::detail {

using compiler::Recorder;

// Each thread that is in a call has a recorder, with programs of its own.
struct CompiledBase::State {
  using Recorders = compiler::Pool<std::shared_ptr<Recorder>>;

  template <class F>
  void for_each_idle(const F& f) {
    recorders.for_each_idle([&](const std::shared_ptr<Recorder>& recorder) {
      if (recorder) f(*recorder);
    });
  }

  CompileOptions options;
  std::shared_ptr<compiler::Counters> counters = std::make_shared<compiler::Counters>();
  Recorders recorders;
};

struct CompiledBase::Call::Recording {
  explicit Recording(std::shared_ptr<State> shared)
      : state(std::move(shared)), lease(state->recorders), scope(ready_recorder()) {}

  Recorder& ready_recorder() const {
    if (!*lease) {
      const auto fresh = std::make_shared<Recorder>(state->options.cache_size, state->counters);
      PendingWork::enrol(fresh);
      *lease = fresh;
    }
    const std::int64_t number = ++state->counters->calls;
    const bool checks = state->options.check_every > 0 && number % state->options.check_every == 0;
    if (checks) ++state->counters->checks;
    (*lease)->begin_call(checks);
    return **lease;
  }

  std::shared_ptr<State> state;
  State::Recorders::Lease lease;
  Recorder::Scope scope;
};

// An observer, or a comparison of twins, needs each op's values. In another compiled function, the
// ops join that one's.
CompiledBase::Call::Call(const CompiledBase& compiled) {
  if (thread_state.observer != nullptr || thread_state.deferral != nullptr ||
      thread_state.path == Backward::kBoth) {
    ++compiled.state_->counters->eager_calls;
  } else {
    recording_ = std::make_unique<Recording>(compiled.state_);
  }
}

void CompiledBase::Call::finish() {
  if (!recording_) return;
  const CallScope scope("compile");
  Recorder& recorder = **recording_->lease;
  compiler::Counters& counters = *recording_->state->counters;
  ++(recorder.cache().pace().is_resting() ? counters.eager_calls : counters.replays);
  recorder.end_call();
  recording_.reset();
}

// If memory has run out, the tensors that are left get their values when they are next read.
CompiledBase::Call::~Call() {
  if (!recording_) return;
  try {
    (*recording_->lease)->end_call();
  } catch (...) {
    Recorder::abandon(std::move(*recording_->lease));
  }
}

CompiledBase::CompiledBase(const CompileOptions& options) : state_(std::make_shared<State>()) {
  const CallScope scope("compile");
  if (options.check_every < 0)
    fail(ErrorCode::kInvalidArgument, "check_every must be 0 or more, got ", options.check_every);
  if (options.cache_size < 1)
    fail(ErrorCode::kInvalidArgument, "cache_size must be 1 or more, got ", options.cache_size);
  state_->options = options;
}

CompileStats CompiledBase::stats() const {
  const compiler::Counters& counters = *state_->counters;
  CompileStats stats{.replays = counters.replays,
                     .recordings = counters.recordings,
                     .eager_calls = counters.eager_calls,
                     .checks = counters.checks,
                     .evictions = counters.evictions};
  state_->for_each_idle([&](Recorder& recorder) {
    stats.cached += recorder.cache().schedules();
    stats.workspace_bytes += recorder.held_bytes();
  });
  return stats;
}

std::string CompiledBase::explain() const {
  std::int64_t latest = 0;
  std::string lines = "no call has been recorded\n";
  state_->for_each_idle([&](Recorder& recorder) {
    compiler::ProgramCache& cache = recorder.cache();
    if (cache.call() < latest) return;
    latest = cache.call();
    lines = text(
        compiler::listing(cache.events()),
        cache.pace().is_resting() ? "the rest ran eagerly, since recording did not pay\n" : "");
  });
  return lines;
}

}  // namespace twingrad::detail
