#include "twingrad/core/runtime/allocator.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <mutex>

#include "twingrad/core/fail.h"
#include "twingrad/core/runtime/memory.h"
#include "twingrad/core/runtime/process_state.h"
#include "twingrad/core/runtime/slabs.h"

namespace twingrad {
namespace detail {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr std::size_t kAlignment = 64;
constexpr std::size_t kLargestSmallBlock = std::size_t{32} << 10;
constexpr std::int64_t kThreadCacheBytes = std::int64_t{4} << 20;
constexpr std::int64_t kRefillBytes = std::int64_t{8} << 10;
constexpr std::int64_t kPrefetchedBytes = 512;
constexpr std::size_t kSmallestPeakSample = 1024;
constexpr std::size_t kHugePage = std::size_t{2} << 20;

// Classes are 64, 128, 192 and 256 bytes, then four to each doubling.
constexpr int size_class(std::size_t bytes) {
  if (bytes <= 256) return bytes == 0 ? 0 : static_cast<int>((bytes - 1) / kAlignment);
  const int shift = static_cast<int>(std::bit_width(bytes - 1)) - 3;
  return 4 * (shift - 6) + static_cast<int>((bytes - 1) >> shift);
}

constexpr std::int64_t class_bytes(int index) {
  return index < 4 ? std::int64_t{64} * (index + 1)
                   : std::int64_t{index % 4 + 5} << (index / 4 + 5);
}

constexpr int kSmallClasses = size_class(kLargestSmallBlock) + 1;
constexpr int kClasses = size_class(std::size_t{1} << 62) + 1;

// What the shared list of a class holds: a large class's blocks, or a small one's empty slabs.
constexpr std::int64_t listed_bytes(int index) {
  return index < kSmallClasses ? kSlabBytes : class_bytes(index);
}

// Only its own thread writes a counter; `memory_stats` reads it from others.
class Counter {
 public:
  std::int64_t get() const { return value_.load(kRelaxed); }
  void add(std::int64_t amount) { value_.store(get() + amount, kRelaxed); }

 private:
  std::atomic<std::int64_t> value_{0};
};

// Trivially destructible, so that tensors in static storage can still be freed at exit.
struct ThreadCache {
  std::array<FreeList, kSmallClasses> lists{};
  Counter cached;
  Counter allocations;
  std::int64_t capacity = 0;          // 0 before the thread enrols and after it leaves.
  std::int64_t cached_by_others = 0;  // As this thread's last `memory_stats` found it.
  bool enrolled = false;
  ThreadCache* next = nullptr;
};

struct SharedList {
  std::mutex mutex;
  FreeList blocks;
  Slabs slabs;
};

struct Shared {
  std::array<SharedList, kClasses> lists{};
  std::atomic<std::int64_t> reserved{0};  // Live or cached. A slab in use counts by its blocks.
  std::atomic<std::int64_t> cached{0};
  std::atomic<std::int64_t> peak{0};
  std::atomic<std::int64_t> cache_limit{std::int64_t{1} << 30};
  std::atomic<std::int64_t> memory_limit{std::numeric_limits<std::int64_t>::max()};
  std::atomic<std::size_t> huge_blocks{0};

