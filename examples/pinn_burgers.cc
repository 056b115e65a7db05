// A physics-informed network for Burgers' equation (Raissi, Perdikaris and Karniadakis 2019). It
// sees 100 boundary and initial values, and the equation's residual at 10,000 points.
#include <twingrad/twingrad.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "common/burgers.h"
#include "common/command_line.h"
#include "common/ranks.h"
#include "common/run_folder.h"
#include "common/svg_plot.h"

ABSL_FLAG(examples::Count, adam_steps, 500, "steps of Adam, which come first");
ABSL_FLAG(examples::Count, lbfgs_steps, 5500, "iterations of L-BFGS");
ABSL_FLAG(examples::Count, points, 10000, "collocation points");
ABSL_FLAG(examples::Count, seed, 0, "seed of the points and the weights");
ABSL_FLAG(examples::Count, history, 1000, "moves that L-BFGS remembers");
ABSL_FLAG(std::string, out, "runs/pinn_burgers",
          "folder for the log, checkpoint and plot; the last run moves to previous/");
ABSL_FLAG(bool, resume, false, "continue from the checkpoint in the folder --out");

namespace tg = twingrad;

namespace {

using std::int64_t;

constexpr int64_t kStepsPerRecord = 50;
constexpr int64_t kStepsPerCheckpoint = 500;

struct Settings {
  int adam_steps = absl::GetFlag(FLAGS_adam_steps);
  int lbfgs_steps = absl::GetFlag(FLAGS_lbfgs_steps);
  int points = absl::GetFlag(FLAGS_points);
  int seed = absl::GetFlag(FLAGS_seed);
  int history = absl::GetFlag(FLAGS_history);
  std::string out = absl::GetFlag(FLAGS_out);
  bool resume = absl::GetFlag(FLAGS_resume);
};

struct Network : tg::Module {
  // In float32, L-BFGS stalls before the error is down to 1e-3.
  Network() {
    to(tg::kFloat64);
    for (const tg::Tensor& p : parameters()) p.dim() == 2 ? tg::xavier_normal_(p) : tg::zeros_(p);
  }

  // Of columns. Both inputs are scaled to [-1, 1].
  tg::Tensor operator()(const tg::Tensor& x, const tg::Tensor& t) const {
    return layers(tg::cat({x, 2 * t - 1}, 1));
  }
  void list(tg::Members& members) override { members("layers", layers); }

  tg::MLP layers{{2, 20, 20, 20, 20, 20, 20, 20, 20, 1}, {.activation = tg::tanh}};
};

// A column with one random number in each of `count` equal parts of [0, 1), in random order.
tg::Tensor stratified(int64_t count) {
  return tg::unsqueeze((tg::randperm(count) + tg::rand({count}, {tg::kFloat64})) / count, 1);
}

class Problem {
 public:
  // Every rank draws the same points, and keeps its share of those for the residual.
  Problem(int64_t points, const examples::Ranks& ranks)
      : weight_(static_cast<double>(ranks.size()) / static_cast<double>(points)) {
    const tg::Tensor start = 2 * stratified(50) - 1;
    const tg::Tensor side = tg::ones({25, 1}, {tg::kFloat64});
    known_x_ = tg::cat({start, -side, side});
    const tg::Tensor left = stratified(25);
    known_t_ = tg::cat({0 * start, left, stratified(25)});
    known_u_ = tg::cat({-tg::sin(std::numbers::pi * start), 0 * side, 0 * side});
    x_ = ranks.share_of(2 * stratified(points) - 1).requires_grad_();
    t_ = ranks.share_of(stratified(points)).requires_grad_();
  }

  // Runs the backward pass too. The mean over the ranks is the whole loss.
  tg::Tensor loss(const Network& network) const {
    const tg::Tensor u = network(x_, t_);
    const std::vector<tg::Tensor> slopes = tg::grad(tg::sum(u), {x_, t_}, {.create_graph = true});
    const tg::Tensor u_xx = tg::grad(tg::sum(slopes[0]), x_, {.create_graph = true});
    const tg::Tensor residual = slopes[1] + u * slopes[0] - examples::kViscosity * u_xx;
    const tg::Tensor total = tg::mse_loss(network(known_x_, known_t_), known_u_) +
                             weight_ * tg::sum(tg::square(residual));
    total.backward({.inputs = network.parameters()});
    return total.detach();
  }

