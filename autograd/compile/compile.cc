// The cache of a compiled function, and the course of one call.
#include "twingrad/autograd/compile/compile.h"

#include <algorithm>
#include <atomic>
#include <shared_mutex>

#include "twingrad/autograd/compile/passes/passes.h"
#include "twingrad/autograd/compile/record/recorder.h"
#include "twingrad/autograd/compile/run/check.h"
#include "twingrad/autograd/compile/run/listing.h"
#include "twingrad/autograd/op/thread_state.h"

namespace twingrad::detail {

using namespace compiler;

namespace {

Trace optimized(Trace trace) {
  optimize(trace);
  return trace;
}

struct Entry {
  explicit Entry(Recording&& recording)
      : assumptions(std::move(recording.assumptions)),
        recorded(recording.trace),
        program(optimized(std::move(recording.trace))),
        is_provisional(recording.is_committed) {}

  Assumptions assumptions;
  Traffic recorded;
  Program program;
  /// The function leaked, so it may have set itself up and do otherwise the next time.
  bool is_provisional;
  std::atomic<std::int64_t> last_call{0};
};

// An observer, or a comparison of twins, wants to see each op.
bool must_run_eagerly(const std::vector<Value>& arguments) {
  const auto is_number = [](const Value& x) {
    return x.defined() && array_of(x.stored()).is_weak();
  };
  return thread_state.observer != nullptr || capture() != nullptr ||
         thread_state.path == Backward::kBoth ||
         std::any_of(arguments.begin(), arguments.end(), is_number);
}

// Gives the results that eager execution would have on the tape a node that refuses to be swept.
// Without it, a gradient would silently miss their part.
void bar_gradients(const Entry& entry, const std::vector<Value>& arguments,
                   const std::vector<Value>& results) {
  static constexpr Op kBarrier{
      .name = "a compiled function",
      .primitive = {.backward = [](RuleCall& /*r*/) {
        fail(ErrorCode::kNoGradient,
             "the results of a compiled function cannot be differentiated; ",
             "call grad or backward inside it, or detach its results");
      }}};
  Ref<Node> node;
  std::uint64_t latest = thread_state.clock;
  const auto add_input = [&](const Tensor& x) {
    if (!on_tape(x)) return;
    node->inputs.push_back({edge_of(x), {}});
    latest = std::max(latest, edge_of(x).node->sequence);
  };
  for (std::size_t k = 0; k < results.size(); ++k) {
    if (!entry.program.trace().results[k].on_tape) continue;
    const Tensor& y = results[k].stored();
    if (!node) {
      node = Ref<Node>(new Node(&kBarrier, y.device()));
      for (const Value& x : arguments) add_input(x.stored());
      for (const Assumptions::Handle& handle : entry.assumptions.handles) add_input(handle.tensor);
      if (node->inputs.empty()) return;
      node->sequence = thread_state.clock = latest + 1;
    }
    edge_of(y) = {node, static_cast<std::uint32_t>(node->outputs.size())};
    node->outputs.emplace_back(y.shape(), y.dtype());
  }
}

}  // namespace

// Replays share the lock. Whatever runs the function holds it alone, since it writes to captured
// tensors and then takes that back.
class Recordings {
 public:
  explicit Recordings(const CompileOptions& options) : options_(options) {
    const CallScope scope("compile");
    if (options.check_every < 0)
      fail(ErrorCode::kInvalidArgument, "check_every must be 0 or more, got ", options.check_every);
    if (options.cache_size < 1)
      fail(ErrorCode::kInvalidArgument, "cache_size must be 1 or more, got ", options.cache_size);
  }

  std::vector<Value> call(const FlatFunction& f, const std::vector<Value>& arguments) {
    if (must_run_eagerly(arguments)) {
      ++eager_calls_;
      return f(arguments);
    }
    const std::int64_t number = ++calls_;
    const bool checks = options_.check_every > 0 && number % options_.check_every == 0;
    if (!checks) {
      const std::shared_lock lock(mutex_);
      Entry* const entry = find(arguments);
      if (entry != nullptr && !entry->is_provisional) return replay(*entry, arguments, number);
    }
    const std::unique_lock lock(mutex_);
    Entry* const entry = find(arguments);
    if (entry == nullptr || entry->is_provisional)
      return record_and_answer(f, arguments, entry, number);
    if (checks) check(*entry, f, arguments);
    return replay(*entry, arguments, number);
  }

