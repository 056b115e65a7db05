#include "tests/verify/command.h"

#include "tests/support/support.h"

namespace twingrad {
namespace {

using testing::HasSubstr;

TEST(CompileCommand, EvalPrintsWhatItWouldEagerly) {
  std::vector<std::string> words{
      "eval", "y = scatter_sum(x * x, i); [y, 2 + 3, grad(sum(y * y), x), to_sparse_coo(i)]",
      "--in", "x=[1,2,3]",
      "--in", "i=int64:[1,0,1]"};
  const Outcome eager = command(words);
  words.emplace_back("--compile");
  const Outcome compiled = command(words);
  EXPECT_EQ(compiled.status, 0) << compiled.err;
  EXPECT_THAT(compiled.out, HasSubstr("[40, 32, 120]"));
  EXPECT_EQ(compiled.out, eager.out);
}

TEST(CompileCommand, ExplainShowsWhatNeededAValue) {
  EXPECT_THAT(
      command({"explain", "sum(x) * sum(nonzero(x * x))", "--in", "x=[1,0]", "--compile"}).out,
      HasSubstr("-- run early for nonzero"));
}

TEST(CompileCommand, ExplainShowsTheGroupsAndTheBytesMoved) {
  const Outcome outcome = command({"explain", "sum(exp(-x))", "--in", "x=[1,2,3]", "--compile"});
  EXPECT_THAT(outcome.out, HasSubstr("group over 3 rows: neg x2, exp, sum"));
  EXPECT_THAT(outcome.out, testing::ContainsRegex("as recorded: [0-9]+ steps move [0-9]{3} bytes"));
  EXPECT_THAT(outcome.out,
              HasSubstr("as compiled: 1 step moves 56 bytes"));  // x, its gradient and the sum.
  EXPECT_TRUE(is_refused({"explain", "x", "--in", "x=1", "--compile", "--dot"}, "--dot"));
}

TEST(CompileCommand, VerifyHasAColumnForIt) {
  EXPECT_THAT(command({"verify", "tanh"}).out, HasSubstr("compiled vs eager"));
  EXPECT_THAT(command({"verify", "tanh", "--json"}).out,
              testing::ContainsRegex("\"compiled_vs_eager\": ?[0-9]"));
  EXPECT_THAT(command({"verify", "nonzero", "--json"}).out,
              testing::ContainsRegex("\"compiled_vs_eager\": ?0"));
}

}  // namespace
}  // namespace twingrad
