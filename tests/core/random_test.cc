#include <numeric>

#include "tests/support/support.h"
#include "twingrad/core/philox.h"

namespace twingrad {
namespace {

TEST(Random, PhiloxMatchesItsPublishedVectorForZeros) {
  EXPECT_EQ(detail::philox(0, 0).low, 0xe169c58d6627e8d5);
  EXPECT_EQ(detail::philox(0, 0).high, 0x9b00dbd8bc57ac4c);
}

TEST(Random, ASeedFixesTheStreamHoweverItIsCut) {
  manual_seed(7);
  const Tensor whole = rand({10});
  manual_seed(7);
  const Tensor first = rand({4});
  EXPECT_TRUE(is_close(cat({first, rand({6})}), whole));
  manual_seed(8);
  EXPECT_FALSE(is_close(rand({10}), whole));
}

TEST(Random, AStateResumesAndAGuardLeavesTheOuterStreamAlone) {
  const RandomState state = default_generator().state();
  const Tensor next = randn({5});
  default_generator().set_state(state);
  {
    const GeneratorGuard own(Generator(99));
    randn({100});
  }
  EXPECT_TRUE(is_close(randn({5}), next));
}

TEST(Random, DistributionsHaveTheirMomentsAndRanges) {
  const Shape many{200'000};
  EXPECT_TRUE(has_values(mean(rand(many)), {0.5}, 0.01));
  EXPECT_TRUE(has_values(var(rand(many)), {1.0 / 12}, 0.01));
  EXPECT_TRUE(has_values(mean(pow(randn(many), 4)), {3}, 0.04));
  EXPECT_TRUE(has_values(mean(square(abs(randn(many, {.dtype = kComplex64})))), {1}, 0.02));
  EXPECT_LT(amax(rand(many, {.dtype = kBFloat16})).item<double>(), 1);
  const Tensor dice = randint(-2, 4, many);
  EXPECT_TRUE(has_values(stack({amin(dice), amax(dice)}), {-2, 3}));
  EXPECT_FAILS(randint(3, 3, {1}), kInvalidArgument, "randint", "empty");
  EXPECT_FAILS(rand({1}, {.dtype = kInt32}), kDType, "rand");
}

TEST(Random, RandpermShufflesEveryNumberOnce) {
  std::vector<int> ordered(100);
  std::iota(ordered.begin(), ordered.end(), 0);
  const std::vector<int> shuffled = randperm(100).to_vector<int>();
  EXPECT_NE(shuffled, ordered);
  EXPECT_TRUE(std::is_permutation(shuffled.begin(), shuffled.end(), ordered.begin()));
}

}  // namespace
}  // namespace twingrad
