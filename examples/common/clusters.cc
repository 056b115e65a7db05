#include "clusters.h"

#include <vector>

namespace examples {
namespace {

namespace tg = twingrad;

// Each new atom lands 1 to 1.4 from an earlier one, and no nearer than 1 to any.
tg::Tensor random_cluster() {
  const auto size = tg::randint(5, 10, {}).item<std::int64_t>();
  tg::Tensor atoms = tg::zeros({1, 3});
  while (atoms.size(0) < size) {
    const tg::Tensor direction = tg::randn({1, 3});
    const tg::Tensor neighbour = tg::index_select(atoms, 0, tg::randint(atoms.size(0), {1}));
    const tg::Tensor atom = neighbour + direction / tg::norm(direction) * (1 + 0.4 * tg::rand({}));
    if (tg::amin(tg::norm(atoms - atom, 2, 1)).item<double>() >= 1) atoms = tg::cat({atoms, atom});
  }
  return atoms;
}

}  // namespace

Clusters random_clusters(int count) {
  std::vector<tg::Tensor> positions;
  std::vector<std::int64_t> cluster_of_atom;
  std::vector<std::int64_t> sources;
  std::vector<std::int64_t> targets;
  for (int cluster = 0; cluster < count; ++cluster) {
    const std::int64_t first = std::ssize(cluster_of_atom);
    const std::int64_t last = first + positions.emplace_back(random_cluster()).size(0);
    cluster_of_atom.resize(last, cluster);
    for (std::int64_t source = first; source < last; ++source) {
      for (std::int64_t target = first; target < last; ++target) {
        if (source == target) continue;
        sources.push_back(source);
        targets.push_back(target);
      }
    }
  }
  Clusters c{tg::cat(positions),
             tg::tensor(cluster_of_atom),
             tg::tensor(sources),
             tg::tensor(targets),
             {},
             {}};

  const tg::Tensor offsets =
      tg::index_select(c.positions, 0, c.targets) - tg::index_select(c.positions, 0, c.sources);
  const tg::Tensor inverse_square = 1 / tg::sum(tg::square(offsets), 1, {.keepdim = true});
  const tg::Tensor sixth = tg::pow(inverse_square, 3);
  // Each pair has two edges, which share its energy.
  c.energies = tg::scatter_sum(tg::flatten(2 * sixth * (sixth - 1)),
                               tg::index_select(c.cluster_of_atom, 0, c.sources));
  c.forces = tg::scatter_sum(24 * sixth * (2 * sixth - 1) * inverse_square * offsets, c.targets,
                             {.dim = 0});
  return c;
}

}  // namespace examples
