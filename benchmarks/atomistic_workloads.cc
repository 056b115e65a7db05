// Equivariant potentials, whose time goes to the edges between atoms.
#include <cmath>
#include <numbers>

#include "workload.h"

namespace workloads {
namespace {

using std::int64_t;
using tg::kAll;
using tg::kNewAxis;
using tg::Tensor;

constexpr int64_t kNeighbours = 28;
constexpr double kCutoff = 5;

// Sorted by their targets, and 1 to 5 long.
struct Edges {
  explicit Edges(int64_t count)
      : atoms(count),
        target(tg::repeat_interleave(tg::arange(atoms), kNeighbours)),
        source((target + 1 + integers(1, target.shape(), 200)) % atoms),
        shifts(uniform(2, {target.numel(), 3}, 0.8, 1.8) *
               (2 * integers(3, {target.numel(), 3}, 2) - 1)),
        positions(uniform(4, {atoms, 3}, 0.1).requires_grad_()) {}

  Tensor from_source(const Tensor& x) const { return tg::index_select(x, 0, source); }
  Tensor to_target(const Tensor& x) const {
    return tg::scatter_sum(x, target, {.dim = 0, .dim_size = atoms});
  }

  std::pair<Tensor, Tensor> lengths_and_directions() const {
    const Tensor r = from_source(positions) - tg::index_select(positions, 0, target) + shifts;
    const Tensor length = tg::sqrt(tg::sum(r * r, 1, {.keepdim = true}));
    return {length, r / length};
  }

  int64_t atoms;
  Tensor target;
  Tensor source;
  Tensor shifts;
  Tensor positions;
};

// Schütt, Unke and Gastegger (2021). Vector features are [atoms, 3, width].
struct Painn {
  Painn(int64_t atoms, int64_t w, int blocks) : edges(atoms), features(uniform(5, {atoms, w})) {
    std::vector<std::pair<int64_t, int64_t>> sizes;
    for (int block = 0; block < blocks; ++block)
      sizes.insert(sizes.end(),
                   {{20, 3 * w}, {w, w}, {w, 3 * w}, {w, 2 * w}, {2 * w, w}, {w, 3 * w}});
    sizes.insert(sizes.end(), {{w, w}, {w, 1}});
    for (const auto& [in, out] : sizes) {
      p.push_back(uniform(100 + p.size(), {out, in}, 1 / std::sqrt(in)));
      p.push_back(uniform(100 + p.size(), {out}, 1 / std::sqrt(in)));
    }
  }

  Tensor two_layers(std::size_t k, const Tensor& x) const {
    return mlp({&p[k], &p[k] + 4}, x, tg::silu);
  }

  Tensor energy() const {
    const auto [length, direction] = edges.lengths_and_directions();
    const Tensor basis = tg::exp(-8.0 * tg::square(length - centres));
    const Tensor envelope = 0.5 * tg::cos(length * (std::numbers::pi / kCutoff)) + 0.5;
    Tensor q = features;
    Tensor mu;
    for (std::size_t k = 0; k + 4 < p.size(); k += 12) {
      const Tensors x = tg::chunk(
          tg::linear(basis, p[k], p[k + 1]) * envelope * edges.from_source(two_layers(k + 2, q)), 3,
          1);
      const Tensor vectors = x[1][{kAll, kNewAxis}] * direction[{kAll, kAll, kNewAxis}];
      q = q + edges.to_target(x[0]);
      mu = mu.defined()
               ? mu + edges.to_target(vectors + x[2][{kAll, kNewAxis}] * edges.from_source(mu))
               : edges.to_target(vectors);
      const Tensors mixed = tg::chunk(tg::linear(mu, p[k + 6], p[k + 7]), 2, 2);
      const Tensor lengths = tg::sqrt(tg::sum(mixed[0] * mixed[0], 1) + 1e-8);
      const Tensors y = tg::chunk(two_layers(k + 8, tg::cat({q, lengths}, 1)), 3, 1);
      q = q + y[0] + y[2] * tg::sum(mixed[0] * mixed[1], 1);
      mu = mu + y[1][{kAll, kNewAxis}] * mixed[1];
    }
    return tg::sum(two_layers(p.size() - 4, q));
  }