  std::mutex roll_mutex;  // Taken when a thread starts or ends, and for statistics.
  ThreadCache* threads = nullptr;
  std::int64_t allocations_of_ended_threads = 0;
};

constinit thread_local ThreadCache own;
constinit NeverDestroyed<Shared> shared_storage;
constexpr Shared& shared = shared_storage.value;

void lock_all() {
  shared.roll_mutex.lock();
  for (SharedList& list : shared.lists) list.mutex.lock();
}

void unlock_all() {
  for (SharedList& list : shared.lists) list.mutex.unlock();
  shared.roll_mutex.unlock();
}

// A forked child has only the calling thread, and its new threads reuse the others' storage.
void forget_other_threads() {
  for (const ThreadCache* cache = shared.threads; cache != nullptr; cache = cache->next) {
    if (cache == &own) continue;
    shared.reserved -= cache->cached.get();
    shared.allocations_of_ended_threads += cache->allocations.get();
  }
  own.next = nullptr;
  shared.threads = own.capacity > 0 ? &own : nullptr;
  unlock_all();
}

[[maybe_unused]] const int kAllocatorForks =
    pthread_atfork(lock_all, unlock_all, forget_other_threads);

void* system_block(std::size_t bytes) {
  void* block = nullptr;
  if (bytes < kHugePage) return posix_memalign(&block, kAlignment, bytes) == 0 ? block : nullptr;
  // Operands that all start on a huge page would compete for the same cache sets.
  const std::size_t stagger = shared.huge_blocks.fetch_add(1, kRelaxed) % 13 * 5 * kAlignment;
  if (posix_memalign(&block, kHugePage, bytes + stagger) != 0) return nullptr;
#ifdef MADV_HUGEPAGE
  madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return static_cast<std::byte*>(block) + stagger;
}

bool reserve(std::int64_t bytes) {
  std::int64_t reserved = shared.reserved.load(kRelaxed);
  do {
    if (bytes > shared.memory_limit.load(kRelaxed) - reserved) return false;
  } while (!shared.reserved.compare_exchange_weak(reserved, reserved + bytes, kRelaxed));
  return true;
}

void* take_from_system(std::int64_t bytes) {
  if (!reserve(bytes)) return nullptr;
  void* const block = system_block(bytes);
  if (block == nullptr) shared.reserved.fetch_sub(bytes, kRelaxed);
  return block;
}

void return_to_system(void* block, std::int64_t bytes) {
  const bool huge = static_cast<std::size_t>(bytes) >= kHugePage;
  const std::size_t stagger = huge ? reinterpret_cast<std::uintptr_t>(block) % kHugePage : 0;
  std::free(static_cast<std::byte*>(block) - stagger);
  shared.reserved.fetch_sub(bytes, kRelaxed);
}

void* take_from_shared_cache(int index, std::size_t usable_bytes) {
  SharedList& list = shared.lists[index];
  const std::lock_guard lock(list.mutex);
  if (list.blocks.empty()) return nullptr;
  shared.cached.fetch_sub(listed_bytes(index), kRelaxed);
  return list.blocks.pop(usable_bytes);
}

// Evicts the largest blocks first, and those of class `spared` last.
void shrink_shared_cache(std::int64_t limit, int spared = kClasses - 1) {
  const auto evict = [limit](int index) {
    while (shared.cached.load(kRelaxed) > limit) {
      void* const block = take_from_shared_cache(index, 0);
      if (block == nullptr) return;
      return_to_system(block, listed_bytes(index));
    }
  };
  if (shared.cached.load(kRelaxed) <= limit) return;
  for (int index = kClasses - 1; index >= 0; --index) {
    if (index != spared) evict(index);
  }
  evict(spared);
}

void give_to_shared_cache(void* block, int index) {
  const std::int64_t bytes = listed_bytes(index);
  const std::int64_t limit = shared.cache_limit.load(kRelaxed);
  if (bytes > limit) return return_to_system(block, bytes);
  {
    SharedList& list = shared.lists[index];
    const std::lock_guard lock(list.mutex);
    list.blocks.push(block, bytes);
    shared.cached.fetch_add(bytes, kRelaxed);
  }
  shrink_shared_cache(limit, index);
}

// Gives the thread's blocks back to their slabs, and the slabs that this empties to the cache.
void empty_own_cache() {
  for (int index = 0; index < kSmallClasses; ++index) {
    FreeList& blocks = own.lists[index];
    if (blocks.empty()) continue;
    SharedList& list = shared.lists[index];
    std::int64_t returned = 0;
    {
      const std::lock_guard lock(list.mutex);
      for (; !blocks.empty(); returned += class_bytes(index)) {
        void* const slab = list.slabs.give_back(blocks.pop(0), class_bytes(index));
        if (slab == nullptr) continue;
        list.blocks.push(slab, kSlabBytes);
        shared.cached.fetch_add(kSlabBytes, kRelaxed);
        shared.reserved.fetch_add(kSlabBytes, kRelaxed);
      }
    }
    shared.reserved.fetch_sub(returned, kRelaxed);
    own.cached.add(-returned);
  }
  shrink_shared_cache(shared.cache_limit.load(kRelaxed));
}

bool add_slab(SharedList& list, std::int64_t block_bytes) {
  void* memory = nullptr;
  if (!list.blocks.empty()) {
    memory = list.blocks.pop(0);
    shared.reserved.fetch_sub(kSlabBytes, kRelaxed);
    shared.cached.fetch_sub(kSlabBytes, kRelaxed);
  } else if (posix_memalign(&memory, kSlabBytes, kSlabBytes) != 0) {
    return false;
  }
  list.slabs.add(memory, block_bytes);
  return true;
}

// Moves up to `count` blocks from the slabs to the thread's list, which hands them out in order.
void refill_own_cache(int index, std::int64_t count) {
  const std::int64_t bytes = class_bytes(index);
  std::array<void*, kRefillBytes / kAlignment> blocks;
  std::int64_t taken = 0;
  {
    SharedList& list = shared.lists[index];
    const std::lock_guard lock(list.mutex);
    if (!reserve(count * bytes)) return;
    while (taken < count && (list.slabs.has_room() || add_slab(list, bytes)))
      blocks[taken++] = list.slabs.take(bytes);
  }
  shared.reserved.fetch_sub((count - taken) * bytes, kRelaxed);
  own.cached.add(taken * bytes);
  while (taken > 0) {
    auto* const block = static_cast<std::byte*>(blocks[--taken]);
    for (std::int64_t at = kAlignment; at < std::min(bytes, kPrefetchedBytes); at += kAlignment)
      __builtin_prefetch(block + at, 1);
    own.lists[index].push(block, bytes);
  }
}

// Lists the thread's cache for `memory_stats`, and empties it when the thread ends.
struct Enrolment {
  Enrolment() {
    const std::lock_guard lock(shared.roll_mutex);
    own.next = shared.threads;
    shared.threads = &own;
    own.capacity = kThreadCacheBytes;
  }
  ~Enrolment() {
    own.capacity = 0;
    empty_own_cache();
    const std::lock_guard lock(shared.roll_mutex);
    ThreadCache** link = &shared.threads;
    while (*link != &own) link = &(*link)->next;
    *link = own.next;
    shared.allocations_of_ended_threads += own.allocations.get();
  }
};

void enrol() {
  if (own.enrolled) return;
  own.enrolled = true;
  thread_local const Enrolment enrolment;
}

// Reading the other threads' caches takes a lock, so that is done only for what may be a new peak.
// A block from the thread's own cache is cheap, and so it trusts the last reading to decide.
void sample_peak(bool from_own_cache) {
  const std::int64_t estimate = shared.reserved.load(kRelaxed) - shared.cached.load(kRelaxed) -
                                own.cached.get() - (from_own_cache ? own.cached_by_others : 0);
  std::int64_t peak = shared.peak.load(kRelaxed);
  if (estimate <= peak) return;
  const std::int64_t live = memory_stats().allocated_bytes;
  while (live > peak && !shared.peak.compare_exchange_weak(peak, live, kRelaxed)) {
  }
}

void* take_from_own_cache(int index, std::size_t bytes) {
  own.cached.add(-class_bytes(index));
  return own.lists[index].pop(bytes);
}

// `spare_bytes` is how much of a small class the thread may take for later.
void* try_beyond_thread(int index, std::size_t bytes, std::int64_t spare_bytes) {
  if (index < kSmallClasses) {
    refill_own_cache(index, std::max<std::int64_t>(spare_bytes / class_bytes(index), 1));
    return own.lists[index].empty() ? nullptr : take_from_own_cache(index, bytes);
  }
  void* const block = take_from_shared_cache(index, bytes);
  return block != nullptr ? block : take_from_system(class_bytes(index));
}

void* allocate_beyond_thread(int index, std::size_t bytes) {
  enrol();
  const std::int64_t room = own.capacity - own.cached.get();
  void* block = try_beyond_thread(index, bytes, std::min(kRefillBytes, room));
  if (block == nullptr) {
    empty_cache();
    block = try_beyond_thread(index, bytes, 0);
  }
  if (block == nullptr) {
    fail(ErrorCode::kOutOfMemory, "out of memory: cannot allocate ", bytes, " bytes with ",
         memory_stats().allocated_bytes, " in use");
  }
  ASAN_POISON_MEMORY_REGION(static_cast<std::byte*>(block) + bytes, class_bytes(index) - bytes);
  return block;
}

[[gnu::noinline]] void* allocate_any_size(std::size_t bytes) {
  bytes = std::max(bytes, sizeof(void*));
  const int index = size_class(bytes);
  const bool is_cached = index < kSmallClasses && !own.lists[index].empty();
  void* const block =
      is_cached ? take_from_own_cache(index, bytes) : allocate_beyond_thread(index, bytes);
  own.allocations.add(1);
  if (bytes >= kSmallestPeakSample) sample_peak(is_cached);
  return block;
}

void give_to_own_cache(void* block, int index) {
  own.lists[index].push(block, class_bytes(index));
  own.cached.add(class_bytes(index));
}

[[gnu::noinline]] void deallocate_slowly(void* block, int index) {
  enrol();
  if (index >= kSmallClasses) return give_to_shared_cache(block, index);
  give_to_own_cache(block, index);
  if (own.cached.get() > own.capacity) empty_own_cache();
}

void require_limit(std::int64_t bytes) {
  if (bytes < 0) fail(ErrorCode::kInvalidArgument, "expected 0 bytes or more, got ", bytes);
}

}  // namespace

// Tensors' headers and the tape's nodes take the short way.
void* allocate(std::size_t bytes) {
  if (bytes < sizeof(void*) || bytes > 256 || own.lists[size_class(bytes)].empty())
    return allocate_any_size(bytes);
  own.allocations.add(1);
  return take_from_own_cache(size_class(bytes), bytes);
}

void deallocate(void* block, std::size_t bytes) noexcept {
  const int index = size_class(bytes);
  if (index >= kSmallClasses || own.cached.get() + class_bytes(index) > own.capacity) {
    return deallocate_slowly(block, index);
  }
  give_to_own_cache(block, index);
}

}  // namespace detail

