// Read this first. A compiled function runs as any other, but dispatch hands its kernels to a
// recorder, which writes them in a log and gives them pending outputs. When somebody needs a value,
// or the call ends, a program from the cache fills the arrays that are still held. Recording then
// goes on with an empty log.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "absl/functional/function_ref.h"
#include "twingrad/autograd/compile/record/index_memo.h"
#include "twingrad/autograd/compile/record/log.h"
#include "twingrad/autograd/compile/run/cache.h"
#include "twingrad/autograd/op/deferral.h"
#include "twingrad/core/pending.h"
#include "twingrad/core/runtime/spin_lock.h"

namespace twingrad::detail::compiler {

/// It serves one call at a time, but any thread may make it run what is pending.
class Recorder final : public Deferral, public PendingWork {
 public:
  /// While it lives, the thread's kernels go to the recorder.
  class Scope {
   public:
    explicit Scope(Recorder& recorder)
        : deferral_(&recorder), outer_(std::exchange(own, &recorder)) {}
    ~Scope() { own = outer_; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    DeferralGuard deferral_;
    PendingWork* outer_;
  };

  /// With `takes_all`, it also puts off what it otherwise runs at once, and so may throw late.
  Recorder(std::int64_t cache_size, std::shared_ptr<Counters> counters, bool takes_all = false)
      : cache_(cache_size, std::move(counters)), takes_all_(takes_all) {}

  void begin_call(bool checks);
  /// If this throws, the work stays pending.
  void end_call();
  /// After that: keeps the recorder alive for as long as anybody may ask for its results.
  static void abandon(std::shared_ptr<Recorder> recorder) noexcept;

  Tensors call(const Op& op, Arrays inputs, const Specs& specs, const Attrs& attrs,
               Device device) override;
  Tensor map(const Op& op, Arrays inputs) override;
  bool takes_write(const Op& op, Arrays inputs, const Array& target) override;

  // Only between calls.
  ProgramCache& cache() { return cache_; }
  Log& log() { return log_; }
  std::int64_t held_bytes() const { return cache_.workspace_bytes() + memo_.bytes(); }

 private:
  void run() override;
  void run_if_it_uses(const Array& x) override;
  void drop_if_abandoned() override;

  /// Takes the lock, once no input is pending elsewhere.
  std::unique_lock<SpinLock> lock_for(Arrays inputs);
  void add(const Op& op, Arrays inputs, Arrays outputs, const Attrs& attrs);
  void run_pending(const char* cause);

  SpinLock lock_;  // For the log and the cache.
  Log log_;
  ProgramCache cache_;
  IndexMemo memo_;
  const bool takes_all_;
  std::shared_ptr<Recorder> self_;
};

/// The kernels behind some tensors, of which none has run.
struct Transcript {
  Record record;
  Given given;
  /// Where each tensor lies in the array of one of the kept buffers.
  struct Result {
    std::size_t kept;
    Geometry geometry;
  };
  std::vector<std::optional<Result>> results;
};

/// Empty if `f` needs a value, or returns a tensor that none of its kernels makes.
std::optional<Transcript> transcribe(absl::FunctionRef<std::vector<Tensor>()> f);

}  // namespace twingrad::detail::compiler
