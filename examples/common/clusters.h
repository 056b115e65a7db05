#pragma once

#include <twingrad/twingrad.h>

namespace examples {

/// Clusters of 5 to 9 atoms as one graph, with an edge each way between any two atoms of a cluster.
/// The potential is Lennard-Jones's, 4 (r⁻¹² - r⁻⁶) for each pair.
struct Clusters {
  twingrad::Tensor positions;        ///< [atoms, 3].
  twingrad::Tensor cluster_of_atom;  ///< Sorted.
  twingrad::Tensor sources;
  twingrad::Tensor targets;
  twingrad::Tensor energies;  ///< One for each cluster.
  twingrad::Tensor forces;    ///< [atoms, 3], from the formula and not from the tape.
};

Clusters random_clusters(int count);

}  // namespace examples
