#include "tests/verify/command.h"

namespace twingrad {
namespace {

using testing::HasSubstr;

class SparseCommand : public InFolder {
 protected:
  std::string matrix(const std::string& name, const std::string& body) const {
    return write(name, "%%MatrixMarket matrix coordinate real general\n" + body);
  }

  // [[1, 0, 2], [0, 0, 3]]
  const std::string input_ = "a=" + matrix("a.mtx", "2 3 3\n1 1 1\n1 3 2\n2 3 3\n");
};

TEST_F(SparseCommand, EvalReadsAndWritesMatrixMarket) {
  const Outcome outcome =
      command({"eval", "g = grad(sum(a @ x), a); t = jvp(a ** 2, a, 2 * g)", "--in", input_, "--in",
               "x=[4,5,6]", "--out", "g=" + path("g.mtx"), "--out", "t=" + path("t.mtx")});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_TRUE(has_values(to_dense(load_mtx(path("g.mtx")).sparse()), {4, 0, 6, 0, 0, 6}));
  EXPECT_TRUE(has_values(values(load_mtx(path("t.mtx"))), {16, 48, 72}));
  EXPECT_THAT(command({"eval", "detach(-a / 2)", "--in", input_}).out,
              HasSubstr("[-0.5, -1, -1.5]"));
}

TEST_F(SparseCommand, WhatCannotTakeASparseTensorPointsToTheWayOut) {
  for (const char* program :
       {"exp(a)", "cat([a, a])", "a + 1", "1 / a", "a ** -1", "2 ** a", "solve(eye(2), a)"}) {
    EXPECT_TRUE(is_refused({"eval", program, "--in", input_}, "to_dense")) << program;
    EXPECT_TRUE(is_refused({"eval", program, "--in", input_}, "with_values")) << program;
  }
  EXPECT_TRUE(is_refused({"eval", "y = a", "--in", input_, "--out", "y=" + path("y.npy")}, ".mtx"));
  EXPECT_TRUE(is_refused({"eval", "put_rows(x, i, 3)", "--in", "x=[1,2]", "--in", "i=int64:[1,1]"},
                         "repeats"));
}

TEST_F(SparseCommand, CheckAndExplainTakeSparseInputs) {
  EXPECT_EQ(command({"check", "softmax(a, 0)", "--in", input_, "--order", "3"}).status, 0);
  EXPECT_THAT(command({"explain", "tanh(a)", "--in", input_}).out, HasSubstr("tanh(a)"));
}

TEST_F(SparseCommand, AClaimIsJudgedOnThePattern) {
  const std::string cotangent = matrix("g.mtx", "2 3 2\n1 2 9\n2 3 10\n");
  const auto judged = [&](const std::string& claim) {
    return command({"check", "square(a)", "--in", input_, "--grad-output", cotangent, "--claim",
                    "a=" + claim});
  };
  EXPECT_EQ(judged(matrix("right.mtx", "2 3 1\n2 3 60\n")).status, 0);
  EXPECT_EQ(judged("[[0,0,0],[0,0,60]]").status, 0);
  const Outcome wrong = judged(matrix("wrong.mtx", "2 3 2\n1 3 36\n2 3 60\n"));
  EXPECT_EQ(wrong.status, 1);
  EXPECT_THAT(wrong.out, HasSubstr("[0, 2]"));
}

}  // namespace
}  // namespace twingrad
