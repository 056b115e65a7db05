// Classifies the nodes of a graph from a few labels, with Kipf and Welling's (2017) two-layer graph
// convolutional network and their settings.
#include <twingrad/twingrad.h>

#include <cstdio>
#include <limits>
#include <stdexcept>

#include "common/command_line.h"
#include "common/graph_data.h"
#include "common/run_folder.h"

ABSL_FLAG(std::string, data, "",
          "folder of adjacency.mtx, features.mtx, labels.npy and split.npy (0 training, 1 "
          "validation, 2 test)");
ABSL_FLAG(examples::Count, epochs, 200, "epochs of each run");
ABSL_FLAG(examples::Count, runs, 1, "runs to average, with consecutive seeds");
ABSL_FLAG(examples::Count, seed, 0, "seed of the first run");
ABSL_FLAG(std::string, out, "runs/gcn",
          "folder for the log and checkpoint; the last run moves to previous/");
ABSL_FLAG(bool, resume, false, "continue from the checkpoint in the folder --out");

namespace tg = twingrad;

namespace {

using examples::Graph;
using std::int64_t;

constexpr int64_t kHidden = 16;
constexpr int64_t kEpochsPerCheckpoint = 50;

struct Settings {
  std::string data = absl::GetFlag(FLAGS_data);
  int epochs = absl::GetFlag(FLAGS_epochs);
  int runs = absl::GetFlag(FLAGS_runs);
  int seed = absl::GetFlag(FLAGS_seed);
  std::string out = absl::GetFlag(FLAGS_out);
  bool resume = absl::GetFlag(FLAGS_resume);
};

struct Gcn : tg::Module {
  Gcn(int64_t features, int64_t classes)
      : first(features, kHidden, {.bias = false}), second(kHidden, classes, {.bias = false}) {}

  tg::Tensor operator()(const Graph& graph) const {
    return second(dropout(tg::relu(first(dropout(graph.features), graph.adjacency))),
                  graph.adjacency);
  }
  void list(tg::Members& members) override {
    members("first", first);
    members("second", second);
    members("dropout", dropout);
  }

  tg::GraphConv first;
  tg::GraphConv second;
  tg::Dropout dropout{0.5};
};

// The test accuracy of each finished run, which checkpoints carry along.
struct Scores : tg::Stateful {
  void exchange(tg::StateExchange& state) override {
    const int64_t count = state.length("count", all.numel(), std::numeric_limits<int>::max());
    state.on_commit([this, stored = state.fresh("all", all, {count}, tg::kFloat64)] {
      all = stored.to(tg::default_device());
    });
  }

  tg::Tensor all = tg::zeros({0}, {tg::kFloat64});
};

Graph normalized(Graph graph) {
  const tg::Tensor totals = tg::sum(tg::abs(graph.features), 1, {.keepdim = true});
  graph.features = graph.features / tg::where(totals == 0, 1, totals);
  graph.adjacency = tg::normalized_adjacency(graph.adjacency);
  return graph;
}

double accuracy(Gcn& model, const Graph& graph, Graph::Split split) {
  const tg::NoGradGuard no_grad;
  model.eval();
  const tg::Tensor counted = graph.split == static_cast<int>(split);
  const tg::Tensor right = tg::logical_and(counted, tg::argmax(model(graph), 1) == graph.labels);
  return tg::sum(right).item<double>() / tg::sum(counted).item<double>();
}

// Steps count the epochs of all runs, one run after another.
void train(const Settings& settings) {
  if (settings.epochs == 0 || settings.runs == 0) {
    throw std::invalid_argument("--epochs and --runs must be 1 or more");
  }
  const Graph graph = normalized(settings.data.empty() ? examples::generated_graph()
                                                       : examples::load_graph(settings.data));
  const tg::Tensor labelled =
      tg::flatten(tg::nonzero(graph.split == static_cast<int>(Graph::kTraining)));
  const tg::Tensor labels = tg::index_select(graph.labels, 0, labelled);
  const int64_t epochs = settings.epochs;
  examples::RunFolder folder({.folder = settings.out,
                              .resume = settings.resume,
                              .total_steps = settings.runs * epochs,
                              .settings = {{"data", std::filesystem::weakly_canonical(
                                                        std::filesystem::path(settings.data) / "")
                                                        .string()},
                                           {"epochs", std::to_string(epochs)},
                                           {"seed", std::to_string(settings.seed)}},
                              .columns = {"seed", "validation_accuracy"}});
  Scores scores;
  folder.restore({{"scores", scores}});

  for (int64_t step = folder.first_step(); step < settings.runs * epochs;) {
    const int64_t seed = settings.seed + step / epochs;
    tg::manual_seed(seed);
    Gcn model(graph.features.size(1), tg::amax(graph.labels).item<int64_t>() + 1);
    tg::Adam adam(model.first.parameters(), {.lr = 0.01, .weight_decay = 5e-4});
    adam.add_group(model.second.parameters(), {.weight_decay = 0});
    const tg::CheckpointParts parts{{"model", model}, {"adam", adam}, {"scores", scores}};
    if (step % epochs != 0) folder.restore(parts);
    const auto epoch = tg::compile([&] {
      model.train();
      tg::Tensor loss = tg::cross_entropy(tg::index_select(model(graph), 0, labelled), labels);
      adam.zero_grad();
      loss.backward();
      adam.step();
      return loss;
    });
    do {
      const tg::Tensor loss = epoch();
      folder.record(++step, loss.item<double>(), adam.lr(),
                    {static_cast<double>(seed), accuracy(model, graph, Graph::kValidation)});
      if (step % epochs % kEpochsPerCheckpoint == 0 && step % epochs != 0) folder.save(parts, step);
    } while (step % epochs != 0);

    const double score = accuracy(model, graph, Graph::kTest);
    scores.all = tg::cat({scores.all, tg::tensor({score})});
    folder.save(parts, step);
    folder.end_line();
    std::printf("seed %lld: %.1f%%\n", static_cast<long long>(seed), 100 * score);
  }
  const tg::Tensor percent = 100 * scores.all;
  std::printf("test accuracy: %.1f%%", tg::mean(percent).item<double>());
  if (percent.numel() > 1) {
    std::printf(" over %lld runs, with a standard deviation of %.1f",
                static_cast<long long>(percent.numel()), tg::std(percent).item<double>());
  }
  std::printf("\n");
}

}  // namespace

int main(int argc, char** argv) {
  return examples::run_example(
      argc, argv,
      "Trains a graph convolutional network to classify nodes, by default of a generated graph.",
      [] { train(Settings()); });
}
