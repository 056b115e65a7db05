#include <array>
#include <latch>
#include <thread>

#include "tests/support/support.h"

namespace twingrad {
namespace {

constexpr std::int64_t kMiB = 1 << 20;

Tensor megabytes(std::int64_t count) { return zeros({count * kMiB / 4}); }

TEST(Memory, StatsFollowLiveTensorsAndTheirPeak) {
  const std::int64_t before = memory_stats().allocated_bytes;
  reset_peak_memory();
  {
    const Tensor x = megabytes(4);
    const Tensor view = slice(x, 0, 1, 5);
    EXPECT_NEAR(memory_stats().allocated_bytes - before, 4 * kMiB, 2048);
  }
  EXPECT_EQ(memory_stats().allocated_bytes, before);
  EXPECT_NEAR(memory_stats().peak_bytes - before, 4 * kMiB, 2048);
}

TEST(Memory, ThePeakLeavesOutTheCacheOfAnotherThread) {
  std::latch has_cached(1);
  std::latch may_end(1);
  std::thread other([&] {
    for (std::int64_t size = 1; size < 3000; size += 37) zeros({size});
    has_cached.count_down();
    may_end.wait();
  });
  has_cached.wait();
  // The second tensor of each size comes from a cache.
  for (const std::int64_t bytes : std::array<std::int64_t, 4>{4 * kMiB, 4 * kMiB, 8192, 8192}) {
    const std::int64_t before = memory_stats().allocated_bytes;
    reset_peak_memory();
    zeros({bytes / 4});
    EXPECT_NEAR(memory_stats().peak_bytes - before, bytes, 2048);
  }
  may_end.count_down();
  other.join();
}

TEST(Memory, AFreedBlockIsReusedAndAligned) {
  const float* const first = megabytes(3).data<float>();
  EXPECT_EQ(megabytes(3).data<float>(), first);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(first) % 64, 0U);
}

TEST(Memory, TheCacheStaysWithinItsLimit) {
  empty_cache();
  const std::int64_t previous = set_cache_limit(8 * kMiB);
  for (std::int64_t size = 1; size < 12; ++size) {
    megabytes(size);
    EXPECT_LE(memory_stats().cached_bytes, 9 * kMiB);
  }
  EXPECT_GT(memory_stats().cached_bytes, kMiB);
  set_cache_limit(previous);
}

TEST(Memory, SmallBlocksBeyondAThreadsShareGoToTheSharedCache) {
  empty_cache();
  const std::int64_t others = memory_stats().cached_bytes;
  std::vector<Tensor> many(10'000);
  for (Tensor& x : many) x = zeros({1000});
  many.clear();
  EXPECT_GT(memory_stats().cached_bytes - others, 32 * kMiB);
  set_cache_limit(set_cache_limit(0));
  EXPECT_LE(memory_stats().cached_bytes - others, 4 * kMiB);
}

TEST(Memory, SmallBlocksFreedInAnyOrderAreHandedOutAgainInOrderOfAddress) {
  std::vector<Tensor> many(5'000);
  for (Tensor& x : many) x = zeros({1000});
  for (std::size_t k = 0; k < many.size(); ++k) many[k * 1'237 % many.size()] = Tensor();
  empty_cache();
  std::int64_t ascents = 0;
  const float* previous = nullptr;
  for (Tensor& x : many) {
    x = zeros({1000});
    ascents += std::less()(std::exchange(previous, x.data<float>()), x.data<float>()) ? 1 : 0;
  }
  EXPECT_GT(ascents, 4'500);
}

TEST(Memory, SmallBlocksThatOutliveTheirNeighboursKeepTheirValues) {
  std::vector<Tensor> kept;
  for (int round = 0; round < 3; ++round) {
    std::vector<Tensor> many;
    for (int k = 0; k < 3'000; ++k)
      (k % 100 == 0 ? kept : many).push_back(full({500}, std::ssize(kept)));
    many.clear();
    empty_cache();
  }
  for (std::size_t k = 0; k < kept.size(); ++k)
    EXPECT_EQ(sum(kept[k]).item<double>(), 500.0 * static_cast<double>(k));
}

TEST(Memory, TensorsMayBeFreedOnAnotherThread) {
  const std::int64_t before = memory_stats().allocated_bytes;
  Tensor y;
  std::thread([&] { y = exp(variable({1, 2, 3}) * megabytes(1).numel()); }).join();
  EXPECT_GT(memory_stats().allocated_bytes, before);
  std::thread([&] { y = Tensor(); }).join();
  EXPECT_EQ(memory_stats().allocated_bytes, before);
}

TEST(Memory, AnImpossibleAllocationIsAnError) {
  EXPECT_FAILS(zeros({1 << 28, 1 << 28}), kOutOfMemory, "zeros", "cannot allocate");
  EXPECT_FAILS(ones({1 << 30, 1 << 30, 1 << 30}), kOverflow, "ones", "overflows");
  EXPECT_FAILS(zeros({0, std::int64_t{1} << 62, 8}), kOverflow, "zeros");
  EXPECT_FAILS(zeros({2, -1}), kShape, "zeros", "negative");
  const Tensor column = broadcast_to(ones({1}), {1 << 30, 1});
  EXPECT_FAILS(column * transpose(column, 0, 1), kOverflow, "mul");
  EXPECT_TRUE(has_values(ones({2}) + 1, {2, 2}));
}

}  // namespace
}  // namespace twingrad
