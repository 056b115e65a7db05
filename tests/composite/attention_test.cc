#include <cmath>

#include "tests/support/support.h"

namespace twingrad {
namespace {

Tensor textbook_attention(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& mask) {
  return matmul(softmax(matmul(q, transpose(k, -1, -2)) / std::sqrt(q.size(-1)) + mask, -1), v);
}

TEST(AttentionKernel, IsTheTextbookFormulaOverSeveralBlocks) {
  const Tensor q = (3 * uniform({2, 211, 9})).requires_grad_();
  const Tensor k = uniform({2, 150, 9}).requires_grad_();
  const Tensor v = uniform({150, 5}).requires_grad_();
  const auto with_slopes = [&](const Tensor& y) {
    const std::vector<Tensor> slopes = grad(sum(sin(y)), {q, k, v});
    return cat({flatten(y), flatten(slopes[0]), flatten(slopes[1]), flatten(slopes[2])});
  };
  const Tensor bias = uniform({211, 150});
  const Tensor future = triu(full({211, 150}, -kInf, {kFloat64}), {1});
  const std::pair<AttentionOptions, Tensor> cases[] = {
      {{}, 0 * bias},
      {{.attn_mask = bias}, bias},
      {{.attn_mask = bias > 0}, where(bias > 0, 0 * bias, -kInf)},
      {{.is_causal = true}, future}};
  for (const auto& [options, mask] : cases) {
    EXPECT_TRUE(is_close(with_slopes(scaled_dot_product_attention(q, k, v, options)),
                         with_slopes(textbook_attention(q, k, v, mask)), 1e-12, 1e-13));
  }
}

TEST(Attention, AQueryThatSeesNoKeyGivesZeros) {
  const Tensor x = uniform({2, 3}).requires_grad_();
  const Tensor mask = tensor({{false, false}, {true, false}});
  for (const Backward path : kPaths) {
    const Tensor y = scaled_dot_product_attention(x, x, x, {.attn_mask = mask});
    EXPECT_TRUE(is_close(y, stack({0 * x[0], x[0]})));
    EXPECT_TRUE(has_values(grad(sum(y), x, {.backward = path}), {1, 1, 1, 0, 0, 0}, 0, 1e-15));
  }
}

TEST(Attention, NeedsFarLessMemoryThanItsScores) {
  const ThreadsGuard one_thread(1);
  const std::int64_t n = 2048;
  const Tensor x = uniform({n, 4}, kFloat32).requires_grad_();
  reset_peak_memory();
  const std::int64_t before = memory_stats().peak_bytes;
  grad(sum(scaled_dot_product_attention(x, x, x, {.is_causal = true})), x);
  EXPECT_LT(memory_stats().peak_bytes - before, n * n * 4 / 5);
}

TEST(Attention, OnAPatternIsDenseAttentionWithThatMask) {
  const Tensor q = uniform({2, 6, 3});
  const Tensor k = uniform({2, 6, 3});
  const Tensor bias = tril(uniform({6, 6}));
  EXPECT_TRUE(is_close(scaled_dot_product_attention(q, k, q, to_sparse_csr(bias)),
                       textbook_attention(q, k, q, where(bias != 0, bias, -kInf)), 0, 1e-14));
}

}  // namespace
}  // namespace twingrad
