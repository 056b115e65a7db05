"""The workloads of benchmarks/atomistic_workloads.cc on any engine."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from engine import Array, Engine
from inputs import integers, layers, uniform
from workloads import Prepared, network, pure, with_gradients, workload

NEIGHBOURS = 28
CUTOFF = 5


def crystal(atoms: int) -> list[Any]:
    """The positions, and then the arrays of `Edges`."""
    count = atoms * NEIGHBOURS
    targets = np.arange(count) // NEIGHBOURS
    signs = (2 * integers(3, 3 * count, 2) - 1).reshape(count, 3).astype(np.float32)
    sources = (targets + 1 + integers(1, count, 200)) % atoms
    return [uniform(4, (atoms, 3), 0.1), sources, targets, uniform(2, (count, 3), 0.8, 1.8) * signs]


@dataclass
class Edges:
    e: Engine
    sources: Array
    targets: Array
    shifts: Array

    def from_source(self, x: Array) -> Array:
        return self.e.take(x, self.sources)

    def to_target(self, x: Array) -> Array:
        return self.e.scatter_sum(x, self.targets, len(self.targets) // NEIGHBOURS)

    def lengths_and_directions(self, positions: Array) -> tuple[Array, Array]:
        offsets = self.from_source(positions) - self.e.take(positions, self.targets) + self.shifts
        lengths = self.e.math.sqrt((offsets * offsets).sum(1))[:, None]
        return lengths, offsets / lengths


def painn_inputs(atoms: int, w: int, blocks: int) -> list[Any]:
    """The features, the centres of the basis, and the weights."""
    block = [(20, 3 * w), (w, w), (w, 3 * w), (w, 2 * w), (2 * w, w), (w, 3 * w)]
    shapes = [(n, shape) for n, m in [*block * blocks, (w, w), (w, 1)] for shape in ((m, n), (m,))]
    weights = [uniform(100 + i, shape, 1 / math.sqrt(n)) for i, (n, shape) in enumerate(shapes)]
    return [uniform(5, (atoms, w)), np.linspace(0, CUTOFF, 20, dtype=np.float32), *weights]


def painn_slope(
    edges: Edges, positions: Array, features: Array, centres: Array, p: Sequence[Array]
) -> Array:
    e = edges.e
    w = features.shape[1]

    def two_layers(k: int, x: Array) -> Array:
        return network(e, p[k : k + 4], x, e.activations.silu)

    def energy(at: Array) -> Array:
        lengths, directions = edges.lengths_and_directions(at)
        basis = e.math.exp(-8.0 * (lengths - centres) ** 2)
        envelope = 0.5 * e.math.cos(lengths * (math.pi / CUTOFF)) + 0.5
        q, mu = features, None
        for k in range(0, len(p) - 4, 12):
            filters = e.linear(basis, p[k], p[k + 1]) * envelope
            x = e.split(filters * edges.from_source(two_layers(k + 2, q)), w)
            vectors = x[1][:, None] * directions[:, :, None]
            q = q + edges.to_target(x[0])
            if mu is None:
                mu = edges.to_target(vectors)
            else:
                mu = mu + edges.to_target(vectors + x[2][:, None] * edges.from_source(mu))
            u, v = e.split(e.linear(mu, p[k + 6], p[k + 7]), w)
            sizes = e.math.sqrt((u * u).sum(1) + 1e-8)
            y = e.split(two_layers(k + 8, e.math.concatenate([q, sizes], 1)), w)
            q = q + y[0] + y[2] * (u * v).sum(1)
            mu = mu + y[1][:, None] * v
        return two_layers(len(p) - 4, q).sum()

    return with_gradients(e, energy, [positions])[1]


@workload
def painn_step(e: Engine) -> Prepared:
    def results(forces: Array, positions: Array, *rest: Array) -> list[Array]:
        def loss(*p: Array) -> Array:
            slope = painn_slope(Edges(e, *rest[:3]), positions, rest[3], rest[4], p)
            return ((slope + forces) ** 2).mean()

        # The last bias shifts the energy and no force.
        return with_gradients(e, loss, rest[5:])[:-1]

    return pure(e, results, uniform(6, (256, 3), 0.01), *crystal(256), *painn_inputs(256, 64, 3))


@workload
def painn_forces(e: Engine) -> Prepared:
    def results(positions: Array, *rest: Array) -> list[Array]:
        return [painn_slope(Edges(e, *rest[:3]), positions, rest[3], rest[4], rest[5:])]

    return pure(e, results, *crystal(4096), *painn_inputs(4096, 32, 2))


def harmonics(namespace: Any, directions: Array) -> list[Array]:
    x, y, z = directions[:, 0], directions[:, 1], directions[:, 2]
    s = math.sqrt(15)
    second = [s * x * y, s * y * z, 1.25**0.5 * (3 * z * z - 1), s * x * z, s / 2 * (x * x - y * y)]
    first = [math.sqrt(3) * x, math.sqrt(3) * y, math.sqrt(3) * z]
    return [namespace.stack(columns, 1) for columns in ([0 * x + 1], first, second)]


def gaunt_couplings() -> list[tuple[int, int, Any]]:
    points = np.array([p for p in itertools.product((-1.0, 0.0, 1.0), repeat=3) if any(p)])
    weights = np.array([1 / 21, 4 / 105, 9 / 280])[np.count_nonzero(points, axis=1) - 1]
    y = harmonics(np, points / np.linalg.norm(points, axis=1, keepdims=True))
    couplings = []
    for i, j, k in itertools.product(range(3), repeat=3):
        means = np.einsum("p,pi,pj,pk->ijk", weights, y[i], y[j], y[k])
        means[abs(means) < 1e-12] = 0
        if means.any():
            couplings.append((i, j, means.astype(np.float32)))
    return couplings


@workload
def tensor_product(e: Engine) -> Prepared:
    atoms, channels = 512, 32
    couplings = [(i, j, e.array(means)) for i, j, means in gaunt_couplings()]

    def results(positions: Array, *rest: Array) -> list[Array]:
        edges, waves, features, p = Edges(e, *rest[:3]), rest[3], rest[4:7], rest[7:]

        def energy(at: Array) -> Array:
            lengths, directions = edges.lengths_and_directions(at)
            y = harmonics(e.math, directions)
            basis = e.math.sin(lengths * waves) / lengths
            radial = e.split(network(e, p, basis, e.activations.silu), channels)
            h = [edges.from_source(x) for x in features]
            messages = (
                e.math.einsum("ej,ijk,eiu,eu->eku", y[j], means, h[i], weights)
                for (i, j, means), weights in zip(couplings, radial, strict=True)
            )
            return sum((edges.to_target(message) ** 2).sum() for message in messages)

        return with_gradients(e, energy, [positions])[1:]

    waves = (np.arange(1, 9) * math.pi / CUTOFF).astype(np.float32)
    features = [uniform(5 + degree, (atoms, 2 * degree + 1, channels)) for degree in range(3)]
    weights = layers([8, 32, len(couplings) * channels])
    return pure(e, results, *crystal(atoms), waves, *features, *weights)
