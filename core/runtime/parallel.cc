#include "twingrad/core/runtime/parallel.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <memory>
#include <mutex>
#include <unsupported/Eigen/CXX11/ThreadPool>

#include "twingrad/core/fail.h"
#include "twingrad/core/runtime/process_state.h"
#include "twingrad/core/runtime/threads.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {
namespace {

// More pieces than threads let a helper that wakes late still take a fair share.
constexpr std::int64_t kPiecesPerThread = 4;

// The caller and its helpers draw pieces from one counter, and the caller waits only for pieces in
// progress. So a busy pool costs speed, and never blocks.
class Job {
 public:
  Job(std::int64_t count, std::int64_t piece_size, RangeBody body)
      : count_(count),
        piece_size_(piece_size),
        body_(body),
        unfinished_(static_cast<int>(ceil_div(count, piece_size))) {}

  void work() noexcept {
    for (std::int64_t begin = draw(); begin < count_; begin = draw()) {
      try {
        const CallScope scope(call_);
        const ThreadsGuard no_nesting(1);
        body_(begin, std::min(begin + piece_size_, count_));
      } catch (...) {
        if (!failed_.exchange(true)) error_ = std::current_exception();
      }
      if (unfinished_.fetch_sub(1) == 1) unfinished_.notify_one();
    }
  }

  void finish() {
    work();
    for (int left = unfinished_; left != 0; left = unfinished_) unfinished_.wait(left);
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  std::int64_t draw() { return next_.fetch_add(piece_size_, std::memory_order_relaxed); }

  const std::int64_t count_;
  const std::int64_t piece_size_;
  const RangeBody body_;
  const char* const call_ = current_call;
  std::atomic<std::int64_t> next_{0};
  std::atomic<int> unfinished_;
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
};

struct Helpers {
  std::mutex mutex;
  std::shared_ptr<Eigen::ThreadPool> pool;
  bool dismissed = false;
};

constinit NeverDestroyed<Helpers> helpers_storage;
constexpr Helpers& all_helpers = helpers_storage.value;

// A forked child has none of the pool's threads, so it can neither use nor destroy that pool.
[[maybe_unused]] const int kPoolForks =
    pthread_atfork([] { all_helpers.mutex.lock(); }, [] { all_helpers.mutex.unlock(); },
                   [] {
                     std::construct_at(&all_helpers.pool);
                     all_helpers.mutex.unlock();
                   });

// The threads must end before `dlclose` takes their code away. Static objects that still compute
// after that, at exit, do so without helpers.
const struct Dismissal {
  ~Dismissal() {
    const std::lock_guard lock(all_helpers.mutex);
    all_helpers.dismissed = true;
    all_helpers.pool.reset();
  }
} kDismissal;

// Null after the dismissal. Eigen's pool has a fixed size, so a larger one replaces it.
std::shared_ptr<Eigen::ThreadPool> pool_of_at_least(int threads) {
  auto& [mutex, pool, dismissed] = all_helpers;
  const std::lock_guard lock(mutex);
  if (!dismissed && (!pool || pool->NumThreads() < threads))
    pool = std::make_shared<Eigen::ThreadPool>(threads);
  return pool;
}

}  // namespace

void run_in_pieces(std::int64_t count, std::int64_t work_per_item, RangeBody body) {
  const int threads = num_threads();
  const std::int64_t piece_size =
      std::max(ceil_div(kWorkPerPiece, work_per_item), ceil_div(count, threads * kPiecesPerThread));
  const std::int64_t helpers = std::min<std::int64_t>(threads, ceil_div(count, piece_size)) - 1;
  if (helpers == 0) return body(0, count);

  const auto job = std::make_shared<Job>(count, piece_size, body);
  try {
    const auto pool = pool_of_at_least(threads - 1);
    for (std::int64_t i = 0; pool && i < helpers; ++i) pool->Schedule([job] { job->work(); });
  } catch (const std::exception&) {
    // Without helpers, the caller does all the pieces.
  }
  job->finish();
}

}  // namespace twingrad::detail
