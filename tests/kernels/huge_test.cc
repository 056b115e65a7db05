// Tensors of more than 2³¹ elements. These need 18 GB, and so only `.ci/slow huge` runs them.
#include "tests/support/support.h"
#include "tests/support/temporary_folder.h"

namespace twingrad {
namespace {

constexpr std::int64_t kRows = (std::int64_t{1} << 26) + 1;
constexpr std::int64_t kCount = kRows * 32;

Tensor last(const Tensor& x) { return slice(flatten(x), 0, -2, kCount); }

TEST(DISABLED_Huge, TheLastElementsTakePartInValuesAndGradients) {
  set_cache_limit(0);
  const Tensor x = zeros({kCount}, {kBFloat16});
  last(x).copy_(tensor({-2.0, 3.0}));
  EXPECT_TRUE(has_values(sum(x), {1}));
  EXPECT_EQ(argmax(x).item<std::int64_t>(), kCount - 1);
  EXPECT_TRUE(has_values(index_select(x, 0, tensor({kCount - 1})), {3}));
  EXPECT_TRUE(has_values(last(sum(reshape(x, {kRows, 32}), 0)), {-2, 3}));

  x.requires_grad_();
  EXPECT_TRUE(has_values(last(grad(sum(square(x)), x)), {-4, 6}));
}

TEST(DISABLED_Huge, RowsBeyondThatManyElementsAreScatteredAndMultiplied) {
  set_cache_limit(0);
  const Tensor x = zeros({kRows, 32});
  last(x).copy_(tensor({-2.0, 3.0}));
  EXPECT_TRUE(has_values(last(scatter_sum(x, 1 - arange(kRows) % 2, {.dim = 0})), {-2, 3}));
  EXPECT_TRUE(has_values(last(matmul(x, ones({32, 1}))), {0, 1}));
  const SparseTensor picks =
      sparse_coo(tensor({{std::int64_t{0}}, {kRows - 1}}), tensor({2.0F}), {1, kRows});
  EXPECT_TRUE(has_values(last(matmul(picks, x)), {-4, 6}));
  EXPECT_TRUE(has_values(last(cumsum(x, 1)), {-2, 1}));
}

TEST(DISABLED_Huge, AFileOfOver4GiBIsWrittenAndReadWhole) {
  set_cache_limit(0);
  const TemporaryFolder folder;
  const Tensor x = zeros({kCount}, {kFloat16});
  last(x).copy_(tensor({-2.0, 3.0}));
  save_npy(folder.path() / "x.npy", x);
  EXPECT_TRUE(has_values(last(load_npy(folder.path() / "x.npy")), {-2, 3}));
}

}  // namespace
}  // namespace twingrad
