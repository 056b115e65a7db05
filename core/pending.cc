#include "twingrad/core/pending.h"

#include <pthread.h>

#include <mutex>
#include <vector>

#include "twingrad/core/array.h"
#include "twingrad/core/runtime/process_state.h"

namespace twingrad::detail {

namespace {

struct Roll {
  std::mutex mutex;
  std::vector<std::weak_ptr<PendingWork>> entries;
};
constinit NeverDestroyed<Roll> roll;

void lock_roll() { roll.value.mutex.lock(); }
void unlock_roll() { roll.value.mutex.unlock(); }
[[maybe_unused]] const int kRollForks = pthread_atfork(lock_roll, unlock_roll, unlock_roll);

// A copy, so that no work runs under the roll's lock.
std::vector<std::weak_ptr<PendingWork>> enrolled() {
  const std::lock_guard lock(roll.value.mutex);
  std::erase_if(roll.value.entries, [](const auto& entry) { return entry.expired(); });
  return roll.value.entries;
}

}  // namespace

void PendingWork::enrol(const std::shared_ptr<PendingWork>& work) {
  for (const auto& entry : enrolled()) {
    if (const auto other = entry.lock()) other->drop_if_abandoned();
  }
  const std::lock_guard lock(roll.value.mutex);
  roll.value.entries.push_back(work);
}

void PendingWork::try_run_own() noexcept {
  try {
    run_own();
  } catch (
      ...) {  // NOLINT(bugprone-empty-catch): the next read of a result tries again, and throws.
  }
}

void PendingWork::run_for(const Array& x, bool reads_too) {
  const auto is_done = [&] { return reads_too ? !x.is_in_pending_use() : !x.is_pending(); };
  if (own != nullptr) own->run_if_it_uses(x);
  if (is_done()) return;
  for (const auto& entry : enrolled()) {
    if (const auto work = entry.lock()) work->run_if_it_uses(x);
    if (is_done()) return;
  }
}

}  // namespace twingrad::detail
