#include "tests/support/support.h"

namespace twingrad {
namespace {

std::vector<Tensor> large_computation() {
  manual_seed(3);
  const Tensor x = (1 + randn({601, 1003}) / 100).requires_grad_();
  const Tensor w = randn({37, 1003}).requires_grad_();
  std::vector<Tensor> results = {sin(x * 50) / x, sum(x),        sum(x, 0),
                                 mean(x, 1),      cumprod(x, 0), cumprod(x, 1),
                                 softmax(x, 1),   linear(x, w),  logsumexp(x, 0),
                                 prod(x, 0),      cumsum(x, 1),  clone(transpose(x, 0, 1))};
  Tensor total = zeros({});
  for (const Tensor& y : results) total = total + sum(y * randn(y.shape()));
  for (const Tensor& g : grad(total, {x, w})) results.push_back(g);
  return results;
}

TEST(DeterminismKernel, TheBitsDoNotDependOnTheNumberOfThreads) {
  const auto with_threads = [](int count) {
    const ThreadsGuard guard(count);
    return large_computation();
  };
  const std::vector<Tensor> alone = with_threads(1);
  for (const int count : {2, 5}) {
    const std::vector<Tensor> together = with_threads(count);
    for (std::size_t i = 0; i < alone.size(); ++i) {
      EXPECT_TRUE(all(together[i] == alone[i]).item<bool>()) << "result " << i << " on " << count;
    }
  }
}

}  // namespace
}  // namespace twingrad
