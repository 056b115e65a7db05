// Host memory. Fresh pages cost more than the arithmetic on them, so freed blocks wait in a
// bounded cache for the next tensor of about their size.
#pragma once

#include <cstdint>

namespace twingrad {

struct MemoryStats {
  /// Held by live tensors and tapes, in whole blocks, which are up to 25% larger than asked for.
  std::int64_t allocated_bytes = 0;
  /// The largest `allocated_bytes` since `reset_peak_memory`, sampled at blocks of 1 KiB or more.
  std::int64_t peak_bytes = 0;
  /// Freed, and kept for reuse.
  std::int64_t cached_bytes = 0;
  /// Blocks handed out so far, from the cache or not.
  std::int64_t allocations = 0;
};

MemoryStats memory_stats();
void reset_peak_memory();

/// Returns the shared cache, and the calling thread's own, to the system.
void empty_cache();

/// Bounds the shared cache; the default is 1 GiB. Each thread also keeps up to 4 MiB of small
/// blocks. Returns the previous bound.
std::int64_t set_cache_limit(std::int64_t bytes);

/// Makes an allocation throw `ErrorCode::kOutOfMemory` if live and cached blocks together would
/// exceed `bytes`. There is no limit by default. Returns the previous one.
std::int64_t set_memory_limit(std::int64_t bytes);

}  // namespace twingrad
