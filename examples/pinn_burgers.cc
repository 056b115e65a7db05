// A physics-informed network for Burgers' equation. It learns from the equation's residual, and is
// judged against the exact solution. common/burgers_recipes.h has the two ways to train it.
#include <twingrad/twingrad.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "common/burgers.h"
#include "common/burgers_recipes.h"
#include "common/command_line.h"
#include "common/ranks.h"
#include "common/run_folder.h"
#include "common/svg_plot.h"

ABSL_FLAG(bool, precise, false, "train to an error under 1e-6, by a dense quasi-Newton method");
ABSL_FLAG(examples::Count, adam_steps, 500, "steps of Adam, which come first");
ABSL_FLAG(examples::Count, lbfgs_steps, 5500, "iterations of L-BFGS");
ABSL_FLAG(examples::Count, bfgs_steps, 12000, "iterations of BFGS, in their place with --precise");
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
  bool precise = absl::GetFlag(FLAGS_precise);
  int later_steps = absl::GetFlag(precise ? FLAGS_bfgs_steps : FLAGS_lbfgs_steps);
  int points = absl::GetFlag(FLAGS_points);
  int seed = absl::GetFlag(FLAGS_seed);
  int history = absl::GetFlag(FLAGS_history);
  std::string out = absl::GetFlag(FLAGS_out);
  bool resume = absl::GetFlag(FLAGS_resume);
};

// Raissi's grid of 256 x by 100 t, which training never sees.
struct Grid {
  tg::Tensor predicted(const examples::Recipe& recipe) const {
    const tg::NoGradGuard no_grad;
    const auto column = [&](const tg::Tensor& axis) {
      return tg::reshape(tg::broadcast_to(axis, exact.shape()), {-1, 1});
    };
    return tg::reshape(recipe.solution(column(x), column(t)), exact.shape());
  }

  double error(const examples::Recipe& recipe) const {
    return (tg::norm(predicted(recipe) - exact) / tg::norm(exact)).item<double>();
  }

  void write(const examples::Recipe& recipe, const std::filesystem::path& folder) const {
    const tg::Tensor u = predicted(recipe);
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
  const auto recipe = settings.precise
                          ? examples::precise_recipe(settings.points, ranks)
                          : examples::raissis_recipe(settings.points, settings.history, ranks);
  tg::Module& network = recipe->network();
  tg::Adam& adam = recipe->adam();
  const Grid grid;
  // Compiled, the three backward passes take a few points at a time through all the layers.
  const auto own_loss = tg::compile([&] { return recipe->loss(); });
  const auto loss_of_all_ranks = [&] { return ranks.average(network, own_loss()); };

  const int64_t total = int64_t{settings.adam_steps} + settings.later_steps;
  examples::RunFolder run({.folder = settings.out,
                           .resume = settings.resume,
                           .total_steps = total,
                           .settings = {{"seed", absl::StrCat(settings.seed)},
                                        {"points", absl::StrCat(settings.points)},
                                        {"adam-steps", absl::StrCat(settings.adam_steps)},
                                        {"history", absl::StrCat(settings.history)}},
                           .columns = {"relative_l2_error"},
                           .writes = ranks.rank() == 0});
  const tg::CheckpointParts parts = recipe->parts();
  run.restore(parts);
  ranks.broadcast(network);

  bool converged = false;
  for (int64_t step = run.first_step(); step < total && !converged;) {
    const bool warming = step < settings.adam_steps;
    const int64_t until = std::min((step / kStepsPerRecord + 1) * kStepsPerRecord,
                                   warming ? settings.adam_steps : total);
    recipe->prepare(step);
    double loss = 0;
    for (; warming && step < until; ++step) {
      adam.zero_grad();
      loss = loss_of_all_ranks().item<double>();
      adam.step();
    }
    if (!warming) {
      const tg::StepResult result = recipe->refine(until - step, loss_of_all_ranks);
      step += result.iterations;
      loss = result.loss;
      converged = result.converged;
    }
    run.record(step, loss, warming ? adam.lr() : 1, {grid.error(*recipe)});
    if (step % kStepsPerCheckpoint == 0 || step == total || converged) run.save(parts, step);
  }
  if (ranks.rank() != 0) return;
  run.end_line();
  grid.write(*recipe, settings.out);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - started;
  std::printf("%s after %.0f s; see %s/solution.svg\nrelative L2 error: %.2e\n",
              converged ? "found no lower loss" : "finished", elapsed.count(), settings.out.c_str(),
              grid.error(*recipe));
}

}  // namespace

int main(int argc, char** argv) {
  return examples::run_example(
      argc, argv,
      "Solves Burgers' equation with a physics-informed network. It also runs under mpirun.",
      [] { examples::Ranks::run([](const examples::Ranks& ranks) { train(Settings(), ranks); }); });
}
