// Molecular dynamics in LAMMPS, with a potential that was exported from PyTorch by potential.py.
// The file holds the energy alone: the forces and the virial are its gradients.
//
// LAMMPS keeps the neighbour list, for a pair style that does nothing, and `fix external` calls
// back for the forces in each step. All the atoms must be in one process.
#include <lammps/library.h>
#include <twingrad/twingrad.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <memory>
#include <stdexcept>

#include "../common/command_line.h"
#include "absl/strings/str_format.h"

ABSL_FLAG(std::string, model, "", "the program file that potential.py has written");
ABSL_FLAG(std::string, system, "",
          "LAMMPS commands that set the units, and make the atoms and their velocities; by "
          "default, a crystal of 256 argon atoms");
ABSL_FLAG(examples::Count, steps, 1000, "time steps, at constant energy");
ABSL_FLAG(std::string, first, "", "a .safetensors file for the atoms and forces of the first step");

namespace tg = twingrad;

namespace {

constexpr const char* kArgon = R"(
units metal
lattice fcc 5.3
region box block 0 4 0 4 0 4
create_box 1 box
create_atoms 1 box
mass 1 39.948
displace_atoms all random 0.1 0.1 0.1 1 units box
velocity all create 60 1
timestep 0.002
)";

// LAMMPS keeps flags in the top bits of a neighbour's index.
constexpr int kNeighbourMask = (1 << 29) - 1;

struct Atoms {
  tg::Tensor positions;
  tg::Tensor species;
  tg::Tensor edges;
  tg::Tensor shifts;
};

struct Response {
  tg::Tensor energy;
  tg::Tensor forces;
  tg::Tensor virial;
};

// A strain moves the positions and the shifts alike, so their gradients give the virial.
Response respond(const tg::Program& model, const Atoms& atoms) {
  const tg::Tensor x = atoms.positions.detach().requires_grad_();
  const tg::Tensor shifts = atoms.shifts.detach().requires_grad_();
  const tg::Tensor energy = tg::sum(model(x, atoms.species, atoms.edges, shifts));
  const std::vector<tg::Tensor> slopes = tg::grad(energy, {x, shifts});
  const tg::NoGradGuard no_grad;
  return {energy.detach(), -slopes[0],
          -tg::matmul(tg::transpose(x, 0, 1), slopes[0]) -
              tg::matmul(tg::transpose(shifts, 0, 1), slopes[1])};
}

class Simulation {
 public:
  Simulation(const tg::Program& model, const std::string& system)
      : model_(model), cutoff_(cutoff_of(model)) {
    std::array words = {"lammps", "-log", "none", "-nocite"};
    lammps_.reset(lammps_open_no_mpi(words.size(), const_cast<char**>(words.data()), nullptr));
    system.empty() ? lammps_commands_string(handle(), kArgon)
                   : lammps_file(handle(), system.c_str());
    run(absl::StrFormat("pair_style zero %.17g\npair_coeff * *\nneigh_modify delay 0 check yes\n",
                        cutoff_.item<double>()));
    run("fix model all external pf/callback 1 1\nfix_modify model energy yes virial yes\n");
    run("fix motion all nve\nthermo_style custom step temp pe etotal pxx pyy pzz\nthermo_modify "
        "norm "
        "no\n");
    if (lammps_extract_setting(handle(), "world_size") != 1)
      throw std::runtime_error("the potential needs all the atoms, so run this in one process");
    lammps_set_fix_external_callback(handle(), "model", call_back, this);
  }

  void run(const std::string& commands) const {
    lammps_commands_string(handle(), commands.c_str());
    std::array<char, 1024> message{};
    if (lammps_get_last_error_message(handle(), message.data(), message.size()) != 0)
      throw std::runtime_error(message.data());
  }

  double thermo(const char* keyword) const { return lammps_get_thermo(handle(), keyword); }
  std::int64_t recordings() const { return respond_.stats().recordings; }

  // As LAMMPS has them, after a run.
  tg::NamedTensors state() const {
    const auto many = [this](const tg::Shape& shape, const std::vector<const char*>& keywords) {
      std::vector<double> values;
      for (const char* keyword : keywords) values.push_back(*keyword != '0' ? thermo(keyword) : 0);
      return tg::tensor(values, shape);
    };
    return {{"positions", per_atom("x")},
            {"forces", per_atom("f")},
            {"cell", many({3, 3}, {"lx", "0", "0", "xy", "ly", "0", "xz", "yz", "lz"})},
            {"energy", many({}, {"pe"})},
            {"kinetic_energy", many({}, {"ke"})},
            {"pressure", many({6}, {"pxx", "pyy", "pzz", "pxy", "pxz", "pyz"})}};
  }

 private:
  static tg::Tensor cutoff_of(const tg::Program& model) {
    const tg::NamedTensors tensors = model.state_dict();
    if (!tensors.contains("cutoff"))
      throw std::runtime_error("the model needs a buffer named cutoff");
    return tensors.at("cutoff");
  }

