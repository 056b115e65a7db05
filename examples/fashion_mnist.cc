// Trains a 784-256-10 classifier on Fashion-MNIST (Xiao, Rasul and Vollgraf 2017; MIT licence).
#include <twingrad/twingrad.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <stdexcept>

#include "common/command_line.h"
#include "common/idx.h"

ABSL_FLAG(std::string, data, "/usr/share/datasets/fashion-mnist",
          "folder of the four IDX files, gzipped or not");
ABSL_FLAG(examples::Count, epochs, 5, "passes over the training set");
ABSL_FLAG(examples::Count, seed, 0, "seed of the weights and the shuffling");
ABSL_FLAG(twingrad::Backward, backward, twingrad::Backward::kKernel, "kernel, composite or both");

namespace tg = twingrad;

namespace {

constexpr std::int64_t kClasses = 10;
constexpr std::int64_t kBatch = 128;

struct Settings {
  std::string data = absl::GetFlag(FLAGS_data);
  int epochs = absl::GetFlag(FLAGS_epochs);
  int seed = absl::GetFlag(FLAGS_seed);
  tg::Backward backward = absl::GetFlag(FLAGS_backward);
};

struct Split {
  tg::Tensor images;  // [n, pixels], in [0, 1].
  tg::Tensor labels;
};

Split load(const std::filesystem::path& folder, const std::string& prefix) {
  if (!std::filesystem::is_directory(folder)) {
    throw std::runtime_error(folder.string() +
                             " is not a folder; install dataset-fashion-mnist, or give --data");
  }
  const tg::Tensor images = examples::read_idx(folder / (prefix + "-images-idx3-ubyte"), 3);
  const tg::Tensor labels = examples::read_idx(folder / (prefix + "-labels-idx1-ubyte"), 1);
  if (images.numel() == 0 || images.size(0) != labels.size(0) ||
      tg::amax(labels).item<std::int64_t>() >= kClasses) {
    throw std::runtime_error("the " + prefix + " files in " + folder.string() +
                             " do not hold images with one label of 0 to 9 each");
  }
  return {tg::flatten(images.div_(255), {.start_dim = 1}), tg::cast(labels, tg::kInt64)};
}

// A row counts as right if only its label has the largest logit.
double accuracy(const tg::MLP& network, const Split& split) {
  const tg::NoGradGuard no_grad;
  const tg::Tensor logits = network(split.images);
  const tg::Tensor predicted = logits == tg::amax(logits, 1, {.keepdim = true});
  const tg::Tensor right =
      tg::all(predicted == (tg::unsqueeze(split.labels, 1) == tg::arange(kClasses)), 1);
  return tg::mean(tg::cast(right, tg::kFloat64)).item<double>();
}

void train(const Settings& settings) {
  const Split training = load(settings.data, "train");
  const Split test = load(settings.data, "t10k");
  const std::int64_t count = training.images.size(0);
  std::printf("%lld training images; %s kernels on %d threads\n", static_cast<long long>(count),
              tg::simd_target().c_str(), tg::num_threads());

  tg::manual_seed(settings.seed);
  const tg::BackwardGuard path(settings.backward);
  const tg::MLP network({training.images.size(1), 256, kClasses});
  tg::Adam optimizer(network.parameters(), {.lr = 2e-3});
  tg::LRSchedule schedule(optimizer,
                          tg::cosine_lr(settings.epochs * ((count + kBatch - 1) / kBatch)));
  const auto step = tg::compile([&](const tg::Tensor& batch) {
    tg::Tensor loss = tg::cross_entropy(network(tg::index_select(training.images, 0, batch)),
                                        tg::index_select(training.labels, 0, batch));
    loss.backward();
    optimizer.step();
    optimizer.zero_grad();
    schedule.step();
    return loss;
  });
  const auto start = std::chrono::steady_clock::now();
  for (int epoch = 1; epoch <= settings.epochs; ++epoch) {
    double total_loss = 0;
    for (const tg::Tensor& batch : tg::split(tg::randperm(count), kBatch)) {
      total_loss += step(batch).item<double>() * static_cast<double>(batch.numel());
    }
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    std::printf("epoch %d  loss %.4f  %.1f s\n", epoch, total_loss / static_cast<double>(count),
                elapsed.count());
    std::fflush(stdout);
  }
  std::printf("test accuracy: %.3f\n", accuracy(network, test));
}

}  // namespace

int main(int argc, char** argv) {
  return examples::run_example(
      argc, argv, "Trains a classifier on Fashion-MNIST. The folder may be given without --data.",
      [] { train(Settings()); }, &FLAGS_data);
}
