#include <cmath>
#include <memory>

#include "tests/support/folder.h"
#include "tests/support/support.h"

namespace twingrad {
namespace {

using testing::ElementsAre;
using testing::Key;

struct Tied : Module {
  Tied() { layers[1].weight = layers[0].weight; }

  Tensor operator()(const Tensor& x) const {
    return gate * layers[1](drop(tanh(layers[0](x)))) + shift;
  }
  void list(Members& members) override {
    members("layers", layers);
    members("drop", drop);
    members("gate", gate);
    members.buffer("shift", shift);
    members.buffer("calls", calls);
  }

  std::vector<Linear> layers{Linear(2, 2), Linear(2, 2, {.bias = false})};
  Dropout drop;
  Tensor gate = ones({2}).requires_grad_();
  Tensor shift = zeros({2});
  Tensor calls = tensor(0);
};

TEST(Module, NamesItsTensorsInOrderAndATiedWeightOnce) {
  const Tied net;
  EXPECT_THAT(net.named_parameters(),
              ElementsAre(Key("layers.0.weight"), Key("layers.0.bias"), Key("gate")));
  EXPECT_THAT(net.state_dict(),
              ElementsAre(Key("calls"), Key("gate"), Key("layers.0.bias"), Key("layers.0.weight"),
                          Key("layers.1.weight"), Key("shift")));
  EXPECT_THAT(MLP({2, 3, 1}, {.dropout = 0.1, .bias = false}).named_parameters(),
              ElementsAre(Key("0.weight"), Key("3.weight")));
}

TEST(Module, TheModeReachesEveryLayer) {
  Sequential net{Sequential{Dropout(1)}, neg};
  EXPECT_TRUE(has_values(net(ones({2})), {0, 0}));
  net.eval();
  EXPECT_TRUE(has_values(net(ones({2})), {-1, -1}));
  EXPECT_FALSE(net.at<Sequential>(0).at(0).is_training());
  EXPECT_FAILS(net.at<Linear>(0), kInvalidArgument, "Sequential", "layer 0");
  EXPECT_FAILS(net.at(2), kIndex, "Sequential");
}

TEST(Module, AFrozenLayerGetsNoGradientAndDoesNotMove) {
  MLP net({1, 2, 1}, {.activation = tanh});
  SGD sgd(net.parameters(), {.lr = 1, .weight_decay = 1});
  sum(net(ones({1}))).backward();
  net.at(0).freeze();
  const Tensor before = clone(net.at<Linear>(0).weight);
  sgd.step();
  EXPECT_TRUE(is_close(net.at<Linear>(0).weight, before));
  net.zero_grad();
  sum(net(ones({1}))).backward();
  EXPECT_FALSE(net.at<Linear>(0).weight.grad().defined());
  net.freeze(false);
  EXPECT_TRUE(net.at<Linear>(0).weight.requires_grad());
}

TEST(Module, ToConvertsUnderEveryHandle) {
  Tied net;
  net.eval();
  net.layers[0].bias.requires_grad_(false);
  Adam adam(net.parameters(), {.lr = 0.5});
  int hooked = 0;
  net.gate.register_hook([&](const Tensor& /*gradient*/) { ++hooked; });
  sum(net(ones({2}))).backward();
  adam.step();

  net.to(kFloat64);
  EXPECT_EQ(net.gate.grad().dtype(), kFloat64);
  EXPECT_EQ(net.shift.dtype(), kFloat64);
  EXPECT_EQ(net.calls.dtype(), kInt32);
  EXPECT_FALSE(net.layers[0].bias.requires_grad());
  EXPECT_EQ(net.parameters().size(), 3U);
  const Tensor before = clone(net.gate);
  sum(net(ones({2}, {kFloat64}))).backward();
  adam.step();
  EXPECT_TRUE(all(net.gate != before).item<bool>());
  EXPECT_EQ(hooked, 2);
  EXPECT_FAILS(net.to(kInt32), kDType, "to");
}

TEST(Module, FunctionalCallReplacesTiedWeightsAndLeavesTheModuleAlone) {
  Tied net;
  net.eval();
  const Tensor x = tensor({0.5F, -1.0F});
  const Tensor before = net(x);
  EXPECT_TRUE(is_close(
      functional_call(net, {{"layers.1.weight", eye(2)}, {"layers.0.bias", zeros({2})}}, x),
      tanh(x)));
  EXPECT_FAILS(functional_call(net, {{"gates", ones({2})}}, x), kInvalidArgument, "functional_call",
               "gates");
  EXPECT_FAILS(functional_call(net, {{"gate", ones({3})}}, x), kShape, "functional_call", "gate");
  EXPECT_TRUE(is_close(net(x), before));
}

TEST(Module, FunctionalCallReachesALambdaOnTheModuleAndSurvivesAnError) {
  struct Residual : Module {
    Tensor operator()(const Tensor& x) const { return block(x); }
    void list(Members& members) override { members("inner", inner); }
    Linear inner{1, 1};
    Sequential block{[this](const Tensor& x) { return x + inner(x); }};
  } net;
  const Tensor before = net(ones({1}));
  EXPECT_TRUE(has_values(functional_call(net, {full({1, 1}, 100.0), ones({1})}, ones({1})), {102}));
  EXPECT_THROW(functional_call(net, {{"inner.bias", ones({1})}}, ones({5})), Error);
  EXPECT_TRUE(is_close(net(ones({1})), before));
}

TEST(Module, ALayerMayBeAReferenceOrAnOpWithOptions) {
  Linear shared(1, 1);
  Dropout drop;
  Sequential net{std::ref(shared), gelu, std::ref(drop), leaky_relu, LayerNorm({1})};
  net.eval();
  EXPECT_FALSE(drop.is_training());
  EXPECT_EQ(net.parameters().size(), 4U);
  EXPECT_EQ(&net.at<Linear>(0), &shared);
}

TEST(Module, TheOtherStateOfAModuleInsideIsSavedToo) {
  struct Scaled : Module {
    Tensor operator()(const Tensor& x) const { return x * scale; }
    void list(Members& /*members*/) override {}
    void exchange(StateExchange& state) override { state.number("scale", scale); }
    double scale = 1;
  };
  Sequential saved{Scaled()};
  saved.at<Scaled>(0).scale = 5;
  Sequential net{Scaled()};
  net.load_state_dict(saved.state_dict());
  EXPECT_TRUE(has_values(net(ones({1})), {5}));
}

TEST(Module, GradcheckReachesTheParametersOfEveryLayer) {
  manual_seed(1);
  Sequential net{Embedding(4, 3), LayerNorm(3), Dropout(0.3), MLP({3, 3, 2}, {.activation = silu})};
  GraphConv conv(2, 2);
  net.to(kFloat64);
  conv.to(kFloat64);
  const SparseTensor graph = normalized_adjacency(to_sparse_coo(tensor({{0.0, 1.0}, {2.0, 0.0}})));
  const auto of_net = [&](const std::vector<Tensor>& p) {
    return functional_call(net, p, tensor({3, 0}));
  };
  const auto of_conv = [&](const std::vector<Tensor>& p) {
    return sin(functional_call(conv, p, graph, graph));
  };
  EXPECT_TRUE(gradcheck(of_net, net.parameters()).ok());
  EXPECT_TRUE(gradcheck(of_conv, conv.parameters()).ok());
}

TEST(Layers, GraphConvFollowsItsFormula) {
  // A path of three nodes, whose degrees with loops are 2, 3 and 2.
  const SparseTensor graph =
      normalized_adjacency(to_sparse_csr(tensor({{0, 1, 0}, {1, 0, 1}, {0, 1, 0}})));
  GraphConv conv(1, 1);
  conv.load_state_dict({{"lin.weight", tensor({{2.0}})}, {"bias", tensor({10.0})}});
  const Tensor x = tensor({{1.0F}, {0.0F}, {3.0F}});
  const Values expected = {11, 10 + 8 / std::sqrt(6), 13};
  EXPECT_TRUE(has_values(conv(x, graph), expected, 1e-6));
  EXPECT_TRUE(has_values(conv(to_sparse_coo(x), graph), expected, 1e-6));
}

TEST(Layers, ThePaddingRowStartsAtZeroAndGetsNoGradient) {
  const Embedding table(2, 1, {.padding_idx = -1});
  EXPECT_TRUE(has_values(table(tensor({1})), {0}));
  EXPECT_TRUE(has_values(grad(sum(table(tensor({0, 1}))), table.weight), {1, 0}));
}

TEST(Init, WeightsHaveTheSpreadOfTheirFormula) {
  manual_seed(2);
  const Tensor w = zeros({300, 100, 2}).requires_grad_();
  const auto spread = [](const Tensor& x) { return sqrt(mean(square(x))); };
  EXPECT_TRUE(has_values(spread(xavier_normal_(w, {.gain = calculate_gain(Nonlinearity::kTanh)})),
                         {5.0 / 3 / 20}, 0.02));
  EXPECT_TRUE(has_values(amax(xavier_uniform_(w)), {std::sqrt(6.0 / 800)}, 0.001));
  EXPECT_TRUE(has_values(spread(kaiming_normal_(w)), {0.1}, 0.02));
  EXPECT_TRUE(has_values(amin(kaiming_uniform_(w, {.a = 1, .mode = Fan::kOut})),
                         {-std::sqrt(3.0 / 600)}, 0.001));
  EXPECT_TRUE(has_values(amax(Linear(400, 100).weight), {0.05}, 0.001));
  EXPECT_TRUE(w.is_leaf());
  EXPECT_FAILS(xavier_normal_(zeros({3})), kShape, "xavier_normal_");
}

class Weights : public InFolder {};

TEST_F(Weights, ThoseThatPyTorchSavedGiveItsOutputs) {
  Sequential net{
      Embedding(5, 3), LayerNorm(3), Linear(3, 4), tanh, Dropout(), Linear(4, 2, {.bias = false})};
  load_weights("data/torch_weights.safetensors", net);
  net.eval();
  EXPECT_TRUE(has_values(net(tensor({4, 0})),
                         {-0.0195872039, 0.0613698661, -0.0559952855, 0.1123498157}, 0, 2e-7));
}

TEST_F(Weights, ALoadThatFailsSaysWhichNameAndChangesNothing) {
  Linear layer(2, 1);
  const Tensor before = clone(layer.weight.detach());
  const Tensor other = ones({1, 2});
  EXPECT_FAILS(layer.load_state_dict({{"weight", other}, {"bais", ones({1})}}), kInvalidArgument,
               "load_state_dict", "missing \"bias\"; unexpected \"bais\"");
  EXPECT_FAILS(layer.load_state_dict({{"weight", other}, {"bias", ones({2})}}), kShape,
               "load_state_dict", "\"bias\" has shape [2], but [1]");
  EXPECT_FAILS(layer.load_state_dict({{"weight", other}, {"bias", ones({1}, {kComplex64})}}),
               kDType, "load_state_dict", "bias");
  EXPECT_TRUE(is_close(layer.weight, before));
  const LoadReport report =
      layer.load_state_dict({{"weight", other}, {"extra", other}}, {.strict = false});
  EXPECT_THAT(report.missing, ElementsAre("bias"));
  EXPECT_THAT(report.unexpected, ElementsAre("extra"));
  EXPECT_TRUE(is_close(layer.weight, other));
}

TEST_F(Weights, OneNameOfATiedWeightIsEnough) {
  const Tied saved;
  save_weights(path("w.safetensors"), saved);
  NamedTensors state = load_safetensors(path("w.safetensors"));
  state.erase("layers.0.weight");
  Tied net;
  net.load_state_dict(state);
  EXPECT_TRUE(is_close(net.layers[0].weight, saved.layers[0].weight));
}

TEST_F(Weights, TwoNamesOfATiedWeightMustAgree) {
  Tied net;
  net.layers[0].weight.detach().fill_(kNan);
  NamedTensors state = net.state_dict();
  net.load_state_dict(state);
  state["layers.1.weight"] = zeros_like(net.layers[0].weight);
  EXPECT_FAILS(net.load_state_dict(state), kInvalidArgument, "load_state_dict",
               "\"layers.0.weight\" and \"layers.1.weight\" differ");
}

TEST_F(Weights, ANumberMayBeRoundedButMustFit) {
  Linear layer(2, 1, {.bias = false});
  layer.to(kFloat16);
  layer.load_state_dict({{"weight", tensor({{2049.0, -kInf}})}});
  for (const Tensor& large : {tensor({{1.0, 1e6}}), tensor({{1, -70'000}})})
    EXPECT_FAILS(layer.load_state_dict({{"weight", large}}), kDType, "load_state_dict",
                 "too large");
  EXPECT_TRUE(has_values(layer.weight, {2048, -kInf}));
}

TEST(Module, ConvolutionsHavePyTorchsShapes) {
  const Conv2d down(4, 6, {3, 5}, {.stride = 2, .padding = {1, 2}, .groups = 2});
  const ConvTranspose2d up(6, 4, 2, {.stride = 2, .bias = false});
  EXPECT_EQ(down.weight.shape(), Shape({6, 2, 3, 5}));
  EXPECT_THAT(up.named_parameters(), ElementsAre(Key("weight")));
  EXPECT_EQ(up(down(ones({1, 4, 8, 10}))).shape(), Shape({1, 4, 8, 10}));
}

TEST(Module, BatchNormLearnsItsStatisticsInTrainingAndUsesThemAfter) {
  BatchNorm norm(1, {.eps = 0, .momentum = 0.5});
  const Tensor x = tensor({{1.0F}, {5.0F}});
  EXPECT_TRUE(has_values(norm(x), {-1, 1}));
  EXPECT_TRUE(has_values(cat({norm.running_mean, norm.running_var}), {1.5, 4.5}));
  norm.eval();
  EXPECT_TRUE(has_values(norm(x), {-0.5 / std::sqrt(4.5), 3.5 / std::sqrt(4.5)}, 1e-6));
  EXPECT_TRUE(has_values(norm.num_batches_tracked, {1}));
}

TEST(Module, NormsStandardizeTheirOwnGroups) {
  const Tensor x = reshape(tensor({1.0F, 1.0F, 7.0F, 7.0F}), {1, 2, 2});
  EXPECT_TRUE(has_values(GroupNorm(1, 2, {.eps = 0})(x), {-1, -1, 1, 1}, 1e-6));
  EXPECT_TRUE(has_values(InstanceNorm(2)(x), {0, 0, 0, 0}));
  EXPECT_TRUE(has_values(RMSNorm({2, 2})(x), {0.2, 0.2, 1.4, 1.4}, 1e-6));
}

TEST(Module, ParametersGoToOneVectorAndBack) {
  Linear layer(2, 1);
  const Tensor theta = variable({1, 2, 3}, kFloat32);
  vector_to_parameters(theta, layer.parameters());
  EXPECT_TRUE(has_values(layer.bias, {3}));
  EXPECT_TRUE(is_close(parameters_to_vector(layer.parameters()), theta));
  const Tensor y =
      functional_call(layer, split_like(theta, layer.parameters()), tensor({5.0F, 7.0F}));
  EXPECT_TRUE(has_values(grad(sum(y), theta), {5, 7, 1}));
  EXPECT_FAILS(vector_to_parameters(ones({4}), layer.parameters()), kShape, "vector_to_parameters");
}

}  // namespace
}  // namespace twingrad
