#pragma once

#include <atomic>
#include <thread>

namespace twingrad::detail {

/// One byte, for what is taken at every op and seldom by two threads.
class SpinLock {
 public:
  void lock() {
    while (held_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  }
  bool try_lock() { return !held_.exchange(true, std::memory_order_acquire); }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_{false};
};

}  // namespace twingrad::detail
