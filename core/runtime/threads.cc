#include "twingrad/core/runtime/threads.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "absl/strings/numbers.h"
#include "twingrad/core/fail.h"
#include "twingrad/core/runtime/cpu_quota.h"

namespace twingrad {
namespace {

constexpr int kMaxThreads = 1024;

constinit std::atomic<int> process_count{0};  // 0 until it is set or first needed.
constinit thread_local int thread_count = 0;  // 0 outside every ThreadsGuard.

int checked_count(int count) {
  if (count < 1 || count > kMaxThreads) {
    detail::fail(ErrorCode::kInvalidArgument, "expected 1 to ", kMaxThreads, " threads, got ",
                 count);
  }
  return count;
}

int usable_cpus() {
  int count = static_cast<int>(std::thread::hardware_concurrency());
#ifdef __linux__
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
    count = CPU_COUNT(&allowed);
  }
#endif
  return static_cast<int>(detail::cpu_quota(std::clamp(count, 1, kMaxThreads)));
}

int initial_count() {
  const char* const setting = std::getenv("TWINGRAD_NUM_THREADS");
  if (setting == nullptr || *setting == '\0') return usable_cpus();
  int count = 0;
  if (!absl::SimpleAtoi(setting, &count) || count < 1 || count > kMaxThreads) {
    detail::fail(ErrorCode::kInvalidArgument, "TWINGRAD_NUM_THREADS is \"", setting,
                 "\"; set it to a whole number from 1 to ", kMaxThreads, ", or unset it");
  }
  return count;
}

}  // namespace

int num_threads() {
  if (thread_count != 0) return thread_count;
  if (int unset = 0; process_count == unset) {
    const detail::CallScope scope("num_threads");
    process_count.compare_exchange_strong(unset, initial_count());
  }
  return process_count;
}

void set_num_threads(int count) {
  const detail::CallScope scope("set_num_threads");
  process_count = checked_count(count);
}

ThreadsGuard::ThreadsGuard(int count) : outer_(thread_count) {
  const detail::CallScope scope("ThreadsGuard");
  thread_count = checked_count(count);
}

ThreadsGuard::~ThreadsGuard() { thread_count = outer_; }

}  // namespace twingrad
