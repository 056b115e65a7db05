#include <sched.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <mutex>
#include <set>
#include <thread>

#include "tests/support/folder.h"
#include "tests/support/support.h"
#include "twingrad/core/fail.h"
#include "twingrad/core/runtime/cpu_quota.h"
#include "twingrad/core/runtime/parallel.h"

namespace twingrad {
namespace {

using detail::kWorkPerPiece;
using detail::parallel_for;

TEST(Threads, GuardsNestAndBelongToTheirThread) {
  const int initial = num_threads();
  {
    const ThreadsGuard outer(7);
    {
      const ThreadsGuard inner(1);
      EXPECT_EQ(num_threads(), 1);
    }
    EXPECT_EQ(num_threads(), 7);
    std::thread([&] { EXPECT_EQ(num_threads(), initial); }).join();
  }
  set_num_threads(3);
  EXPECT_EQ(num_threads(), 3);
  set_num_threads(initial);
  EXPECT_FAILS(set_num_threads(0), kInvalidArgument, "set_num_threads", "got 0");
}

// Each of these needs a process that has not yet asked for its threads.
class ThreadsDeathTest : public testing::Test {
  void SetUp() override { GTEST_FLAG_SET(death_test_style, "threadsafe"); }
};

[[noreturn]] void exit_with_thread_count(const char* setting) {
  setenv("TWINGRAD_NUM_THREADS", setting, 1);
  try {
    std::_Exit(num_threads());
  } catch (const Error& error) {
    std::cerr << error.what();
    std::_Exit(0);
  }
}

TEST_F(ThreadsDeathTest, TheEnvironmentSetsTheDefault) {
  EXPECT_EXIT(exit_with_thread_count("5"), testing::ExitedWithCode(5), "");
  EXPECT_EXIT(exit_with_thread_count("many"), testing::ExitedWithCode(0), "TWINGRAD_NUM_THREADS");
}

#ifdef __linux__
void keep_one_cpu() {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof(one), &one);
}

TEST_F(ThreadsDeathTest, OtherwiseItIsTheCpusThatTheProcessMayUse) {
  EXPECT_EXIT((keep_one_cpu(), exit_with_thread_count("")), testing::ExitedWithCode(1), "");
}
#endif

class CpuQuota : public InFolder {
 protected:
  void put(const std::string& name, const std::string& content) const {
    std::filesystem::create_directories(std::filesystem::path(path(name)).parent_path());
    write(name, content);
  }
  std::int64_t quota() const { return detail::cpu_quota(64, path("")); }
};

TEST_F(CpuQuota, IsTheLeastAmongTheGroupAndThoseAroundIt) {
  EXPECT_EQ(quota(), 64);
  put("proc/self/cgroup", "0::/jobs/one/task\n");
  put("sys/fs/cgroup/jobs/one/task/cpu.max", "max 100000\n");
  put("sys/fs/cgroup/jobs/other/cpu.max", "100000 100000\n");
  EXPECT_EQ(quota(), 64);
  put("sys/fs/cgroup/jobs/one/cpu.max", "800000 100000\n");
  EXPECT_EQ(quota(), 8);
  put("sys/fs/cgroup/jobs/cpu.max", "250000 100000\n");
  EXPECT_EQ(quota(), 3);
}

TEST_F(CpuQuota, IsFoundUnderVersion1WhereAContainerSeesOnlyItsOwnGroup) {
  put("proc/self/cgroup", "5:cpuset:/docker/1f\n4:cpu,cpuacct:/docker/1f\n0::/\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(quota(), 64);
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
  EXPECT_EQ(quota(), 4);
}

TEST(ParallelFor, CoversEachItemOnceOnSeveralThreads) {
  const ThreadsGuard threads(3);
  std::vector<std::atomic<int>> visits(1001);
  std::mutex mutex;
  std::set<std::thread::id> workers;
  parallel_for(1001, kWorkPerPiece, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) ++visits[i];
    // Every piece waits until a second thread has joined in.
    for (bool alone = true; alone; std::this_thread::yield()) {
      const std::lock_guard lock(mutex);
      workers.insert(std::this_thread::get_id());
      alone = workers.size() < 2;
    }
  });
  EXPECT_TRUE(std::all_of(visits.begin(), visits.end(), [](const auto& n) { return n == 1; }));
}

TEST(ParallelFor, OneThreadMeansTheCallerAlone) {
  const ThreadsGuard threads(1);
  int pieces = 0;
  parallel_for(1000, kWorkPerPiece, [&, caller = std::this_thread::get_id()](auto, auto) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    ++pieces;
  });
  EXPECT_EQ(pieces, 1);
}

TEST(ParallelFor, AWorkersErrorReachesTheCallerUnderItsName) {
  const ThreadsGuard threads(2);
  const detail::CallScope scope("caller");
  const auto refuse = [](std::int64_t begin, std::int64_t /*end*/) {
    if (begin > 0) detail::fail(ErrorCode::kIndex, "a late piece");
  };
  EXPECT_FAILS(parallel_for(100, kWorkPerPiece, refuse), kIndex, "caller", "a late piece");
}

TEST(Threads, SleepWhenThereIsNoWork) {
  const ThreadsGuard guard(4);
  EXPECT_TRUE(has_values(sum(ones({1 << 21}) * 2), {1 << 22}));
  // A thread may look for more work a little while.
  bool is_quiet = false;
  for (int attempt = 0; attempt < 50 && !is_quiet; ++attempt) {
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    is_quiet = std::clock() - before < CLOCKS_PER_SEC / 200;
  }
  EXPECT_TRUE(is_quiet);
}

}  // namespace
}  // namespace twingrad
