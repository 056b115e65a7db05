// Reference counting for tensors, storages and the tape's nodes.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace twingrad::detail {

struct RefCounted {
  std::atomic<std::int32_t> references{1};
};

/// Frees a `T` whose last reference is gone. Each `T` specializes it in its own source file.
template <class T>
void destroy(RefCounted* object) noexcept;

/// An intrusive shared pointer. Only access needs `T` to be complete.
template <class T>
class Ref {
 public:
  Ref() = default;
  /// Takes over the reference that a new object starts with.
  explicit Ref(RefCounted* fresh) : object_(fresh) {}
  Ref(const Ref& other) : object_(other.object_) { retain(); }
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    // Nobody can race with a sole owner, so temporaries cost no atomic write.
    if (object_ != nullptr &&
        (unique() || object_->references.fetch_sub(1, std::memory_order_acq_rel) == 1)) {
      destroy<T>(object_);
    }
  }

  /// One more reference to an object that the caller keeps alive.
  static Ref share(RefCounted* object) {
    Ref ref(object);
    ref.retain();
    return ref;
  }

  explicit operator bool() const { return object_ != nullptr; }
  bool unique() const { return object_->references.load(std::memory_order_acquire) == 1; }
  T* get() const { return static_cast<T*>(object_); }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }

 private:
  void retain() {
    if (object_ != nullptr) object_->references.fetch_add(1, std::memory_order_relaxed);
  }

  RefCounted* object_ = nullptr;
};

}  // namespace twingrad::detail