  void* handle() const { return lammps_.get(); }
  int count() const { return lammps_extract_setting(handle(), "nlocal"); }
  template <class T>
  T* array(const char* name) const {
    return static_cast<T*>(lammps_extract_atom(handle(), name));
  }
  tg::Tensor per_atom(const char* name) const {
    return tg::clone(tg::from_blob(array<double*>(name)[0], {count(), 3}));
  }

  // The list has each pair once. A neighbour may be a ghost, which is an image of the atom with its
  // ID.
  Atoms atoms() const {
    const auto cutoff = cutoff_.item<double>();
    double** const x = array<double*>("x");
    const int* const ids = array<int>("id");
    std::vector<std::int64_t> owners(*std::max_element(ids, ids + count()) + 1);
    for (int i = 0; i < count(); ++i) owners[ids[i]] = i;
    std::vector<std::int64_t> pairs;
    std::vector<double> shifts;
    const int list = lammps_find_pair_neighlist(handle(), "zero", 1, 0, 0);
    for (int row = 0; row < lammps_neighlist_num_elements(handle(), list); ++row) {
      int i = 0;
      int length = 0;
      int* neighbours = nullptr;
      lammps_neighlist_element_neighbors(handle(), list, row, &i, &length, &neighbours);
      for (int k = 0; k < length; ++k) {
        const int j = neighbours[k] & kNeighbourMask;
        if (std::hypot(x[j][0] - x[i][0], x[j][1] - x[i][1], x[j][2] - x[i][2]) >= cutoff) continue;
        const std::int64_t owner = owners[ids[j]];
        pairs.insert(pairs.end(), {i, owner, owner, i});
        for (const double sign : {1, -1}) {
          for (int axis = 0; axis < 3; ++axis)
            shifts.push_back(sign * (x[j][axis] - x[owner][axis]));
        }
      }
    }
    const std::int64_t edges = std::ssize(pairs) / 2;
    const tg::DType dtype = cutoff_.dtype();
    return {tg::cast(per_atom("x"), dtype),
            tg::cast(tg::from_blob(array<int>("type"), {count()}), tg::kInt64) - 1,
            tg::contiguous(tg::transpose(tg::tensor(pairs, {edges, 2}), 0, 1)),
            tg::tensor(shifts, {edges, 3}, {.dtype = dtype})};
  }

  static void call_back(void* simulation, std::int64_t /*step*/, int count, int* /*ids*/,
                        double** /*positions*/, double** forces) {
    const auto& self = *static_cast<const Simulation*>(simulation);
    const Response response = self.respond_(self.model_, self.atoms());
    tg::from_blob(forces[0], {count, 3}).copy_(response.forces);
    const std::vector<double> w = response.virial.to_vector<double>();
    std::array virial = {w[0], w[4], w[8], w[1], w[2], w[5]};
    lammps_fix_external_set_energy_global(self.handle(), "model", response.energy.item<double>());
    lammps_fix_external_set_virial_global(self.handle(), "model", virial.data());
  }

  const tg::Program& model_;
  tg::Tensor cutoff_;  // In the dtype of the model.
  tg::Compiled<decltype(&respond)> respond_ = tg::compile(&respond);
  std::unique_ptr<void, void (*)(void*)> lammps_{nullptr, lammps_close};
};

void simulate() {
  if (absl::GetFlag(FLAGS_model).empty())
    throw std::runtime_error("give --model FILE, which examples/lammps/potential.py writes");
  const tg::Program model = tg::load_program(absl::GetFlag(FLAGS_model));
  model.freeze();
  const Simulation simulation(model, absl::GetFlag(FLAGS_system));
  simulation.run("run 0 post no");
  if (const std::string path = absl::GetFlag(FLAGS_first); !path.empty())
    tg::save_safetensors(path, simulation.state());

  const int steps = absl::GetFlag(FLAGS_steps);
  const double first = simulation.thermo("etotal");
  const double potential = simulation.thermo("pe");
  double drift = 0;
  double exchanged = 0;
  const auto start = std::chrono::steady_clock::now();
  for (int done = 0; done < steps; done += 50) {
    simulation.run(absl::StrFormat("run %d pre no post no", std::min(50, steps - done)));
    const double change = std::abs(simulation.thermo("etotal") - first);
    if (!(change <= drift)) drift = change;
    exchanged = std::max(exchanged, std::abs(simulation.thermo("pe") - potential));
  }
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  std::printf("%.0f atom-steps per second, from %lld recordings\n",
              simulation.thermo("atoms") * steps / seconds.count(),
              static_cast<long long>(simulation.recordings()));
  std::printf("largest change of the potential energy: %.3e\n", exchanged);
  std::printf("largest change of the total energy: %.3e\n", drift);
}

}  // namespace

int main(int argc, char** argv) {
  const int status = examples::run_example(
      argc, argv, "Runs LAMMPS with a potential that was exported from PyTorch.", simulate);
  lammps_mpi_finalize();
  return status;
}
