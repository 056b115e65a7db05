// State that belongs to the whole process. It must outlive tensors in static storage, and a forked
// child must find none of its locks held by a thread that the child does not have.
#pragma once

#include <atomic>
#include <memory>

namespace twingrad::detail {

/// For a `constinit` object that is still used at exit. On macOS a destroyed mutex cannot be
/// locked.
template <class T>
union NeverDestroyed {
  constexpr NeverDestroyed() : value() {}
  // NOLINTNEXTLINE(modernize-use-equals-default): a defaulted one would be deleted there.
  ~NeverDestroyed() {}
  T value;
};

/// What the lambda `make` returned at the first call, which is never destroyed. A local static
/// would hold a lock meanwhile. Here, threads that race each make one, and the first is kept.
template <class Make>
auto& made_once(const Make& make) {
  using T = decltype(make());
  static constinit std::atomic<T*> kept{nullptr};
  T* first = kept.load(std::memory_order_acquire);
  if (first != nullptr) return *first;
  std::unique_ptr<T> own(new T(make()));
  return kept.compare_exchange_strong(first, own.get()) ? *own.release() : *first;
}

}  // namespace twingrad::detail
