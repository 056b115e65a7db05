#include <iomanip>
#include <sstream>

#include "tests/support/support.h"

namespace twingrad {
namespace {

TEST(Print, ShowsValuesDTypeAndTape) {
  EXPECT_EQ(to_string(variable({1, 0.5, kNan, -kInf})),
            "tensor([1, 0.5, nan, -inf], float64, requires_grad)");
  EXPECT_EQ(to_string(tensor(Complex(1, -2))), "tensor(1-2j, complex128)");
  EXPECT_EQ(to_string(tensor({true, false})), "tensor([true, false], bool)");
  EXPECT_EQ(to_string(full({1}, 0.1, {.dtype = kFloat16})), "tensor([0.09998], float16)");
  EXPECT_EQ(to_string(zeros({2, 0})), "tensor([], shape [2, 0], float32)");
  EXPECT_EQ(to_string(Tensor()), "tensor(undefined)");
}

TEST(Print, AlignsColumnsAndFollowsStrides) {
  EXPECT_EQ(to_string(transpose(tensor({{1, 20}, {-300, 4}}), 0, 1)),
            "tensor([[   1, -300],\n"
            "        [  20,    4]], int32)");
}

TEST(Print, ShortensLargeTensors) {
  EXPECT_EQ(to_string(arange(2000)),
            "tensor([0, 1, 2, ..., 1997, 1998, 1999], shape [2000], int64)");
}

TEST(Print, UsesTheStreamsPrecision) {
  std::ostringstream out;
  out << std::setprecision(3) << tensor(3.14159);
  EXPECT_EQ(out.str(), "tensor(3.14, float64)");
}

}  // namespace
}  // namespace twingrad