 private:
  double weight_;
  tg::Tensor known_x_, known_t_, known_u_;
  tg::Tensor x_, t_;
};

// The paper's grid of 256 x by 100 t, which training never sees.
struct Grid {
  tg::Tensor predicted(const Network& network) const {
    const tg::NoGradGuard no_grad;
    const auto column = [&](const tg::Tensor& axis) {
      return tg::reshape(tg::broadcast_to(axis, exact.shape()), {-1, 1});
    };
    return tg::reshape(network(column(x), column(t)), exact.shape());
  }

  double error(const Network& network) const {
    return (tg::norm(predicted(network) - exact) / tg::norm(exact)).item<double>();
  }

  void write(const Network& network, const std::filesystem::path& folder) const {
    const tg::Tensor u = predicted(network);
    std::vector<examples::Panel> panels;
    for (const int64_t k : {25, 50, 75}) {
      panels.push_back({absl::StrCat("t = ", tg::select(t, 0, k).item<double>()),
                        tg::select(exact, 1, k).to_vector<double>(),
                        tg::select(u, 1, k).to_vector<double>()});
    }
    examples::write_svg(folder / "solution.svg", panels);
    tg::save_npy(folder / "predicted.npy", u);
    tg::save_npy(folder / "exact.npy", exact);
  }

  tg::Tensor x = tg::unsqueeze(tg::linspace(-1, 1, 256, {tg::kFloat64}), 1);
  tg::Tensor t = tg::linspace(0, 0.99, 100, {tg::kFloat64});
  tg::Tensor exact = examples::burgers_solution(x, t);
};

void train(const Settings& settings, const examples::Ranks& ranks) {
  if (settings.points == 0) throw std::invalid_argument("--points must be 1 or more");
  const auto started = std::chrono::steady_clock::now();
  tg::manual_seed(settings.seed);
  Network network;
  const Problem problem(settings.points, ranks);
  const Grid grid;
  tg::Adam adam(network.parameters());
  tg::LBFGS lbfgs(network.parameters(), {.max_eval = 100 * kStepsPerRecord,
                                         .tolerance_grad = 0,
                                         .tolerance_change = 0,
                                         .history_size = settings.history});
  // Compiled, the three backward passes take a few points at a time through all the layers.
  const auto own_loss = tg::compile([&] { return problem.loss(network); });
  const auto loss_of_all_ranks = [&] { return ranks.average(network, own_loss()); };

  const int64_t total = int64_t{settings.adam_steps} + settings.lbfgs_steps;
  examples::RunFolder run({.folder = settings.out,
                           .resume = settings.resume,
                           .total_steps = total,
                           .settings = {{"seed", absl::StrCat(settings.seed)},
                                        {"points", absl::StrCat(settings.points)},
                                        {"adam-steps", absl::StrCat(settings.adam_steps)},
                                        {"history", absl::StrCat(settings.history)}},
                           .columns = {"relative_l2_error"},
                           .writes = ranks.rank() == 0});
  const tg::CheckpointParts parts{{"network", network}, {"adam", adam}, {"lbfgs", lbfgs}};
  run.restore(parts);
  ranks.broadcast(network);

  bool converged = false;
  for (int64_t step = run.first_step(); step < total && !converged;) {
    const bool warming = step < settings.adam_steps;
    const int64_t until = std::min((step / kStepsPerRecord + 1) * kStepsPerRecord,
                                   warming ? settings.adam_steps : total);
    double loss = 0;
    for (; warming && step < until; ++step) {
      adam.zero_grad();
      loss = loss_of_all_ranks().item<double>();
      adam.step();
    }
    if (!warming) {
      lbfgs.options().max_iter = until - step;
      const tg::LBFGSResult result = lbfgs.step(loss_of_all_ranks);
      step += result.iterations;
      loss = result.loss;
      converged = result.converged;
    }
    run.record(step, loss, warming ? adam.lr() : lbfgs.lr(), {grid.error(network)});
    if (step % kStepsPerCheckpoint == 0 || step == total || converged) run.save(parts, step);
  }
  if (ranks.rank() != 0) return;
  run.end_line();
  grid.write(network, settings.out);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - started;
  std::printf("%s after %.0f s; see %s/solution.svg\nrelative L2 error: %.2e\n",
              converged ? "L-BFGS found no lower loss" : "finished", elapsed.count(),
              settings.out.c_str(), grid.error(network));
}

}  // namespace

int main(int argc, char** argv) {
  return examples::run_example(
      argc, argv,
      "Solves Burgers' equation with a physics-informed network. It also runs under mpirun.",
      [] { examples::Ranks::run([](const examples::Ranks& ranks) { train(Settings(), ranks); }); });
}
