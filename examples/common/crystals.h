// Periodic cells of atoms, and who is near whom in them. Lengths are in Å and energies in eV.
#pragma once

#include <twingrad/twingrad.h>

#include <array>
#include <filesystem>
#include <vector>

namespace examples {

namespace tg = twingrad;

struct Crystal {
  std::int64_t atoms() const { return positions.size(0); }
  double volume() const;

  /// [3, 3] in float64, with a lattice vector in each row.
  tg::Tensor lattice;
  /// [atoms, 3] in float64. They may lie outside the cell.
  tg::Tensor positions;
};

/// A pair for each atom and each periodic image of another, or of itself, within the cutoff.
struct Neighbours {
  /// From each target to its source.
  tg::Tensor offsets(const tg::Tensor& positions) const {
    return tg::index_select(positions, 0, sources) - tg::index_select(positions, 0, targets) +
           shifts;
  }

  std::int64_t atoms;
  /// Sorted.
  tg::Tensor targets;
  tg::Tensor sources;
  /// [pairs, 3] in float64: the lattice vector from a source to its image.
  tg::Tensor shifts;
};

/// In time that grows with the atoms.
Neighbours neighbours_in(const Crystal& crystal, double cutoff);

/// So many cubic cells of 8 atoms along each axis.
Crystal diamond(double spacing, const std::array<std::int64_t, 3>& cells);

/// What a calculation has found for a cell, in float32.
struct Observables {
  tg::Tensor energy;
  tg::Tensor forces;
  /// In kbar and positive under compression: xx, yy, zz, xy, yz, xz.
  tg::Tensor stress;
};

struct LabelledCrystal {
  Crystal crystal;
  Observables labels;
};

/// From the tensors `n` (the atoms of each cell), `cell`, `energy` and `stress`, and `pos` and
/// `forces` for all atoms in order.
std::vector<LabelledCrystal> load_crystals(const std::filesystem::path& file);

}  // namespace examples