using detail::shared;

MemoryStats memory_stats() {
  const std::lock_guard lock(shared.roll_mutex);
  MemoryStats stats{.cached_bytes = shared.cached,
                    .allocations = shared.allocations_of_ended_threads};
  detail::own.cached_by_others = 0;
  for (const detail::ThreadCache* cache = shared.threads; cache != nullptr; cache = cache->next) {
    const std::int64_t cached = cache->cached.get();
    if (cache != &detail::own) detail::own.cached_by_others += cached;
    stats.cached_bytes += cached;
    stats.allocations += cache->allocations.get();
  }
  stats.allocated_bytes = shared.reserved - stats.cached_bytes;
  stats.peak_bytes = std::max(shared.peak.load(), stats.allocated_bytes);
  return stats;
}

void reset_peak_memory() { shared.peak = memory_stats().allocated_bytes; }

void empty_cache() {
  detail::empty_own_cache();
  detail::shrink_shared_cache(0);
}

std::int64_t set_cache_limit(std::int64_t bytes) {
  const detail::CallScope scope("set_cache_limit");
  detail::require_limit(bytes);
  const std::int64_t previous = shared.cache_limit.exchange(bytes);
  detail::shrink_shared_cache(bytes);
  return previous;
}

std::int64_t set_memory_limit(std::int64_t bytes) {
  const detail::CallScope scope("set_memory_limit");
  detail::require_limit(bytes);
  return shared.memory_limit.exchange(bytes);
}

}  // namespace twingrad
