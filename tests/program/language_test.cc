#include "tests/verify/command.h"

namespace twingrad {
namespace {

using Programs = InFolder;
using Cases = std::vector<std::pair<std::string, std::string>>;

std::string evaluated(const std::string& program) {
  const Outcome outcome = command({"eval", program, "--in", "x=[3,0,5,2]"});
  return outcome.out + outcome.err;
}

TEST_F(Programs, FollowPythonsSyntaxAndPrecedence) {
  for (const auto& [program, value] :
       Cases{{"1 + 1", "2"},
             {"-2 ** 2", "-4"},
             {"2 ** 3 ** 2", "512"},
             {"2 ** -1 - 1 - 1", "-1.5"},
             {"1 / 3", "0.3333333333333333"},
             {"9007199254740993 * 1", "9007199254740993"},
             {"1 + 2 * 3 >= 7", "True"},
             {"[-7 // 2, -7 % 2, 7 % -2, 7.5 // 2, 2 * 7 // 4 % 3]", "[-4, 1, -1, 3, 0]"},
             {"9007199254740993 // 1", "9007199254740993"},
             {"x // 2 + x % 2", "tensor([2, 0, 3, 1], float64)"},
             {"[size(x), size(x[None], -1) // 2 + 1, item(x[2])]", "[[4], 3, 5]"},
             {"[dtype(x), dtype(ones([1]), arange(2))]", "[\"float64\", \"float32\"]"},
             {"require(size(x, 0) == 4, 'a'); require(x >= 0, 'b')", "None"},
             {"-inf < 1_000.5e-3", "True"},
             {"a, b = 1, (2,); [a, b, 'c', None,]", "[1, [2], \"c\", None]"},
             {"(a, b) = split(x, 2) # halves\n\n sum(a *\n b, dim=1 - 2,)", "tensor(15, float64)"},
             {"var(input=slice(x, 0, None, None, 2), unbiased=False)", "tensor(1, float64)"},
             {"x @ x * 1j", "tensor(0+38j, complex128)"},
             {"tensor([1, 2.5])", "tensor([1, 2.5], float32)"},
             {"cast(ones([1], dtype=\"float64\"), 'int32')", "tensor([1], int32)"},
             {"grad(sum(cumprod(x, 0)), x)", "tensor([1, 48, 0, 0], float64)"},
             {"y = x * x; grad(y, x, [1, 1, 0, 0]) + jvp(y, x, x)",
              "tensor([24, 0, 50, 8], float64)"}}) {
    EXPECT_EQ(evaluated(program), value + "\n") << program;
  }
}

TEST_F(Programs, FollowPythonsSubscripts) {
  for (const auto& [program, value] :
       Cases{{"x[-1]", "2"},
             {"x[::-2]", "[2, 0]"},
             {"x[None, ..., 1:][0, :2]", "[0, 5]"},
             {"x[x > 2]", "[3, 5]"},
             {"x[[2, 2]]", "[5, 5]"},
             {"sort(x)[0][1:3]", "[2, 3]"},
             {"y = x; y[0] = 9; y[2:] = x[:2]; y - x", "[6, 0, -2, -2]"}}) {
    EXPECT_EQ(evaluated(program), "tensor(" + value + ", float64)\n") << program;
  }
}

TEST_F(Programs, MayHaveAByteOrderMarkAndAnyLineEnds) {
  for (const char* text :
       {"\xEF\xBB\xBF# é\r\ny = sum(x) \\\r\n + 1\r\ny\r\n", "y = 11\rsum(x) * 0 + y"}) {
    EXPECT_EQ(evaluated("@" + write("p.py", text)), "tensor(11, float64)\n");
  }
  EXPECT_TRUE(
      is_refused({"eval", "@" + write("p.py", "a = 1\r\nb = a +\r\n")}, "p.py, line 2, column 8"));
  EXPECT_EQ(command({"eval", "@" + write("p.py", "ones([1])\xC2\xA0+ 1")}).out,
            "tensor([2], float32)\n");
  EXPECT_TRUE(is_refused({"eval", "@" + write("p.py", "\xFF\xFEx")},
                         "twingrad: reading the program: " + path("p.py") + ": it is in UTF-16"));
  EXPECT_TRUE(is_refused({"eval", "@" + path("absent")}, "No such file"));
  EXPECT_TRUE(is_refused({"eval", "@" + path("")}, "cannot read"));
}

TEST_F(Programs, AnErrorGivesItsPositionAndCause) {
  for (const auto& [program, cause] : Cases{
           {"y = cumprd(x, 0)", "line 1, column 5: unknown function cumprd; did you mean cumprod?"},
           {"weight = 1\nweigth", "line 2, column 1: unknown name weigth"},
           {"x / ones([3])", "column 3: div: shapes [4] and [3]"},
           {"sum(x, dims=0)",
            "has no parameter dims; the signature is sum(x, dim=None, keepdim=False, dtype=None)"},
           {"cumprod(x)", "needs a value for dim"},
           {"cumprod(x, 0.5)", "dim must be an integer, got 0.5"},
           {"grad(sum(grad(sum(x * x), x)), x)", "create_graph"},
           {"a, b = x", "cannot unpack"},
           {"sum(x", "column 4: this ( is never closed"},
           {"x[4]", "column 2: index: index 4 is out of range"},
           {"x[0.5:]", "must be an integer"},
           {"x[0", "this [ is never closed"},
           {"sort(x)[2]", "a list of 2 values has no element [2]"},
           {"eig(x)", "unknown function eig; twingrad ops lists them all"},
           {"x.sum()", "no methods"},
           {"x ^ 2", "**"},
           {"0 < x < 1", "do not chain"},
           {"f = 'a", "closing quote"},
           {"1.2.3", "not a number"},
           {"sum(dim=0, x)", "positional"},
           {"# nothing", "no statement"}}) {
    EXPECT_TRUE(is_refused({"eval", program, "--in", "x=[3,0,5,2]"}, cause)) << program;
  }
}

TEST_F(Programs, SizeAndNestingAreBoundedButLengthNeedsNoStack) {
  const auto repeated = [](const std::string& part, int count) {
    std::string all;
    for (int i = 0; i < count; ++i) all += part;
    return all;
  };
  EXPECT_EQ(evaluated(repeated("(", 200) + "1" + repeated(")", 200)), "1\n");
  EXPECT_EQ(evaluated("0" + repeated("+1", 20'000)), "20000\n");
  for (const char* opening : {"(", "[", "sin(", "- ", "1**"}) {
    EXPECT_TRUE(is_refused({"eval", repeated(opening, 201) + "1"}, "deeper than 200")) << opening;
  }
  EXPECT_TRUE(is_refused({"eval", "a=1" + repeated(";a=[a]", 300)}, "deeper than 200"));
  EXPECT_TRUE(is_refused({"eval", "@" + write("p", repeated(" ", 1 << 20) + "1")}, "1 MiB"));
}

}  // namespace
}  // namespace twingrad
