#include "tests/support/support.h"

namespace twingrad::detail {
namespace {

using testing::ElementsAre;

TEST(SmallVector, KeepsItsElementsThroughGrowthCopiesAndMoves) {
  for (const int size : {1, 2, 3, 40}) {
    SmallVector<std::shared_ptr<int>, 2> original;
    const auto shared = std::make_shared<int>(5);
    for (int i = 0; i < size; ++i) original.push_back(shared);
    auto copy = original;
    EXPECT_EQ(shared.use_count(), 1 + 2 * size);
    copy = std::move(original);
    EXPECT_EQ(shared.use_count(), 1 + size);
    EXPECT_EQ(copy.back(), shared);
  }
}

TEST(SmallVector, InsertsAndErasesInTheMiddle) {
  SmallVector<int, 2> values{1, 3};
  values.insert(1, 2);
  EXPECT_THAT(values, ElementsAre(1, 2, 3));
  values.erase(0);
  values.resize(3);
  EXPECT_THAT(values, ElementsAre(2, 3, 0));
}

}  // namespace
}  // namespace twingrad::detail
