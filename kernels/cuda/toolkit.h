// The adapter: all that the kernels need from the CUDA Toolkit, apart from launch.h.
// `toolkit/` implements it, and the tests do so again on the host. Everything else
// here runs in both builds.
//
// Work goes to the selected device, in the order of the calls, and may still be running on return.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "twingrad/core/backend.h"
#include "twingrad/core/dtype.h"

namespace twingrad::detail::gpu::toolkit {

/// Throws if there is no driver.
int device_count();
/// For the calling thread. Returns the device that was selected before.
int select(int index);

void* allocate(std::size_t bytes);
void deallocate(void* block);
/// Either side may be host memory. It is done on return.
void copy(void* to, const void* from, std::size_t bytes);
/// From the host, whose memory is free again on return. It does not wait for earlier work.
void upload(void* to, const void* from, std::size_t bytes);
void synchronize();
/// For the work of all streams.
void synchronize_all();
/// Device memory as a kernel sees it. The tests' adapter keeps it from the host by other addresses.
std::byte* address_in_kernel(std::byte* memory);

/// What `launch_blocks` starts.
struct Blocks {
  static constexpr int kMostLanes = 256;
  /// Small blocks share a thread block of this many threads.
  static constexpr int kFewestThreads = 128;
  static constexpr int kMostSharedBytes = 48 << 10;

  int lane_bits() const { return std::countr_zero(static_cast<unsigned>(lanes)); }
  int aligned_bytes() const { return (shared_bytes + 15) / 16 * 16; }
  int per_thread_block() const { return lanes <= 32 ? kFewestThreads / lanes : 1; }
  bool fit() const { return per_thread_block() * aligned_bytes() <= kMostSharedBytes; }

  std::int64_t count;
  /// A power of two.
  int lanes = 1;
  int shared_bytes = 0;
  int stages = 1;
};

struct Pairs {
  std::uint64_t* keys;
  std::int64_t* values;
};
/// Stably, by the lowest `bits` bits of the keys. No array overlaps another, and neither number is
/// 0.
void sort(const Pairs& from, const Pairs& to, std::int64_t count, int bits);

/// c = op(a) op(b) for each of a batch, in BLAS's column-major terms. No size is 0. Half types are
/// summed in float32, and rounded once.
struct DenseProduct {
  struct Factor {
    const void* data;
    bool is_transposed;
    std::int64_t leading;
    std::int64_t batch_stride;
  };

  DType dtype;
  std::int64_t batch, m, n, k;
  Factor a, b;
  /// Contiguous.
  void* c;
  bool adds_to_c;
};
void multiply(const DenseProduct& product);

/// y = a x, for a real matrix a in compressed rows with rising columns, and contiguous row-major x
/// and y of `width` columns. Each array is aligned to 16 bytes. No size is 0, or above `kLargest`,
/// which keeps clear of cuSPARSE's 32-bit limits.
struct CsrProduct {
  static constexpr std::int64_t kLargest = std::int64_t{1} << 30;

  DType dtype;
  std::int64_t rows, columns, entries, width;
  const std::int32_t* pointers;
  const std::int32_t* entry_columns;
  const void* values;
  const void* x;
  void* y;
};
/// Whether the next function gives the same bits on each run.
bool has_reproducible_csr_product();
void multiply(const CsrProduct& product);

/// A function that was compiled at run time.
class Function {
 public:
  virtual ~Function() = default;
  virtual void launch(const Blocks& blocks, std::span<const std::int64_t> words) const = 0;
};

bool can_compile();
/// `source` includes nothing, may use the `Block` of launch.h, and defines
/// `fused::run(const Block& block, const long long* words)`.
std::unique_ptr<Function> compile(const std::string& source, std::size_t word_count);

/// As in `Backend`.
std::string team_key();
std::unique_ptr<Team> join_team(const std::string& key, int rank, int size);

}  // namespace twingrad::detail::gpu::toolkit
