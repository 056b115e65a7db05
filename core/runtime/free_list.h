#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/base/config.h"

#ifdef ABSL_HAVE_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#endif

namespace twingrad::detail {

/// Links freed blocks through their first word. The sanitizer guards the rest.
class FreeList {
 public:
  bool empty() const { return head_ == nullptr; }

  void push(void* block, std::int64_t bytes) {
    *static_cast<void**>(block) = head_;
    head_ = block;
    ASAN_POISON_MEMORY_REGION(static_cast<void**>(block) + 1, bytes - sizeof(void*));
  }

  void* pop(std::size_t usable_bytes) {
    void* const block = head_;
    head_ = *static_cast<void**>(block);
    __builtin_prefetch(head_);  // A long tape has pushed its blocks out of the nearest caches.
    ASAN_UNPOISON_MEMORY_REGION(block, usable_bytes);
    return block;
  }

 private:
  void* head_ = nullptr;
};

}  // namespace twingrad::detail