  Edges edges;
  Tensor features;
  Tensor centres = tg::linspace(0, kCutoff, 20);
  Tensors p;
};

// Force matching. The last bias shifts the energy and no force.
Step painn_step() {
  const Painn model(256, 64, 3);
  for (const Tensor& x : model.p) x.requires_grad_();
  return [model, forces = uniform(6, {256, 3}, 0.01)] {
    const Tensor slope = tg::grad(model.energy(), model.edges.positions, {.create_graph = true});
    return with_gradients(tg::mean(tg::square(slope + forces)),
                          {model.p.begin(), model.p.end() - 1});
  };
}

// One call of molecular dynamics.
Step painn_forces() {
  return [model = Painn(4096, 32, 2)] {
    return Tensors{tg::grad(model.energy(), model.edges.positions)};
  };
}

// The real spherical harmonics of degrees 0 to 2, each with a mean square of 1.
Tensors harmonics(const Tensor& direction) {
  const Tensors u = tg::unbind(direction, 1);
  const double s = std::sqrt(15);
  return {tg::stack({0 * u[0] + 1}, 1),
          tg::stack({std::sqrt(3) * u[0], std::sqrt(3) * u[1], std::sqrt(3) * u[2]}, 1),
          tg::stack({s * u[0] * u[1], s * u[1] * u[2], std::sqrt(1.25) * (3 * u[2] * u[2] - 1),
                     s * u[0] * u[2], s / 2 * (u[0] * u[0] - u[1] * u[1])},
                    1)};
}

struct Coupling {
  std::size_t of_features;
  std::size_t of_edge;
  Tensor coefficients;
};

// The means of the triple products that are not 0, by Lebedev's rule on 26 points.
std::vector<Coupling> gaunt_couplings() {
  const Tensor axis = tg::tensor({-1.0, 0.0, 1.0});
  const Tensor cube = tg::reshape(tg::stack(tg::meshgrid({axis, axis, axis}), -1), {27, 3});
  const Tensor points = cube[tg::any(cube != 0, 1)];
  const Tensor weights = tg::tensor({1.0 / 21, 4.0 / 105, 9.0 / 280})[tg::sum(points != 0, 1) - 1];
  const Tensors y = harmonics(tg::normalize(points));
  std::vector<Coupling> couplings;
  for (std::size_t n = 0; n < 27; ++n) {
    const Tensor means = tg::einsum("p,pi,pj,pk->ijk", {weights, y[n / 9], y[n / 3 % 3], y[n % 3]});
    const Tensor counts = tg::abs(means) >= 1e-12;
    if (tg::any(counts).item<bool>())
      couplings.push_back({n / 9, n / 3 % 3, tg::cast(tg::where(counts, means, 0), tg::kFloat32)});
  }
  return couplings;
}

// The forces of one equivariant convolution.
Step tensor_product() {
  constexpr int64_t kChannels = 32;
  const Edges edges(512);
  const std::vector<Coupling> couplings = gaunt_couplings();
  Tensors features;
  for (int degree = 0; degree < 3; ++degree)
    features.push_back(uniform(5 + degree, {edges.atoms, 2 * degree + 1, kChannels}));
  const Tensors p = layers({8, 32, std::ssize(couplings) * kChannels});
  for (const Tensor& x : p) x.requires_grad_(false);
  const Tensor waves = tg::cast(
      tg::arange(1, 9, {.dtype = tg::kFloat64}) * std::numbers::pi / kCutoff, tg::kFloat32);
  return [=] {
    const auto [length, direction] = edges.lengths_and_directions();
    const Tensors y = harmonics(direction);
    const Tensors radial =
        tg::split(mlp(p, tg::sin(length * waves) / length, tg::silu), kChannels, 1);
    Tensors h = features;
    for (Tensor& x : h) x = edges.from_source(x);
    Tensor energy = tg::zeros({});
    for (std::size_t k = 0; k < couplings.size(); ++k) {
      const Coupling& c = couplings[k];
      const Tensor message = tg::einsum(
          "eiu,ej,ijk,eu->eku", {h[c.of_features], y[c.of_edge], c.coefficients, radial[k]});
      energy = energy + tg::sum(tg::square(edges.to_target(message)));
    }
    return Tensors{tg::grad(energy, edges.positions)};
  };
}

}  // namespace

std::vector<Workload> atomistic_workloads() {
  return {{"painn_step", painn_step},
          {"painn_forces", painn_forces},
          {"tensor_product", tensor_product}};
}

}  // namespace workloads
