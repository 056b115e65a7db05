// The tape's resources: stack, memory, threads, and what a failure leaves behind.
#include <pthread.h>

#include <cmath>
#include <thread>

#include "tests/support/support.h"

namespace twingrad {
namespace {

void run_on_stack_of(std::size_t bytes, std::function<void()> body) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, bytes), 0);
  const auto start = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, start, &body), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST(Tape, AMillionOpsRunBackwardAndAreDestroyedOnA256KiBStack) {
  const std::int64_t before = memory_stats().allocated_bytes;
  run_on_stack_of(256 << 10, [] {
    const Tensor x = variable({1});
    const Tensor minus_one = tensor({-1.0});
    const auto chain = [&] {
      Tensor y = x;
      for (int i = 0; i < 500'000; ++i) y = y * minus_one + x * (i % 2);
      return y;
    };
    chain().backward();
    EXPECT_TRUE(has_values(x.grad(), {250'001}));
    chain();  // Destroyed with its saved values still in place.
  });
  EXPECT_EQ(memory_stats().allocated_bytes, before);
}

TEST(Tape, SavesOnlyWhatARuleNeedsAndFreesItOnTheWay) {
  constexpr std::int64_t kBytes = 1 << 20;
  const Tensor x = ones({kBytes / 4}).requires_grad_();
  const std::int64_t before = memory_stats().allocated_bytes;
  const auto arrays_held = [&] { return (memory_stats().allocated_bytes - before) / kBytes; };
  const Tensor y = sum(exp(tanh(sqrt(relu(x * 2 + 1) - 1) / 3) * 2));
  EXPECT_EQ(arrays_held(), 4);
  const Tensor g = grad(y, x);
  EXPECT_EQ(arrays_held(), 1);
}

TEST(Tape, ElementwiseRulesWorkInOneCotangent) {
  const Tensor x = full({1 << 16}, 0.5).requires_grad_();
  const Tensor y = tanh(sin(x * x.detach()));
  const Tensor seed = ones_like(y);
  const std::int64_t before = memory_stats().allocated_bytes;
  reset_peak_memory();
  const Tensor g = grad(y, x, {.grad_outputs = seed, .retain_graph = true});
  EXPECT_LT(memory_stats().peak_bytes - before, x.numel() * 4 * 3 / 2);
  EXPECT_TRUE(has_values(select(g, 0, 9),
                         {0.5 * std::cos(0.25) / std::pow(std::cosh(std::sin(0.25)), 2)}, 1e-6));
}

TEST(Tape, NoRuleOverwritesACotangentThatSomeoneHolds) {
  const Tensor x = variable({1, 2});
  const Tensor tripled = x * tensor({3.0, 3.0});
  const Tensor hooked = square(tripled);
  Tensor seen;
  const HookHandle hook = hooked.register_hook([&](const Tensor& g) { seen = g.detach(); });
  const Tensor seed = tensor({1.0, 1.0});
  const std::vector<Tensor> g =
      grad(hooked * tensor({5.0, 7.0}), {x, tripled}, {.grad_outputs = seed});
  EXPECT_TRUE(has_values(seed, {1, 1}));
  EXPECT_TRUE(has_values(seen, {5, 7}));
  EXPECT_TRUE(has_values(g[1], {30, 84}));
  EXPECT_TRUE(has_values(g[0], {90, 252}));
}

TEST(Tape, HigherOrderGraphsLeaveNoCycles) {
  const std::int64_t before = memory_stats().allocated_bytes;
  {
    const Tensor x = variable({0.5, 2});
    sum(grad(sum(exp(tanh(x)) / x), x, {.create_graph = true})).backward({.retain_graph = true});
  }
  EXPECT_EQ(memory_stats().allocated_bytes, before);
}

TEST(Tape, BackwardThroughManySlicesNeedsOneArray) {
  constexpr std::int64_t kRows = 300;
  const Tensor x = ones({kRows, 2000}).requires_grad_();
  Tensor total = zeros({});
  for (std::int64_t i = 0; i < kRows; ++i) total = total + sum(select(x, 0, i)) * i;
  const std::int64_t before = memory_stats().allocated_bytes;
  reset_peak_memory();
  const Tensor g = grad(total, x);
  EXPECT_LT(memory_stats().peak_bytes - before, x.numel() * 4 * 3 / 2);
  EXPECT_TRUE(is_close(select(g, 1, 7), arange(kRows)));
}

TEST(Tape, OverlappingSlicesAddUp) {
  const Tensor x = variable({1, 1, 1, 1});
  Tensor total = sum(x);
  for (std::int64_t i = 0; i < 12; ++i) total = total + sum(slice(x, 0, i % 4, 4));
  EXPECT_TRUE(has_values(grad(total, x), {4, 7, 10, 13}));
}

TEST(Tape, OrdersNodesThatDifferentThreadsMade) {
  const Tensor x = variable({2});
  Tensor y = x;
  for (int i = 0; i < 10; ++i) y = y + x;
  const Tensor early = y;
  for (int i = 0; i < 3; ++i) std::thread([&] { y = y * 2 + early; }).join();
  EXPECT_TRUE(has_values(grad(y, x), {15 * 11}));
}

TEST(Tape, ConcurrentBackwardCallsAccumulateInSharedLeaves) {
  const Tensor w = variable(Values(100, 1));
  const Tensor shared = square(w);
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < 200; ++i) sum(shared + w).backward({.retain_graph = true});
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_TRUE(has_values(w.grad(), Values(100, 4 * 200 * 3)));
}

// The limit rises block by block, so that the allocation fails at each point of the pass in turn.
TEST(Tape, RunningOutOfMemoryAnywhereInBackwardChangesNoGradientAndLeaksNothing) {
  const ThreadsGuard one_thread(1);
  const Tensor a = uniform({20, 20}).requires_grad_();
  const Tensor b = uniform({20}).requires_grad_();
  const Tensor loss = sum(softmax(linear(a, a, b), 1) / (2 + select(a, 0, 0)));
  loss.backward({.retain_graph = true});
  const Tensor once = cat({flatten(a.grad()), b.grad()});

  int failures = 0;
  for (std::int64_t room = 0;; room += 64) {
    empty_cache();
    const MemoryStats before = memory_stats();
    const std::int64_t unlimited =
        set_memory_limit(before.allocated_bytes + before.cached_bytes + room);
    const bool failed =
        fails([&] { loss.backward({.retain_graph = true}); }, ErrorCode::kOutOfMemory, "backward");
    set_memory_limit(unlimited);
    if (!failed) break;
    ++failures;
    ASSERT_EQ(memory_stats().allocated_bytes, before.allocated_bytes);
    ASSERT_TRUE(is_close(cat({flatten(a.grad()), b.grad()}), once));
  }
  EXPECT_GT(failures, 100);
  EXPECT_TRUE(is_close(cat({flatten(a.grad()), b.grad()}), 2 * once));
}

}  // namespace
}  // namespace twingrad
