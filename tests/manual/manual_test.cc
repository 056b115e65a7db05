// Runs the C++ blocks of the manual, which blocks.cmake has copied out, and holds them to what
// their pages say. Each test first declares the names that its blocks take for granted.
#include <cmath>
#include <filesystem>
#include <iostream>
#include <sstream>

#include "tests/support/folder.h"
#include "tests/support/support.h"
#include "tests/verify/command.h"

namespace tg = twingrad;

namespace {

using testing::HasSubstr;
using tg::has_values;
using tg::is_close;

// The blocks write files where they stand, and print.
class Manual : public tg::InFolder {
 protected:
  void SetUp() override { std::filesystem::current_path(path(".")); }
  void TearDown() override {
    std::cout.rdbuf(console_);
    std::filesystem::current_path(home);
  }

  const std::filesystem::path home = std::filesystem::current_path();
  std::ostringstream printed;

 private:
  std::streambuf* const console_ = std::cout.rdbuf(printed.rdbuf());
};

TEST_F(Manual, ThePageOfOpsIsTheOpTable) {
  EXPECT_TRUE(read(home / "../docs/ops.md") == tg::command({"ops", "--markdown"}).out)
      << "Run: build/release/twingrad ops --markdown > docs/ops.md";
  EXPECT_TRUE(tg::is_refused({"ops", "--json", "--markdown"}, "not both"));
}

TEST_F(Manual, TheTutorialRecoversTheWell) {
#include "manual/tutorial_1.inc"
#include "manual/tutorial_2.inc"
#include "manual/tutorial_3.inc"
#include "manual/tutorial_4.inc"
#include "manual/tutorial_5.inc"
#include "manual/tutorial_6.inc"
#include "manual/tutorial_7.inc"
#include "manual/tutorial_8.inc"
  EXPECT_THAT(printed.str(), testing::StartsWith("tensor([-24, -1.5, 24], float64, requires_grad)\n"
                                                 "tensor([44, -1, 44], float64)\n"
                                                 "tensor([24, 24, 24], float64)\ngradcheck: pass"));
  EXPECT_NEAR(barrier, 1, 0.05);
  EXPECT_EQ(steps_done, 1000);
}

TEST_F(Manual, TheGuideMakesReadsAndWritesTensors) {
#include "manual/guide_1.inc"
  EXPECT_NEAR(value, all[0] + 2.0 * all[1] + 3.0 * all[2] + 4.0 * all[3] + 4, 1e-12);

  const tg::Tensor w = tg::variable({3});
  const tg::Tensor loss = tg::sum(w * w);
#include "manual/guide_2.inc"
  EXPECT_TRUE(has_values(w, {2.94}, 1e-15));
}

TEST_F(Manual, TheTrainingLoopLearnsAndSaves) {
  const bool resume = false;
  const std::string path = "run.safetensors";
  const auto batch_for = [](std::int64_t /*step*/) {
    return std::pair(tg::eye(2, 784), tg::tensor({3, 7}));
  };
#include "manual/training_1.inc"
  EXPECT_TRUE(has_values(tg::argmax(net(batch_for(0).first), 1), {3, 7}));
  EXPECT_EQ(tg::load_checkpoint(path, parts).step, 1000);
}

TEST_F(Manual, AModuleListsItsMembers) {
#include "manual/training_2.inc"
  EXPECT_EQ(Gated().named_parameters()[0].first, "inner.weight");
  EXPECT_TRUE(is_close(Gated()(tg::ones({16})), tg::ones({16})));
}

TEST_F(Manual, AStepIsRecordedOnce) {
  struct Batch {
    tg::Tensor x = tg::randn({5, 4});
    tg::Tensor labels = tg::randint(3, {5});
  };
  const std::vector<Batch> batches(3);
  const tg::Linear network(4, 3);
  tg::Adam adam(network.parameters());
  tg::LRSchedule schedule(adam, tg::cosine_lr(3));
  double total = 0;
#include "manual/compile_1.inc"
  EXPECT_GT(total, 0);
  EXPECT_EQ(step.stats().recordings, 1);
  EXPECT_EQ(schedule.steps(), 3);
}

tg::Tensor my_cube_kernel(const tg::Tensor& x) { return tg::pow(x, 3); }
tg::Tensor my_cube_backward(const tg::Tensor& g, const tg::Tensor& x) { return 3 * g * x * x; }

TEST_F(Manual, ACustomOpPassesItsCheck) {
  const tg::Tensor x = tg::tensor({2.0, -3.0});
#include "manual/custom-ops_1.inc"
  EXPECT_TRUE(has_values(y, {8, -27}));
  EXPECT_THAT(printed.str(), HasSubstr("gradcheck: pass"));
}

TEST_F(Manual, TheTransformsGiveWhatTheirPageSays) {
#include "manual/transforms_1.inc"
  EXPECT_TRUE(has_values(per_sample, {2, 0, 30, 10}));
#include "manual/transforms_2.inc"
  EXPECT_TRUE(has_values(tg::cat(d), {1, 1, 2, 6, 24}));
  EXPECT_TRUE(has_values(laplacians, {18, 6}));
#include "manual/transforms_3.inc"
  EXPECT_EQ(jac.colors(), 3);
  EXPECT_LT(tg::amax(tg::abs(residual(u))).item<double>(), 1e-13);
#include "manual/transforms_4.inc"
  EXPECT_THAT(printed.str(), HasSubstr("= sin(v0)"));
  EXPECT_TRUE(has_values(y, {0}));
}

TEST_F(Manual, ACustomOpServesTheTransforms) {
  const tg::Tensor x = tg::tensor({2.0, -3.0});
#include "manual/custom-ops_2.inc"
  EXPECT_THAT(printed.str(), HasSubstr("gradcheck: pass"));
  EXPECT_THAT(printed.str(), testing::ContainsRegex("forward vs reverse: [0-9]"));
}

TEST_F(Manual, TheVerifierTakesSeveralInputs) {
  const auto f = [](const tg::Tensor& a, const tg::Tensor& b) { return a / b; };
  const tg::Tensor x = tg::tensor({2.0, 0.0});
  const tg::Tensor y = tg::tensor({0.5, 3.0});
#include "manual/verifier_1.inc"
  EXPECT_TRUE(report.ok());
}

TEST_F(Manual, ASymmetricMatrixIsSavedAsItsLowerTriangle) {
  write("stiffness.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 2 5\n2 1 5\n");
#include "manual/files_1.inc"
  EXPECT_THAT(read("lower.mtx"), testing::EndsWith("2 2 1\n2 1 5\n"));
}

TEST_F(Manual, AProgramIsSavedAndGivesForces) {
#include "manual/programs_2.inc"
  std::filesystem::rename("springs.safetensors", "model.safetensors");
  const tg::Tensor positions = tg::tensor({{0.0, 0.0, 0.0}, {0.0, 3.0, 0.0}}).requires_grad_();
  const tg::Tensor edges = tg::tensor<std::int64_t>({{0}, {1}});
#include "manual/programs_1.inc"
  EXPECT_TRUE(has_values(forces, {0, 4, 0, 0, -4, 0}));
}

TEST_F(Manual, TheSolversGiveWhatTheirPageSays) {
#include "manual/solvers_1.inc"
  EXPECT_TRUE(has_values(tg::cat({tg::stack({last, slope}), squares}), {3, 6, 16, 16, 9}));
#include "manual/solvers_2.inc"
  EXPECT_TRUE(
      has_values(tg::cat({x, dx, tg::grad(tg::mean(u), a)}), {2, 1.0 / 12, -1.0 / 64}, 1e-14));
#include "manual/solvers_3.inc"
  EXPECT_TRUE(is_close(tg::select(path, 1, 0), tg::cos(times), 0, 1e-8));
}

TEST_F(Manual, ACurveIsFitted) {
  const tg::Tensor t = tg::linspace(0, 1, 5, {tg::kFloat64});
  const tg::Tensor measured = 3 * tg::exp(-2 * t);
#include "manual/training_3.inc"
  EXPECT_TRUE(result.converged);
  EXPECT_TRUE(has_values(p, {3, -2}, 1e-13));
}

TEST_F(Manual, MatricesGiveALikelihoodAndModes) {
  const tg::Tensor covariance = tg::tensor({{4.0, 2.0}, {2.0, 2.0}});
  const tg::Tensor y = tg::tensor({{2.0}, {4.0}});
  const tg::Tensor stiffness = tg::tensor({{2.0, -1.0}, {-1.0, 2.0}});
#include "manual/linalg_1.inc"
  EXPECT_TRUE(has_values(loss, {5 + std::log(2.0)}, 1e-15));
  EXPECT_TRUE(has_values(squared_frequencies, {1, 3}, 1e-15));
}

TEST_F(Manual, AFourierTransformDifferentiates) {
  const std::int64_t n = 33;
  const tg::Tensor x = tg::arange(n, {tg::kFloat64}) * (2 * std::acos(-1.0) / n);
  const tg::Tensor u = tg::exp(tg::sin(x));
#include "manual/grids_1.inc"
  EXPECT_TRUE(is_close(du, tg::cos(x) * u, 0, 1e-13));
}

TEST_F(Manual, MessagesMeetAtTheirTargets) {
  const std::int64_t n = 2;
  const tg::Tensor h = tg::tensor({{1.0}, {10.0}});
  const tg::Tensor filters = tg::tensor({{2.0}, {3.0}, {4.0}});
  const tg::Tensor sources = tg::tensor({0, 1, 0});
  const tg::Tensor targets = tg::tensor({1, 1, 0});
#include "manual/scatter_1.inc"
  EXPECT_TRUE(has_values(totals, {4, 32}));
  EXPECT_TRUE(has_values(largest, {4, 30}));
  EXPECT_TRUE(has_values(arg, {2, 1}));
}

TEST_F(Manual, ASparseGradientHasItsInputsPattern) {
  const std::int64_t n = 2;
  const tg::Tensor edges = tg::tensor({{0, 0, 1}, {0, 1, 1}});
  const tg::Tensor scores = tg::tensor({0.5, 0.5, 2.0});
  const tg::Tensor features = tg::tensor({{2.0}, {4.0}});
#include "manual/sparse_1.inc"
  EXPECT_TRUE(has_values(tg::to_dense(da), {-3, 3, 0, 0}, 1e-14, 1e-14));
  EXPECT_THAT(printed.str(), HasSubstr("gradcheck: pass"));
}

TEST_F(Manual, ElementTermsAreAssembledAndSolved) {
  const std::int64_t n = 2;
  const tg::Tensor indices = tg::tensor({{1, 0, 1}, {1, 0, 1}});
  const tg::Tensor element_terms = tg::tensor({1.0, 2.0, 3.0});
  const tg::Tensor loads = tg::tensor({6.0, 8.0});
#include "manual/sparse_2.inc"
  EXPECT_TRUE(has_values(u, {3, 2}, 1e-15));
}

}  // namespace