  CompileStats stats() {
    const std::shared_lock lock(mutex_);
    CompileStats stats{replays_, recordings_,          eager_calls_,
                       checks_,  std::ssize(entries_), evictions_};
    workspaces_.for_each_idle(
        [&](const Workspace& workspace) { stats.workspace_bytes += workspace.bytes(); });
    return stats;
  }

  std::string explain() {
    const std::shared_lock lock(mutex_);
    if (entries_.empty()) return "no recording is kept\n";
    const Entry& latest = **std::max_element(entries_.begin(), entries_.end(), was_called_before);
    return listing(latest.program, latest.recorded);
  }

 private:
  using Owned = std::unique_ptr<Entry>;

  static bool was_called_before(const Owned& a, const Owned& b) {
    return a->last_call < b->last_call;
  }

  Entry* find(const std::vector<Value>& arguments) const {
    for (const Owned& entry : entries_) {
      if (entry->assumptions.hold_for(arguments)) return entry.get();
    }
    return nullptr;
  }

  void drop(const Entry* unwanted) {
    std::erase_if(entries_, [&](const Owned& e) {
      return e.get() == unwanted || e->assumptions.have_lapsed();
    });
  }

  // A function that still leaks in its second recording always will.
  std::vector<Value> record_and_answer(const FlatFunction& f, const std::vector<Value>& arguments,
                                       const Entry* provisional, std::int64_t number) {
    Recording recording = record(f, arguments, provisional == nullptr);
    ++recordings_;
    std::vector<Value> results;
    for (std::size_t k = 0; recording.is_committed && k < recording.outcome.results.size(); ++k) {
      results.push_back(recording.trace.results[k].holding(recording.outcome.results[k]));
    }
    recording.outcome = {};
    drop(provisional);
    if (std::ssize(entries_) == options_.cache_size) {
      entries_.erase(std::min_element(entries_.begin(), entries_.end(), was_called_before));
      ++evictions_;
    }
    Entry& entry = *entries_.emplace_back(std::make_unique<Entry>(std::move(recording)));
    if (!entry.is_provisional) return replay(entry, arguments, number);
    entry.last_call = number;
    ++eager_calls_;
    bar_gradients(entry, arguments, results);
    return results;
  }

  void check(const Entry& entry, const FlatFunction& f, const std::vector<Value>& arguments) {
    ++checks_;
    entry.assumptions.require_separate_variables(arguments);
    const auto difference =
        difference_from_eager(entry.program, f, arguments, *Pool<Workspace>::Lease(workspaces_));
    if (!difference) return;
    drop(&entry);
    const CallScope scope("compile");
    fail(ErrorCode::kStaleValue, *difference,
         "; a captured number, a rebound handle or a branch has ",
         "probably changed since the recording, so make it a tensor argument");
  }

  std::vector<Value> replay(Entry& entry, const std::vector<Value>& arguments,
                            std::int64_t number) {
    entry.last_call = number;
    entry.assumptions.require_separate_variables(arguments);
    const CallbackScope names_its_own_calls;
    std::vector<Value> results = entry.program.run(arguments, *Pool<Workspace>::Lease(workspaces_));
    bar_gradients(entry, arguments, results);
    ++replays_;
    return results;
  }

  const CompileOptions options_;
  std::shared_mutex mutex_;
  std::vector<Owned> entries_;
  Pool<Workspace> workspaces_;
  std::atomic<std::int64_t> calls_{0};
  std::atomic<std::int64_t> replays_{0};
  std::atomic<std::int64_t> eager_calls_{0};
  std::int64_t recordings_ = 0;
  std::int64_t checks_ = 0;
  std::int64_t evictions_ = 0;
};

CompiledBase::CompiledBase(const CompileOptions& options)
    : recordings_(std::make_shared<Recordings>(options)) {}

CompileStats CompiledBase::stats() const { return recordings_->stats(); }
std::string CompiledBase::explain() const { return recordings_->explain(); }

std::vector<Value> CompiledBase::call(const FlatFunction& f,
                                      const std::vector<Value>& arguments) const {
  return recordings_->call(f, arguments);
}

}  // namespace twingrad::detail
