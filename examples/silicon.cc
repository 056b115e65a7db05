// Fits an equivariant potential to the energies, forces and stresses of periodic cells of silicon,
// and then uses it for phonons and for molecular dynamics. Every cell has its own numbers of atoms
// and of neighbours, and nothing is padded.
#include <twingrad/twingrad.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <numbers>
#include <stdexcept>

#include "common/command_line.h"
#include "common/painn.h"
#include "common/run_folder.h"
#include "common/svg_plot.h"

ABSL_FLAG(std::string, data, "",
          "folder with train.safetensors and test.safetensors; see docs/scatter.md");
ABSL_FLAG(examples::Count, steps, 8000, "training steps, of one cell each");
ABSL_FLAG(examples::Count, features, 48, "width of the network");
ABSL_FLAG(examples::Count, md_steps, 10, "steps of molecular dynamics at each size");
ABSL_FLAG(examples::Count, seed, 0, "seed of the weights and of the order of the cells");
ABSL_FLAG(std::string, out, "runs/silicon",
          "folder for the checkpoint, the log and the parity plot");
ABSL_FLAG(bool, resume, false, "continue from the checkpoint in the folder --out");

namespace tg = twingrad;

namespace {

using examples::Crystal;
using examples::Neighbours;
using examples::Observables;
using examples::Painn;
using std::int64_t;
using tg::Tensor;

constexpr int kBlocks = 3;
constexpr int64_t kStepsPerCheckpoint = 1000;
constexpr double kSpacing = 5.469;  // Of silicon's lattice in the data's DFT, in Å.
// An atom's mass in eV fs² / Å², and room temperature in eV.
constexpr double kMass = 28.0855 * 103.6427;
constexpr double kRoomTemperature = 0.02585;

struct Sample : examples::LabelledCrystal {
  Observables predicted_by(const Painn& model) const {
    return model.observe(neighbours, crystal.positions, volume);
  }

