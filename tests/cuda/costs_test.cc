// How many launches, waits and allocations work takes, and that what is kept to save them is never
// stale.
#include "tests/cuda/gpu.h"

namespace twingrad {
namespace {

using std::int64_t;
using In = const Tensor&;
using GpuCosts = Gpu;

TEST_F(GpuCosts, SoftmaxAndNormsTakeOneLaunchForwardAndAtMostTwoBackward) {
  using Layer = Tensor (*)(In x, In weight, In bias);
  // With how many of the inputs it uses.
  const std::map<std::string, std::pair<Layer, int64_t>> layers = {
      {"softmax", {[](In x, In, In) { return softmax(x, -1); }, 1}},
      {"log_softmax", {[](In x, In, In) { return log_softmax(x, -1); }, 1}},
      {"logsumexp", {[](In x, In, In) { return logsumexp(x, -1); }, 1}},
      {"plain layer_norm", {[](In x, In, In) { return layer_norm(x, {x.size(-1)}); }, 1}},
      {"layer_norm", {[](In x, In w, In b) { return layer_norm(x, {x.size(-1)}, w, b); }, 3}},
      {"rms_norm", {[](In x, In w, In) { return rms_norm(x, {x.size(-1)}, w); }, 2}},
  };
  for (const DType dtype : {kFloat32, kBFloat16}) {
    for (const Shape& shape : {Shape{7, 3}, {2, 5, 1024}, {16384}, {3, 50'000}, {9000, 10}}) {
      const std::vector<Tensor> inputs = {randn(shape, {dtype}).requires_grad_(),
                                          randn({shape.back()}, {dtype}).requires_grad_(),
                                          randn({shape.back()}, {dtype}).requires_grad_()};
      for (const auto& [name, layer] : layers) {
        Tensor y;
        const Layer f = layer.first;
        EXPECT_EQ(cost_of([&] { y = f(inputs[0], inputs[1], inputs[2]); }).launches, 1)
            << name << shape;
        const Tensor g = rand(y.shape(), {dtype});
        const std::vector<Tensor> used(inputs.begin(), inputs.begin() + layer.second);
        EXPECT_EQ(cost_of([&] { grad(y, used, {.grad_outputs = {g}}); }).launches,
                  used.size() > 1 ? 2 : 1)
            << name << shape;
      }
    }
  }
}

TEST_F(GpuCosts, ScansAndSumsTakeOneLaunchHoweverLongTheirLines) {
  for (const Shape& shape : {Shape{9, 1000}, {100'000}}) {
    const Tensor x = rand(shape);
    EXPECT_EQ(cost_of([&] { sum(x, -1); }).launches, 1);
    EXPECT_EQ(cost_of([&] { amax(x, -1); }).launches, 1);
    EXPECT_EQ(cost_of([&] { cumsum(x, -1); }).launches, 1);
    EXPECT_EQ(cost_of([&] { linear_scan(x, x, -1); }).launches, 1);
  }
}

TEST_F(GpuCosts, AnIndexIsCheckedAndSortedOnce) {
  const Tensor x = randn({6000, 4}).requires_grad_();
  const Tensor index = minimum(randint(99, {6000}), 59);  // The last group is cut.
  const Tensor pointers = arange(61) * 100;
  const Tensor g = randn({6000, 4});
  const SparseTensor s = sparse_coo(stack({index, arange(6000)}), randn({6000}), {60, 6000});
  const std::map<std::string, std::pair<std::function<Tensor()>, int64_t>> steps = {
      {"scatter_sum", {[&] { return scatter_sum(x, index, {.dim = 0, .dim_size = 60}); }, 1}},
      {"scatter_softmax",
       {[&] {
          return scatter_softmax(x, index, {0, 60});
        },
        1}},
      {"segment_mean_csr", {[&] { return segment_mean_csr(x, pointers); }, 1}},
      {"sparse softmax", {[&] { return softmax(s, 1).values(); }, 1}},
      {"sparse product", {[&] { return matmul(s, x); }, 1}},
      {"index_select",
       {[&] { return grad(index_select(x, 0, index), x, {.grad_outputs = {g}}); }, 3}},
  };
  for (const auto& [name, step] : steps) {
    const std::function<Tensor()> compiled = compile(step.first);
    step.first();
    for (const auto* f : {&step.first, &compiled}) {
      const detail::DeviceCounts cost = cost_of(*f);
      EXPECT_EQ(cost.waits, 0) << name;
      EXPECT_LE(cost.launches, step.second) << name;
    }
  }
  EXPECT_EQ(cost_of([&] { remainder(index, 7); }).waits, 0);
}

TEST_F(GpuCosts, AnIndexThatHasChangedIsCheckedAndSortedAgain) {
  const Tensor x = variable({1, 10, 100});
  const Tensor ones_at = tensor<int64_t>({1, 1, 1});
  const std::map<std::string, std::function<void(Tensor&)>> writes = {
      {"add_", [](Tensor& index) { index.add_(1); }},
      {"a view", [](Tensor& index) { unsqueeze(index, 0).add_(1); }},
      {"copy_ from the host", [&](Tensor& index) { index.copy_((index + 1).to(cpu)); }},
      {"a temporary", [&](Tensor& index) { index = std::move(index) + ones_at; }},
      {"a pointer",
       [&](Tensor& index) { from_blob(index.data<int64_t>(), {3}, {.device = gpu}).add_(1); }},
      {"compile", [](Tensor& index) { compile([&] { index.add_(1); })(); }},
  };
  for (const auto& [name, write] : writes) {
    Tensor index = tensor<int64_t>({0, 1, 1});
    const auto sums = [&] { return detach(scatter_sum(x, index, {.dim_size = 3})); };
    const auto counts = [&] { return grad(sum(index_select(x, 0, index)), x); };
    EXPECT_TRUE(has_values(cat({sums(), counts()}), {1, 110, 0, 1, 2, 0})) << name;
    write(index);
    EXPECT_TRUE(has_values(cat({sums(), counts()}), {0, 1, 110, 0, 1, 2})) << name;
    write(index);
    EXPECT_FAILS(sums(), kIndex, "scatter_sum", "index[1] is 3");
    EXPECT_FAILS(counts(), kIndex, "index_select", "index[1] is 3");
  }
}

TEST_F(GpuCosts, EachViewOfAnIndexAndEachSizeHasItsOwnCheck) {
  const Tensor x = tensor({1.0, 10.0});
  const Tensor all = arange(30);
  for (int round = 0; round < 2; ++round) {
    for (int64_t k = 0; k < 12; ++k) {
      const Tensor sums = scatter_sum(x, slice(all, 0, k, k + 2), {.dim_size = 13});
      EXPECT_EQ(argmax(sums, 0).item<int64_t>(), k + 1);
    }
  }
  EXPECT_FAILS(scatter_sum(x, slice(all, 0, 11, 13), {.dim_size = 12}), kIndex, "scatter_sum",
               "is 12");
  EXPECT_FAILS(scatter_sum(x, slice(all, 0, 11, 15, {2}), {.dim_size = 13}), kIndex, "scatter_sum",
               "is 13");
}

TEST_F(GpuCosts, AnOptimizersStepIsOneLaunch) {
  const auto trained = [&](Device device, int64_t launches) {
    const DeviceGuard there(device);
    manual_seed(2);
    std::vector<Tensor> parameters;
    for (int64_t k = 0; k < 300; ++k)
      parameters.push_back(randn({k % 50 == 1 ? 1023 + k : k % 7}, {kFloat64}).requires_grad_());
    Adam adam(std::vector(parameters.begin(), parameters.begin() + 100), {.lr = 0.1});
    adam.add_group(std::vector(parameters.begin() + 100, parameters.end()),
                   {.lr = 0.2, .amsgrad = true});
    for (int step = 0; step < 3; ++step) {
      adam.zero_grad();
      sum(sin(cat(parameters))).backward();
      const detail::DeviceCounts cost = cost_of([&] { adam.step(); });
      EXPECT_TRUE(step == 0 || (cost.launches == launches && cost.waits == 0)) << cost.launches;
    }
    return detach(cat(parameters));
  };
  EXPECT_TRUE(is_close(trained(gpu, 1), trained(cpu, 0), 1e-12, 1e-12));
}

TEST_F(GpuCosts, ParametersThatShareMemoryAreUpdatedInTurn) {
  const Tensor a = zeros({5000}).requires_grad_();
  const Tensor b = slice(detach(a), 0, 1, 5000).requires_grad_();
  SGD sgd({a, b}, {.lr = 1});
  (sum(a) + 2 * sum(b)).backward();
  EXPECT_EQ(cost_of([&] { sgd.step(); }).launches, 2);
  EXPECT_TRUE(has_values(slice(detach(a), 0, 0, 3), {-1, -3, -3}));
}

TEST_F(GpuCosts, AProgramAllocatesOneArenaAndItsResults) {
  const auto eager = [](In x, In w) {
    return softmax(matmul(softmax(matmul(softmax(x, 1), w), 1), w), 1);
  };
  const auto f = compile(eager);
  const Tensor w = randn({6, 6});
  for (const int64_t rows : {40, 90, 20}) {
    const Tensor x = randn({rows, 6});
    Tensor y;
    EXPECT_EQ(cost_of([&] { y = f(x, w); }).allocations, 2);
    EXPECT_TRUE(is_close(y, eager(x, w)));
  }
}

TEST_F(GpuCosts, AProductOfHalfTypesIsOneCallThatRoundsOnce) {
  for (const DType dtype : {kFloat16, kBFloat16}) {
    const Tensor x = ones({2, 4096}, {dtype});
    Tensor y;
    EXPECT_EQ(cost_of([&] { y = matmul(x, transpose(x, 0, 1)); }).launches, 1);
    EXPECT_TRUE(has_values(y, Values(4, 4096)));
    // The product alone, 65537, is beyond float16 and has too many digits for either type.
    const Tensor row = tensor({{256.0, 1.0}}, {dtype});
    EXPECT_TRUE(has_values(linear(row, row, tensor({-65280.0}, {dtype})),
                           {dtype == kFloat16 ? 257.0 : 256.0}));
  }
}

}  // namespace
}  // namespace twingrad
