#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "absl/base/config.h"
#include "tests/support/support.h"

namespace twingrad {
namespace {

class Fork : public testing::Test {
  void SetUp() override {
    if (!default_device().is_cpu()) GTEST_SKIP() << "a GPU cannot be used after a fork";
#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
    GTEST_SKIP() << "a fork can leave the sanitizer's own locks held";
#endif
  }
};

// Whether a forked child gets true from `body`, and does not hang.
bool holds_in_a_child(const std::function<bool()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(body() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

bool adds_up_on(int threads) {
  const ThreadsGuard guard(threads);
  return sum(ones({1 << 21}) * 2).item<double>() == 1 << 22;
}

TEST_F(Fork, AChildMayUseMoreHelpersThanItsParent) {
  ASSERT_TRUE(adds_up_on(2));
  EXPECT_TRUE(holds_in_a_child([] { return adds_up_on(2) && adds_up_on(40); }));
}

// The other thread starts on the library's first use, and then allocates and draws.
TEST_F(Fork, AChildFindsNoLockHeldByItsParentsOtherWork) {
  const auto work = [] { return (rand({1}) + zeros({20'000})).numel() == 20'000; };
  std::atomic<bool> done = false;
  std::thread other([&] {
    while (!done) work();
  });
  const auto on_a_new_thread = [&] {
    std::thread(work).join();
    return work() && memory_stats().allocated_bytes >= 0;
  };
  int children = 0;
  while (children < 200 && holds_in_a_child(on_a_new_thread)) ++children;
  done = true;
  other.join();
  EXPECT_EQ(children, 200);
}

}  // namespace
}  // namespace twingrad
