// Working memory that a kernel needs only while it runs.
#pragma once

#include <cstddef>

namespace twingrad::detail {

/// One block that serves a thread's `Scratch` in place of the allocator. What does not fit still
/// goes to the allocator, and `grow` then makes room for the next time.
class ScratchStack {
 public:
  /// Lends the stack to the calling thread for a scope.
  class Loan {
   public:
    explicit Loan(ScratchStack& stack);
    ~Loan();
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;

   private:
    ScratchStack* outer_;
  };

  ScratchStack() = default;
  ~ScratchStack();
  ScratchStack(const ScratchStack&) = delete;
  ScratchStack& operator=(const ScratchStack&) = delete;

  std::size_t capacity() const { return capacity_; }
  /// Only while no `Scratch` is on the stack.
  void grow() noexcept;

  /// From the calling thread's stack, if it has one. Blocks come back in reverse order.
  static void* take(std::size_t bytes);
  static void give_back(void* block, std::size_t bytes) noexcept;

 private:
  std::byte* block_ = nullptr;
  std::size_t capacity_ = 0;
  std::size_t used_ = 0;
  std::size_t most_used_ = 0;
};

/// Uninitialized, aligned to 64 bytes, and never kept beyond the scope that made it.
template <class T>
class Scratch {
 public:
  explicit Scratch(std::size_t count)
      : bytes_(count * sizeof(T)), block_(ScratchStack::take(bytes_)) {}
  ~Scratch() { ScratchStack::give_back(block_, bytes_); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  T* data() const { return static_cast<T*>(block_); }

 private:
  std::size_t bytes_;
  void* block_;
};

}  // namespace twingrad::detail
