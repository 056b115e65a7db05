#include "painn.h"

#include <numbers>

namespace examples {
namespace {

using std::int64_t;
using tg::Tensor;
using Tensors = std::vector<Tensor>;

constexpr int64_t kBases = 16;
constexpr double kKilobars = 1602.1766;  // In an eV per Å³.

}  // namespace

// The first block has no vectors to pass on.
Painn::Block::Block(int64_t width, bool is_first)
    : filter(kBases, (is_first ? 2 : 3) * width, {.bias = false}),
      message({width, width, (is_first ? 2 : 3) * width}, {.activation = tg::silu}),
      mix(width, 2 * width, {.bias = false}),
      update({2 * width, width, 3 * width}, {.activation = tg::silu}) {}

void Painn::Block::list(tg::Members& members) {
  members("filter", filter);
  members("message", message);
  members("mix", mix);
  members("update", update);
}

Painn::Painn(int64_t width, int blocks, double energy_per_atom)
    : energy_per_atom_(energy_per_atom),
      start_(tg::randn({width}).requires_grad_()),
      readout_({width, width, 1}, {.activation = tg::silu}) {
  for (int i = 0; i < blocks; ++i) blocks_.emplace_back(width, i == 0);
}

void Painn::list(tg::Members& members) {
  members("start", start_);
  members("blocks", blocks_);
  members("readout", readout_);
}

Tensor Painn::energy(const Neighbours& neighbours, const Tensor& offsets) const {
  const auto from_sources = [&](const Tensor& x) {
    return tg::index_select(x, 0, neighbours.sources);
  };
  const auto to_targets = [&](const Tensor& x) {
    return tg::scatter_sum(x, neighbours.targets, {.dim = 0, .dim_size = neighbours.atoms});
  };
  const Tensor length = tg::sqrt(tg::sum(offsets * offsets, 1, {.keepdim = true}));
  const Tensor direction = tg::unsqueeze(offsets / length, 2);
  // Bell curves, which fade so that forces are continuous at the cutoff.
  const Tensor basis = tg::exp(-6 * tg::square(length - tg::linspace(1.5, kCutoff, kBases))) *
                       (0.5 * tg::cos(length * (std::numbers::pi / kCutoff)) + 0.5);

  Tensor scalars = tg::broadcast_to(start_, {neighbours.atoms, start_.numel()});
  Tensor vectors;
  for (const Block& block : blocks_) {
    const Tensors sent =
        tg::split(block.filter(basis) * from_sources(block.message(scalars)), start_.numel(), 1);
    const Tensor along = tg::unsqueeze(sent[1], 1) * direction;
    scalars = scalars + to_targets(sent[0]);
    vectors = vectors.defined()
                  ? vectors + to_targets(along + tg::unsqueeze(sent[2], 1) * from_sources(vectors))
                  : to_targets(along);

    // In a perfect crystal the vectors are 0, where a plain length would have a kink.
    const Tensors mixed = tg::chunk(block.mix(vectors), 2, 2);
    const Tensor sizes = tg::sqrt(tg::sum(mixed[0] * mixed[0], 1) + 0.01);
    const Tensors gates = tg::chunk(block.update(tg::cat({scalars, sizes}, 1)), 3, 1);
    scalars = scalars + gates[0] + gates[1] * tg::sum(mixed[0] * mixed[1], 1);
    vectors = vectors + tg::unsqueeze(gates[2], 1) * mixed[1];
  }
  return tg::sum(readout_(scalars)) + energy_per_atom_ * static_cast<double>(neighbours.atoms);
}

// One gradient gives both the forces and the stress, since a strain moves each offset in
// proportion.
Observables Painn::observe(const Neighbours& neighbours, const Tensor& positions,
                           double volume) const {
  const Tensor offsets = tg::cast(neighbours.offsets(positions), tg::kFloat32);
  const auto [total, pull] =
      tg::value_and_grad([&](const Tensor& x) { return energy(neighbours, x); }, offsets);
  const tg::ScatterOptions per_atom{.dim = 0, .dim_size = neighbours.atoms};
  const Tensor virial = tg::flatten(tg::matmul(tg::transpose(offsets, 0, 1), pull));
  return {total,
          tg::scatter_sum(pull, neighbours.targets, per_atom) -
              tg::scatter_sum(pull, neighbours.sources, per_atom),
          virial[tg::tensor({0, 4, 8, 1, 5, 2})] * (-kKilobars / volume)};
}

}  // namespace examples
