#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <map>

#include "twingrad/autograd/observe/observer.h"
#include "twingrad/verify/check_op.h"
#include "twingrad/verify/samples/sample.h"

namespace twingrad::detail {
namespace {

class OpSweep : public testing::TestWithParam<DType> {};

TEST_P(OpSweep, EveryOpPassesToThirdOrder) {
  // TWINGRAD_TEST_SEED draws other samples, cotangents and steps.
  const char* const seed = std::getenv("TWINGRAD_TEST_SEED");
  const CheckOptions options{.order = 3, .seed = seed != nullptr ? std::stoull(seed) : 0};
  int checked = 0;
  std::map<std::string, int> compared;
  for (const Op& op : op_table()) {
    if (!has_samples_in(op, GetParam())) continue;
    for (const auto& [call, report, others] : check_op(op, GetParam(), options)) {
      EXPECT_TRUE(report.ok()) << call << "\n" << report;
      for (const CrossCheck& check : others) {
        EXPECT_EQ(check.fault, "") << call << ": " << check.name;
        compared[check.name] += check.error ? 1 : 0;
      }
      ++checked;
    }
  }
  EXPECT_GT(checked, 100);
  EXPECT_EQ(compared.size(), default_device().is_cpu() ? 5 : 6);
  for (const auto& [name, count] : compared) EXPECT_GT(count, checked * 3 / 4) << name;
}

INSTANTIATE_TEST_SUITE_P(AllDTypes, OpSweep,
                         testing::Values(kFloat64, kFloat32, kFloat16, kBFloat16, kComplex128,
                                         kComplex64),
                         testing::PrintToStringParamName());

TEST(OpTable, EveryOpHasSamplesAndEverySampleAnOp) {
  for (const Op& op : op_table()) {
    EXPECT_TRUE(sample_table().contains(op.name) || op.primitive.domain) << op.name;
    EXPECT_TRUE(has_samples_in(op, kFloat64) || has_samples_in(op, kComplex128)) << op.name;
  }
  for (const auto& [name, samples] : sample_table()) EXPECT_NE(find_op(name), nullptr) << name;
}

TEST(OpTable, EveryOpThatTakesSparseTensorsHasASampleWithOne) {
  for (const Op& op : op_table()) {
    if (op.function.invoke_sparse.call == nullptr) continue;
    const std::vector<Value> inputs = [&] {
      const Samples samples = samples_for(op, kFloat64, 0);
      return Argument(List(samples.begin(), samples.end())).tensors();
    }();
    EXPECT_TRUE(std::any_of(inputs.begin(), inputs.end(), std::mem_fn(&Value::is_sparse)))
        << op.name;
  }
}

TEST(OpTable, EveryOpWhoseValueGoesThroughTheHostSaysSo) {
  struct HostWatch : Observer {
    void observe(const Call& call) override { seen = seen || call.op.has(kOnHost); }
    bool seen = false;
  };
  for (const Op& op : op_table()) {
    if (op.has(kOnHost) || !has_samples_in(op, kFloat64)) continue;
    for (const List& sample : samples_for(op, kFloat64, 0)) {
      HostWatch watch;
      invoke(op, sample);
      EXPECT_FALSE(watch.seen) << op.name;
    }
  }
}

TEST(OpTable, NamesAreUnique) {
  for (const Op& op : op_table()) EXPECT_EQ(find_op(op.name), &op) << op.name;
}

TEST(OpTable, EveryBackwardOpHasBothTwins) {
  for (const Op& op : op_table()) {
    if (!op.has(kBackward)) continue;
    EXPECT_NE(op.primitive.kernel, nullptr) << op.name;
    EXPECT_NE(op.primitive.composite, nullptr) << op.name;
  }
}

TEST(OpTable, EveryKernelHasACheckAndEveryCheckAWayToRun) {
  for (const Op& op : op_table()) {
    EXPECT_EQ(op.primitive.kernel != nullptr || op.primitive.composite != nullptr,
              op.primitive.check != nullptr)
        << op.name;
  }
}

}  // namespace
}  // namespace twingrad::detail
