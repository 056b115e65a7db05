// The library inside a program that has threads and settings of its own.
#include <cfenv>
#include <clocale>
#include <csignal>
#include <future>
#include <locale>
#include <thread>

#include "tests/support/folder.h"
#include "tests/support/support.h"

namespace twingrad {
namespace {

// Takes dense, scatter and sparse kernels through two backward passes.
Tensor curvature(const Tensor& weight, const SparseTensor& graph, const Tensor& x) {
  const Tensor h = matmul(softmax(graph, 0), tanh(matmul(x, weight)));
  const Tensor pooled = scatter_softmax(h, arange(h.size(0)) % 7, {.dim = 0, .dim_size = 7});
  const Tensor slope = grad(sum(square(pooled)), weight, {.create_graph = true});
  return grad(sum(square(slope)), weight);
}

class Host : public InFolder {
 protected:
  static constexpr std::int64_t kNodes = 3000;

  SparseTensor new_graph() const { return sparse_coo(edges, scores, {kNodes, kNodes}); }

  const Tensor weight = uniform({24, 24}).requires_grad_();
  const Tensor x = uniform({kNodes, 24});
  const Tensor edges = randint(kNodes, {2, 4 * kNodes});
  const Tensor scores = uniform({4 * kNodes});
};

TEST_F(Host, ThreadsShareParametersPatternsAndRecordingsFromTheirFirstUse) {
  const SparseTensor graph = new_graph();
  const auto compiled = compile([&](const Tensor& rows) { return curvature(weight, graph, rows); });
  std::vector<std::future<std::pair<Tensor, Tensor>>> results;
  for (int i = 0; i < 4; ++i) {
    results.push_back(std::async(std::launch::async, [&, i] {
      const ThreadsGuard threads(1 + i);
      return std::pair(curvature(weight, graph, x), compiled(x));
    }));
  }
  const Tensor expected = curvature(weight, new_graph(), x);
  for (auto& result : results) {
    const auto [eager, replayed] = result.get();
    EXPECT_TRUE(is_close(eager, expected));
    EXPECT_TRUE(is_close(replayed, expected, 1e-9, 1e-12));
  }
}

TEST_F(Host, ATapeIsFreedByWhicheverThreadLetsGoLast) {
  const std::int64_t before = memory_stats().allocated_bytes;
  for (int round = 0; round < 20; ++round) {
    std::vector<std::thread> holders;
    Tensor y = weight;
    for (int i = 0; i < 4; ++i) {
      y = tanh(y);
      holders.emplace_back([y]() mutable { y = y * 2; });
    }
    y = Tensor();
    for (std::thread& holder : holders) holder.join();
  }
  EXPECT_EQ(memory_stats().allocated_bytes, before);
}

std::vector<void (*)(int)> signal_handlers() {
  std::vector<void (*)(int)> handlers;
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

TEST_F(Host, KeepsItsRoundingSubnormalsLocaleAndSignalHandlers) {
  std::thread([] {}).join();  // The C library takes two signals for itself at the first thread.
  const auto handlers = signal_handlers();
  const std::string locale = std::setlocale(LC_ALL, nullptr);
  std::fesetround(FE_UPWARD);
  {
    const ThreadsGuard threads(2);
    const SparseTensor graph = new_graph();
    save_npy(path("h.npy"), compile([&] { return curvature(weight, graph, x); })());
    matmul(ones({400, 400}), ones({400, 400}));
  }
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  const volatile float smallest_normal = std::numeric_limits<float>::min();
  EXPECT_GT(smallest_normal / 4, 0);
  EXPECT_EQ(std::setlocale(LC_ALL, nullptr), locale);
  EXPECT_EQ(signal_handlers(), handlers);
}

TEST_F(Host, ItsDecimalCommaReachesNoFileOrMessage) {
  struct Comma : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
  };
  const std::locale before = std::locale::global(std::locale(std::locale(), new Comma));
  save_mtx(path("a.mtx"), tensor({1.5}));
  EXPECT_THAT(read(path("a.mtx")), testing::EndsWith("\n1.5\n"));
  EXPECT_TRUE(has_values(load_mtx(path("a.mtx")), {1.5}));
  EXPECT_EQ(to_string(tensor({1.5})), "tensor([1.5], float64)");
  EXPECT_FAILS(dropout(x, {.p = 1.5}), kInvalidArgument, "dropout", "1.5");
  std::locale::global(before);
}

}  // namespace
}  // namespace twingrad