  Neighbours neighbours = examples::neighbours_in(crystal, Painn::kCutoff);
  double volume = crystal.volume();
  double atoms = static_cast<double>(crystal.atoms());
};

std::vector<Sample> load_samples(const std::filesystem::path& file) {
  std::vector<Sample> samples;
  for (const examples::LabelledCrystal& cell : examples::load_crystals(file)) {
    try {
      samples.push_back({cell});
    } catch (const std::exception& error) {
      throw std::runtime_error(file.string() + ", cell " + std::to_string(samples.size()) + ": " +
                               error.what());
    }
  }
  return samples;
}

void train(Painn& model, const std::vector<Sample>& samples) {
  const int64_t steps = absl::GetFlag(FLAGS_steps);
  const int seed = absl::GetFlag(FLAGS_seed);
  const std::vector<Tensor> parameters = model.parameters();
  tg::Adam adam(parameters, {.lr = 4e-3});
  tg::LRSchedule schedule(adam,
                          tg::warmup_lr(100, tg::cosine_lr(std::max<int64_t>(steps - 100, 1))));
  const tg::CheckpointParts parts{{"model", model}, {"adam", adam}, {"schedule", schedule}};
  examples::RunFolder folder(
      {.folder = absl::GetFlag(FLAGS_out),
       .resume = absl::GetFlag(FLAGS_resume),
       .total_steps = steps,
       .settings = {{"steps", std::to_string(steps)}, {"seed", std::to_string(seed)}}});
  folder.restore(parts);

  const auto descend = tg::compile([&](const Sample& sample) {
    const Observables found = sample.predicted_by(model);
    const Observables& labels = sample.labels;
    Tensor loss = tg::l1_loss(found.forces, labels.forces) +
                  tg::abs(found.energy - labels.energy) / sample.atoms +
                  0.003 * tg::l1_loss(found.stress, labels.stress);
    adam.zero_grad();
    loss.backward({.inputs = parameters});
    tg::clip_grad_norm_(parameters, 1);
    adam.step();
    schedule.step();
    return loss;
  });
  const int64_t count = std::ssize(samples);
  std::vector<int64_t> order;
  for (int64_t step = folder.first_step(); step < steps;) {
    if (order.empty() || step % count == 0) {
      const tg::GeneratorGuard for_this_epoch{tg::Generator(seed + step - step % count)};
      order = tg::randperm(count).to_vector<int64_t>();
    }
    const Tensor loss = descend(samples[order[step % count]]);
    folder.record(++step, loss.item<double>(), adam.lr());
    if (step % kStepsPerCheckpoint == 0 || step == steps) folder.save(parts, step);
  }
  folder.end_line();
}

// The cubic cell has the modes of the points Γ and X. An unstable mode would be negative.
void print_phonons(const Painn& model) {
  const Crystal cell = examples::diamond(kSpacing, {1, 1, 1});
  const Neighbours neighbours = examples::neighbours_in(cell, Painn::kCutoff);
  const auto energy = [&](const Tensor& positions) {
    return model.energy(neighbours, tg::cast(neighbours.offsets(positions), tg::kFloat32));
  };
  const Tensor squares =
      tg::eigvalsh(tg::reshape(tg::hessian(energy, cell.positions), {24, 24}) / kMass);
  const Tensor terahertz =
      tg::sign(squares) * tg::sqrt(tg::abs(squares)) * (500 / std::numbers::pi);
  std::printf("phonons of the cubic cell, THz:");
  for (const double frequency : terahertz.to_vector<double>())
    std::printf(" %.1f", std::abs(frequency) < 0.05 ? 0 : frequency);
  std::printf("\n");
}

// Velocity Verlet in steps of 1 fs, with new neighbours in each.
void run_dynamics(const Painn& model, Crystal crystal, int steps) {
  tg::reset_peak_memory();
  const double volume = crystal.volume();
  const auto observe = tg::compile([&](const Neighbours& neighbours) {
    return model.observe(neighbours, crystal.positions, volume);
  });
  Tensor velocities = tg::randn_like(crystal.positions) * std::sqrt(kRoomTemperature / kMass);
  Observables now = observe(examples::neighbours_in(crystal, Painn::kCutoff));
  const auto total_energy = [&] {
    return (now.energy + kMass / 2 * tg::sum(tg::square(velocities))).item<double>();
  };
  const double at_first = total_energy();
  const auto start = std::chrono::steady_clock::now();
  for (int step = 0; step < steps; ++step) {
    velocities = velocities + now.forces / (2 * kMass);
    crystal.positions = crystal.positions + velocities;
    now = observe(examples::neighbours_in(crystal, Painn::kCutoff));
    velocities = velocities + now.forces / (2 * kMass);
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  const auto atoms = static_cast<double>(crystal.atoms());
  std::printf(
      "dynamics of %.0f atoms: %.0f atom-steps/s in %.0f MB; the energy moved by %.3f meV/atom\n",
      atoms, atoms * steps / time.count(), static_cast<double>(tg::memory_stats().peak_bytes) / 1e6,
      1000 * (total_energy() - at_first) / atoms);
}

void evaluate(const Painn& model, const std::vector<Sample>& samples) {
  std::vector<examples::Panel> panels{{"energy, eV/atom"}, {"force, eV/Å"}, {"stress, kbar"}};
  for (const Sample& sample : samples) {
    const auto add = [&](const Observables& from, std::vector<double> examples::Panel::*to) {
      const Tensor values[] = {from.energy / sample.atoms, from.forces, from.stress};
      for (int k = 0; k < 3; ++k)
        std::ranges::copy(values[k].to_vector<double>(), std::back_inserter(panels[k].*to));
    };
    add(sample.labels, &examples::Panel::exact);
    add(sample.predicted_by(model), &examples::Panel::predicted);
  }
  const std::filesystem::path plot = std::filesystem::path(absl::GetFlag(FLAGS_out)) / "parity.svg";
  examples::write_parity_svg(plot, panels);
  const auto error = [&](int k) {
    return tg::l1_loss(tg::tensor(panels[k].predicted), tg::tensor(panels[k].exact)).item<double>();
  };
  std::printf("%zu test cells, in eV/atom, kbar and eV/Å; see %s\n", samples.size(), plot.c_str());
  std::printf("energy MAE: %.4f\nstress MAE: %.2f\nforce MAE: %.3f\n", error(0), error(2),
              error(1));
}

void fit_and_use() {
  const std::filesystem::path data = absl::GetFlag(FLAGS_data);
  if (data.empty() || absl::GetFlag(FLAGS_features) == 0)
    throw std::invalid_argument("give the folder of the cells as --data, and 1 or more --features");
  const std::vector<Sample> training = load_samples(data / "train.safetensors");
  const std::vector<Sample> test = load_samples(data / "test.safetensors");
  double energy_per_atom = 0;
  for (const Sample& sample : training)
    energy_per_atom +=
        sample.labels.energy.item<double>() / sample.atoms / static_cast<double>(training.size());
  tg::manual_seed(absl::GetFlag(FLAGS_seed));
  Painn model(absl::GetFlag(FLAGS_features), kBlocks, energy_per_atom);
  train(model, training);

  const tg::NoGradGuard only_forces;
  print_phonons(model);
  if (const int steps = absl::GetFlag(FLAGS_md_steps); steps > 0) {
    run_dynamics(model, examples::diamond(kSpacing, {5, 5, 5}), steps);
    run_dynamics(model, examples::diamond(kSpacing, {25, 10, 5}), steps);
  }
  evaluate(model, test);
}

}  // namespace

int main(int argc, char** argv) {
  return examples::run_example(
      argc, argv, "Fits a PaiNN potential to cells of silicon, and runs it.", fit_and_use);
}
