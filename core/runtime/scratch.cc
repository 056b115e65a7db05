#include "twingrad/core/runtime/scratch.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "twingrad/core/runtime/allocator.h"

namespace twingrad::detail {
namespace {

constinit thread_local ScratchStack* lent = nullptr;

}  // namespace

ScratchStack::Loan::Loan(ScratchStack& stack) : outer_(std::exchange(lent, &stack)) {}
ScratchStack::Loan::~Loan() { lent = outer_; }

ScratchStack::~ScratchStack() {
  if (block_ != nullptr) deallocate(block_, capacity_);
}

void ScratchStack::grow() noexcept {
  if (most_used_ <= capacity_) return;
  if (block_ != nullptr) deallocate(std::exchange(block_, nullptr), std::exchange(capacity_, 0));
  try {
    block_ = static_cast<std::byte*>(allocate(most_used_));
    capacity_ = most_used_;
  } catch (const std::exception&) {
    most_used_ = 0;  // The allocator goes on serving each block.
  }
}

void* ScratchStack::take(std::size_t bytes) {
  if (lent == nullptr) return allocate(bytes);
  const std::size_t end = lent->used_ + aligned_size(bytes + 1);
  void* const block = end <= lent->capacity_ ? lent->block_ + lent->used_ : allocate(bytes);
  lent->used_ = end;
  lent->most_used_ = std::max(lent->most_used_, end);
  return block;
}

void ScratchStack::give_back(void* block, std::size_t bytes) noexcept {
  if (lent == nullptr || lent->used_ > lent->capacity_) deallocate(block, bytes);
  if (lent != nullptr) lent->used_ -= aligned_size(bytes + 1);
}

}  // namespace twingrad::detail
