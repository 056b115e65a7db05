#include "burgers_recipes.h"

#include <numbers>
#include <vector>

#include "burgers.h"

namespace examples {
namespace {

namespace tg = twingrad;
using std::int64_t;

constexpr int64_t kEvaluationsPerIteration = 100;

struct Network : tg::Module {
  // In float32, the optimizers stall before the error is down to 1e-3.
  explicit Network(const std::vector<int64_t>& widths) : layers(widths, {.activation = tg::tanh}) {
    to(tg::kFloat64);
    for (const tg::Tensor& p : parameters()) p.dim() == 2 ? tg::xavier_normal_(p) : tg::zeros_(p);
  }

  // Of columns. Both inputs are scaled to [-1, 1].
  tg::Tensor operator()(const tg::Tensor& x, const tg::Tensor& t) const {
    return layers(tg::cat({x, 2 * t - 1}, 1));
  }
  void list(tg::Members& members) override { members("layers", layers); }

  tg::MLP layers;
};

// A column with one random number in each of `count` equal parts of [0, 1), in random order.
tg::Tensor stratified(int64_t count) {
  return tg::unsqueeze((tg::randperm(count) + tg::rand({count}, {tg::kFloat64})) / count, 1);
}

// Of the equation, for points that require gradients.
tg::Tensor residual(const Recipe& recipe, const tg::Tensor& x, const tg::Tensor& t) {
  const tg::Tensor u = recipe.solution(x, t);
  const std::vector<tg::Tensor> slopes = tg::grad(tg::sum(u), {x, t}, {.create_graph = true});
  const tg::Tensor u_xx = tg::grad(tg::sum(slopes[0]), x, {.create_graph = true});
  return slopes[1] + u * slopes[0] - kViscosity * u_xx;
}

// Every rank draws the same points, and keeps its share of those for the residual.
template <class Optimizer>
class RecipeWith : public Recipe {
 public:
  template <class Options>
  RecipeWith(const std::vector<int64_t>& widths, double adam_lr, const Options& options,
             int64_t points, const Ranks& ranks)
      : network_(widths),
        adam_(network_.parameters(), {.lr = adam_lr}),
        optimizer_(network_.parameters(), options),
        points_(points),
        ranks_(ranks) {}

  tg::StepResult refine(int64_t count, const tg::QuasiNewton::Closure& closure) override {
    optimizer_.options().max_iter = count;
    optimizer_.options().max_eval = kEvaluationsPerIteration * count;
    return optimizer_.step(closure);
  }
  tg::Module& network() override { return network_; }
  tg::Adam& adam() override { return adam_; }

 protected:
  void use_points(const tg::Tensor& x, const tg::Tensor& t) {
    x_ = ranks_.share_of(x).requires_grad_();
    t_ = ranks_.share_of(t).requires_grad_();
  }

  tg::Tensor residual_loss() const {
    const double weight = static_cast<double>(ranks_.size()) / static_cast<double>(points_);
    return weight * tg::sum(tg::square(residual(*this, x_, t_)));
  }

  tg::Tensor differentiated(const tg::Tensor& loss) const {
    loss.backward({.inputs = network_.parameters()});
    return loss.detach();
  }

  Network network_;
  tg::Adam adam_;
  Optimizer optimizer_;
  int64_t points_;

 private:
  const Ranks& ranks_;
  tg::Tensor x_;
  tg::Tensor t_;
};

class Raissi final : public RecipeWith<tg::LBFGS> {
 public:
  Raissi(int64_t points, int64_t history, const Ranks& ranks)
      : RecipeWith(
            {2, 20, 20, 20, 20, 20, 20, 20, 20, 1}, 1e-3,
            tg::LBFGSOptions{.tolerance_grad = 0, .tolerance_change = 0, .history_size = history},
            points, ranks) {
    const tg::Tensor start = 2 * stratified(50) - 1;
    const tg::Tensor side = tg::ones({25, 1}, {tg::kFloat64});
    known_x_ = tg::cat({start, -side, side});
    const tg::Tensor left = stratified(25);
    known_t_ = tg::cat({0 * start, left, stratified(25)});
    known_u_ = tg::cat({-tg::sin(std::numbers::pi * start), 0 * side, 0 * side});
    const tg::Tensor x = 2 * stratified(points) - 1;
    use_points(x, stratified(points));
  }

  tg::Tensor solution(const tg::Tensor& x, const tg::Tensor& t) const override {
    return network_(x, t);
  }
  tg::Tensor loss() const override {
    const tg::Tensor inside = residual_loss();
    return differentiated(tg::mse_loss(network_(known_x_, known_t_), known_u_) + inside);
  }
  tg::CheckpointParts parts() override {
    return {{"network", network_}, {"adam", adam_}, {"lbfgs", optimizer_}};
  }

 private:
  tg::Tensor known_x_, known_t_, known_u_;
};

class Precise final : public RecipeWith<tg::BFGS>, public tg::Stateful {
 public:
  Precise(int64_t points, const Ranks& ranks)
      : RecipeWith({2, 24, 24, 24, 24, 1}, 5e-3,
                   tg::BFGSOptions{.tolerance_grad = 0, .tolerance_change = 0}, points, ranks),
        drawn_(tg::zeros({2, points, 1}, {tg::kFloat64})) {}

  tg::Tensor solution(const tg::Tensor& x, const tg::Tensor& t) const override {
    return t * (1 - x * x) * network_(x, t) - tg::sin(std::numbers::pi * x);
  }
  tg::Tensor loss() const override { return differentiated(residual_loss()); }
  tg::CheckpointParts parts() override {
    return {{"network", network_}, {"adam", adam_}, {"bfgs", optimizer_}, {"points", *this}};
  }

  void prepare(int64_t step) override {
    constexpr int64_t kStepsPerDraw = 250;
    if (step % kStepsPerDraw == 0) draw();
    use_points(tg::clone(drawn_[0]), tg::clone(drawn_[1]));
  }

 private:
  // From ten times as many candidates, with odds of 1 + |residual| / its mean (Wu et al. 2023). The
  // largest of the keys are a weighted sample without replacement.
  void draw() {
    const int64_t count = 10 * points_;
    const tg::Tensor x = 2 * stratified(count) - 1;
    const tg::Tensor t = stratified(count);
    const tg::Tensor sizes = residual_sizes_(*this, x, t);
    const tg::Tensor keys =
        tg::log(tg::rand({count}, {tg::kFloat64})) / (1 + sizes / tg::mean(sizes));
    drawn_ = tg::index_select(tg::stack({x, t}), 1, tg::topk(keys, points_).indices);
  }

  static tg::Tensor residual_sizes(const Recipe& recipe, const tg::Tensor& x, const tg::Tensor& t) {
    return tg::flatten(
        tg::abs(residual(recipe, x.detach().requires_grad_(), t.detach().requires_grad_()))
            .detach());
  }

  void exchange(tg::StateExchange& state) override { state.in_place("drawn", drawn_); }

  tg::Compiled<decltype(&residual_sizes)> residual_sizes_ = tg::compile(&residual_sizes);
  tg::Tensor drawn_;  // x, then t.
};

}  // namespace

std::unique_ptr<Recipe> raissis_recipe(int64_t points, int64_t history, const Ranks& ranks) {
  return std::make_unique<Raissi>(points, history, ranks);
}

std::unique_ptr<Recipe> precise_recipe(int64_t points, const Ranks& ranks) {
  return std::make_unique<Precise>(points, ranks);
}

}  // namespace examples
