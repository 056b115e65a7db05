#include "crystals.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

namespace examples {
namespace {

using std::int64_t;
using Triple = std::array<int64_t, 3>;
using Point = std::array<double, 3>;

// The atoms of a cell, sorted into boxes that are as wide as the cutoff where the cell allows that.
class Boxes {
 public:
  Boxes(const Crystal& crystal, double cutoff) : lattice_(crystal.lattice.to_vector<double>()) {
    if (crystal.volume() == 0) throw std::runtime_error("it has no volume");
    const tg::Tensor inverse = tg::inv(crystal.lattice);
    const std::vector<double> heights = (1 / tg::norm(inverse, 2, 0)).to_vector<double>();
    // Much vacuum would otherwise make far more boxes than atoms.
    const double most = std::ceil(2 * std::cbrt(static_cast<double>(crystal.atoms())));
    for (int k = 0; k < 3; ++k) {
      const double count = std::clamp(std::floor(heights[k] / cutoff), 1.0, most);
      if (heights[k] < cutoff / 20) throw std::runtime_error("it is almost flat");
      counts_[k] = static_cast<int64_t>(count);
      reach[k] = static_cast<int64_t>(std::ceil(cutoff * count / heights[k]));
    }
    members_.resize(counts_[0] * counts_[1] * counts_[2]);
    const std::vector<double> fractions =
        tg::matmul(crystal.positions, inverse).to_vector<double>();
    for (int64_t atom = 0; atom < crystal.atoms(); ++atom) {
      Triple& box = homes.emplace_back();
      for (int k = 0; k < 3; ++k)
        box[k] = static_cast<int64_t>(
            std::floor(fractions[3 * atom + k] * static_cast<double>(counts_[k])));
      const auto [index, shift] = wrapped(box);
      members_[index].push_back({atom, shift});
    }
  }

  // Calls `visit(atom, shift)` for each image in a box, which may lie outside the cell.
  template <class Visit>
  void for_each_in(const Triple& box, const Visit& visit) const {
    const auto [index, shift] = wrapped(box);
    for (const auto& [atom, own] : members_[index])
      visit(atom, Point{shift[0] - own[0], shift[1] - own[1], shift[2] - own[2]});
  }

  std::vector<Triple> homes;
  // How many boxes away a neighbour can be.
  Triple reach{};

 private:
  // The same box within the cell, and the lattice vector from there.
  std::pair<int64_t, Point> wrapped(const Triple& box) const {
    int64_t index = 0;
    Point shift{};
    for (int k = 0; k < 3; ++k) {
      const int64_t inside = (box[k] % counts_[k] + counts_[k]) % counts_[k];
      const int64_t cells = (box[k] - inside) / counts_[k];
      index = index * counts_[k] + inside;
      for (int c = 0; c < 3; ++c) shift[c] += static_cast<double>(cells) * lattice_[3 * k + c];
    }
    return {index, shift};
  }

  std::vector<double> lattice_;
  Triple counts_{};
  std::vector<std::vector<std::pair<int64_t, Point>>> members_;
};

tg::Tensor load_numbers(const std::filesystem::path& file, const std::string& name,
                        const tg::Shape& shape) {
  const tg::Tensor x = tg::load_safetensors(file, name);
  const std::string place = file.string() + ": " + name;
  if (x.shape() != shape)
    throw std::runtime_error(place + " must be of shape " + to_string(shape) + ", not " +
                             to_string(x.shape()));
  const tg::Tensor bad = tg::nonzero(tg::logical_not(tg::isfinite(x)));
  if (bad.numel() == 0) return tg::cast(x, tg::kFloat64);
  throw std::runtime_error(place + " is not finite in row " +
                           std::to_string(bad[0][0].item<int64_t>()));
}

}  // namespace

double Crystal::volume() const { return std::abs(tg::det(lattice).item<double>()); }

Neighbours neighbours_in(const Crystal& crystal, double cutoff) {
  const Boxes boxes(crystal, cutoff);
  const std::vector<double> positions = crystal.positions.to_vector<double>();
  std::vector<int64_t> targets;
  std::vector<int64_t> sources;
  std::vector<double> shifts;
  for (int64_t target = 0; target < crystal.atoms(); ++target) {
    const auto consider = [&](int64_t source, const Point& shift) {
      double squared = 0;
      for (int c = 0; c < 3; ++c)
        squared += std::pow(positions[3 * source + c] + shift[c] - positions[3 * target + c], 2);
      if (squared >= cutoff * cutoff || (source == target && squared < 1e-12)) return;
      if (squared == 0) throw std::runtime_error("two atoms lie in one place");
      targets.push_back(target);
      sources.push_back(source);
      shifts.insert(shifts.end(), shift.begin(), shift.end());
    };
    const Triple& home = boxes.homes[target];
    for (int64_t i = -boxes.reach[0]; i <= boxes.reach[0]; ++i) {
      for (int64_t j = -boxes.reach[1]; j <= boxes.reach[1]; ++j) {
        for (int64_t k = -boxes.reach[2]; k <= boxes.reach[2]; ++k)
          boxes.for_each_in({home[0] + i, home[1] + j, home[2] + k}, consider);
      }
    }
  }
  return {crystal.atoms(), tg::tensor(targets), tg::tensor(sources),
          tg::reshape(tg::tensor(shifts), {std::ssize(targets), 3})};
}

Crystal diamond(double spacing, const std::array<int64_t, 3>& cells) {
  const tg::Tensor faces =
      tg::tensor({{0.0, 0.0, 0.0}, {0.0, 0.5, 0.5}, {0.5, 0.0, 0.5}, {0.5, 0.5, 0.0}});
  const tg::Tensor corners = tg::stack(
      tg::meshgrid({tg::arange(cells[0]), tg::arange(cells[1]), tg::arange(cells[2])}), -1);
  const tg::Tensor sites = tg::reshape(corners, {-1, 1, 3}) + tg::cat({faces, faces + 0.25});
  return {spacing * tg::eye(3, {tg::kFloat64}) * tg::tensor({cells[0], cells[1], cells[2]}),
          spacing * tg::reshape(sites, {-1, 3})};
}

std::vector<LabelledCrystal> load_crystals(const std::filesystem::path& file) {
  const tg::Tensor counts = tg::load_safetensors(file, "n");
  if (!tg::is_integer(counts.dtype()) || counts.dim() != 1 || counts.numel() == 0 ||
      tg::any(counts < 1).item<bool>())
    throw std::runtime_error(file.string() + ": n must list a positive integer for each cell");
  const int64_t cells = counts.numel();
  const int64_t atoms = tg::sum(counts).item<int64_t>();
  const tg::Tensor lattices = load_numbers(file, "cell", {cells, 3, 3});
  const tg::Tensor positions = load_numbers(file, "pos", {atoms, 3});
  const tg::Tensor energies = tg::cast(load_numbers(file, "energy", {cells}), tg::kFloat32);
  const tg::Tensor forces = tg::cast(load_numbers(file, "forces", {atoms, 3}), tg::kFloat32);
  const tg::Tensor stresses = tg::cast(load_numbers(file, "stress", {cells, 6}), tg::kFloat32);
  std::vector<LabelledCrystal> all;
  int64_t first = 0;
  for (const int64_t count : counts.to_vector<int64_t>()) {
    const int64_t i = std::ssize(all);
    all.push_back({{lattices[i], tg::narrow(positions, 0, first, count)},
                   {energies[i], tg::narrow(forces, 0, first, count), stresses[i]}});
    first += count;
  }
  return all;
}

}  // namespace examples
