// A pool that lends each calling thread a workspace of its own.
#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace twingrad::detail::compiler {

/// Objects that are costly to make, and that one thread at a time may use.
template <class T>
class Pool {
 public:
  /// An idle object, or else a new one, until the end of the scope.
  class Lease {
   public:
    template <class... Args>
    explicit Lease(Pool& pool, const Args&... args) : pool_(pool), object_(pool.take()) {
      if (!object_) object_ = std::make_unique<T>(args...);
    }
    ~Lease() {
      const std::lock_guard lock(pool_.mutex_);
      pool_.idle_.push_back(std::move(object_));
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    T* operator->() const { return object_.get(); }
    T& operator*() const { return *object_; }

   private:
    Pool& pool_;
    std::unique_ptr<T> object_;
  };

  template <class F>
  void for_each_idle(const F& f) {
    const std::lock_guard lock(mutex_);
    for (const std::unique_ptr<T>& object : idle_) f(*object);
  }

 private:
  // Makes room for an object that is not yet made, so that its return cannot fail.
  std::unique_ptr<T> take() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) {
      idle_.reserve(++made_);
      return nullptr;
    }
    std::unique_ptr<T> object = std::move(idle_.back());
    idle_.pop_back();
    return object;
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<T>> idle_;
  std::size_t made_ = 0;
};

}  // namespace twingrad::detail::compiler
