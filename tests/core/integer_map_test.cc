#include "twingrad/core/containers/integer_map.h"

#include <gtest/gtest.h>

namespace twingrad::detail {
namespace {

TEST(IntegerMap, KeepsEveryValueAsItGrowsAndNoneAfterAReset) {
  IntegerMap<std::int64_t> map;
  for (const std::int64_t stride : {std::int64_t{1}, std::int64_t{4096}, std::int64_t{1} << 52}) {
    for (std::int64_t i = 0; i < 1000; ++i) {
      EXPECT_EQ(map.find(i * stride), nullptr);
      map[i * stride] += i;
    }
    for (std::int64_t i = 0; i < 1000; ++i) {
      const auto [value, is_new] = map.emplace(i * stride);
      EXPECT_FALSE(is_new);
      EXPECT_EQ(value, i);
    }
    map.reset(3);
  }
}

}  // namespace
}  // namespace twingrad::detail
