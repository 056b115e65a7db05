// Fits a message-passing potential to the energies and forces of Lennard-Jones clusters. A force is
// a gradient, so training differentiates twice through every gather and scatter.
#include <twingrad/twingrad.h>

#include <cmath>
#include <cstdio>

#include "common/clusters.h"
#include "common/command_line.h"

ABSL_FLAG(examples::Count, steps, 1500, "training steps");
ABSL_FLAG(examples::Count, seed, 0, "seed of the clusters and the weights");
ABSL_FLAG(twingrad::Backward, backward, twingrad::Backward::kKernel, "kernel, composite or both");

namespace tg = twingrad;

namespace {

using examples::Clusters;

constexpr std::int64_t kFeatures = 32;
constexpr std::int64_t kBases = 24;
constexpr int kBatches = 100;
constexpr int kClustersPerBatch = 16;

struct Prediction {
  tg::Tensor energies;
  tg::Tensor forces;
};

// Each atom twice gathers its neighbours' features through a filter of their distance.
class Potential : public tg::Module {
 public:
  Prediction operator()(const Clusters& batch) const {
    const tg::Tensor positions = batch.positions.detach().requires_grad_();
    const tg::Tensor offsets = tg::index_select(positions, 0, batch.targets) -
                               tg::index_select(positions, 0, batch.sources);
    const tg::Tensor distances = tg::norm(offsets, 2, 1, {.keepdim = true});
    const tg::Tensor bases = tg::exp(-tg::square((distances - centres_) * 8));

    const std::int64_t atoms = positions.size(0);
    tg::Tensor h = tg::ones({atoms, kFeatures});
    for (const Round& round : rounds_) {
      const tg::Tensor messages = tg::index_select(h, 0, batch.sources) * round.filter(bases);
      h = h +
          round.update(tg::scatter_sum(messages, batch.targets, {.dim = 0, .dim_size = atoms}) / 4);
    }
    const tg::Tensor energies =
        tg::segment_sum_coo(tg::flatten(readout_(h)), batch.cluster_of_atom);
    return {energies, -tg::grad(tg::sum(energies), positions, {.create_graph = true})};
  }

  void list(tg::Members& members) override {
    members("rounds", rounds_);
    members("readout", readout_);
  }

 private:
  struct Round : tg::Module {
    void list(tg::Members& members) override {
      members("filter", filter);
      members("update", update);
    }

    tg::MLP filter{{kBases, kFeatures, kFeatures}, {.activation = tg::silu}};
    tg::MLP update{{kFeatures, kFeatures, kFeatures}, {.activation = tg::silu}};
  };

  tg::Tensor centres_ = tg::linspace(0.8, 3.1, kBases);
  std::vector<Round> rounds_ = std::vector<Round>(2);
  tg::MLP readout_{{kFeatures, kFeatures, 1}, {.activation = tg::silu}};
};

double root_mean_square(const tg::Tensor& x) {
  return std::sqrt(tg::mean(tg::square(x)).item<double>());
}

void train(int steps) {
  std::vector<Clusters> training(kBatches);
  for (Clusters& batch : training) batch = examples::random_clusters(kClustersPerBatch);
  const Clusters unseen = examples::random_clusters(200);
  const Potential potential;
  const auto force_error = [&] {
    return root_mean_square(potential(unseen).forces - unseen.forces);
  };
  std::printf(
      "%d clusters to train on, and 200 unseen ones with forces of %.3f (root mean square)\n",
      kBatches * kClustersPerBatch, root_mean_square(unseen.forces));
  std::printf("force error before training: %.4f\n", force_error());

  const std::vector<tg::Tensor> parameters = potential.parameters();
  tg::Adam optimizer(parameters, {.lr = 4e-3});
  tg::LRSchedule schedule(optimizer, tg::cosine_lr(steps));
  // Each batch has its own numbers of atoms and of edges.
  const auto descend = tg::compile([&](const Clusters& batch) {
    const auto [energies, forces] = potential(batch);
    tg::Tensor loss =
        tg::mse_loss(forces, batch.forces) + 0.1 * tg::mse_loss(energies, batch.energies);
    loss.backward({.inputs = parameters});
    optimizer.step();
    optimizer.zero_grad();
    schedule.step();
    return loss;
  });
  for (int step = 1; step <= steps; ++step) {
    const tg::Tensor loss = descend(training[step % kBatches]);
    if (step % 250 == 0) std::printf("step %5d  loss %.5f\n", step, loss.item<double>());
  }
  std::printf("%lld recordings served the %d batches\n",
              static_cast<long long>(descend.stats().recordings), kBatches);
  std::printf("energy error: %.4f\n",
              root_mean_square(potential(unseen).energies - unseen.energies));
  std::printf("force error: %.4f\n", force_error());
}

}  // namespace

int main(int argc, char** argv) {
  return examples::run_example(
      argc, argv, "Fits a message-passing potential to Lennard-Jones clusters that it generates.",
      [] {
        tg::manual_seed(absl::GetFlag(FLAGS_seed));
        const tg::BackwardGuard path(absl::GetFlag(FLAGS_backward));
        train(absl::GetFlag(FLAGS_steps));
      });
}
