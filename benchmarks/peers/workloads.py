"""Workloads of ops and whole models, on any engine. Each gives its step and first state."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from engine import Array, Engine, Step
from inputs import NODES, Graph, integers, layers, uniform

Prepared = tuple[Step, list[Array]]
WORKLOADS: dict[str, Callable[[Engine], Prepared]] = {}

SCATTERED_ROWS = 500_000
DENSE_SHAPE = (2048, 1024)
RATE = 0.01


def workload(prepare: Callable[[Engine], Prepared]) -> Callable[[Engine], Prepared]:
    WORKLOADS[prepare.__name__] = prepare
    return prepare


def pure(e: Engine, f: Callable[..., Sequence[Array]], *inputs: Any) -> Prepared:
    return (lambda *state: (f(*state), ())), [e.array(x) for x in inputs]


def with_gradients(
    e: Engine, f: Callable[..., Array], inputs: Sequence[Array], cotangent: Any = None
) -> list[Array]:
    value, gradients, _ = e.pull_back(lambda *x: (f(*x), ()), inputs, cotangent)
    return [value, *gradients]


def both_ways(
    e: Engine, f: Callable[..., Array], x: Any, cotangent: Any, *indices: Any
) -> Prepared:
    """f(x, *indices), and the gradient for x."""
    return pure(
        e,
        lambda x, g, *rest: with_gradients(e, lambda v: f(v, *rest), [x], g),
        x,
        cotangent,
        *indices,
    )


def network(e: Engine, p: Sequence[Array], x: Array, activation: Callable[[Array], Array]) -> Array:
    for k in range(0, len(p), 2):
        x = e.linear(activation(x) if k > 0 else x, p[k], p[k + 1])
    return x


@workload
def scalar_chain(e: Engine) -> Prepared:
    def chain(a: Array, c: Array, start: Array) -> Array:
        return e.iterate(lambda y: e.math.sin(y) * a + c, start, 1000)

    return pure(e, lambda *leaves: with_gradients(e, chain, leaves), *np.array([0.9, 0.1, 0.5]))


@workload
def tiny_mlp(e: Engine) -> Prepared:
    def step(x: Array, target: Array, *p: Array) -> tuple[list[Array], list[Array]]:
        loss, *gradients = with_gradients(
            e, lambda *p: ((network(e, p, x, e.math.tanh) - target) ** 2).mean(), p
        )
        return [loss], [x, target, *e.descend(p, gradients, RATE)]

    inputs = [uniform(1, (32, 2)), uniform(2, (32, 1)), *layers([2, 16, 16, 1])]
    return step, [e.array(x) for x in inputs]


@workload
def cumprod_grad(e: Engine) -> Prepared:
    is_zero = integers(2, math.prod(DENSE_SHAPE), 2048).reshape(DENSE_SHAPE) == 0
    x = np.where(is_zero, np.float32(0), uniform(1, DENSE_SHAPE, 0.05, 1))
    return both_ways(e, lambda x: e.math.cumprod(x, 1), x, uniform(3, DENSE_SHAPE))


@workload
def divide_double_grad(e: Engine) -> Prepared:
    def first(x: Array, y: Array, g: Array) -> tuple[Array, ...]:
        return tuple(with_gradients(e, lambda x, y: x / y, [x, y], g)[1:])

    inputs = [uniform(seed, DENSE_SHAPE, centre=2 if seed == 2 else 0) for seed in range(1, 6)]
    return pure(e, lambda x, y, g, u, v: with_gradients(e, first, [x, y, g], (u, v))[1:], *inputs)


@workload
def sparse_unary(e: Engine) -> Prepared:
    """On the values alone, since no peer differentiates these ops on a sparse tensor."""
    shape = (Graph().edges,)

    def chain(values: Array) -> Array:
        return e.math.tanh(e.math.sin(e.math.sqrt(e.activations.relu(values))))

    return both_ways(e, chain, uniform(1, shape, 1, 1.5), uniform(2, shape))


@workload
def sparse_softmax(e: Engine) -> Prepared:
    graph = Graph()
    inputs = (
        uniform(1, (graph.edges,), 4),
        uniform(2, (graph.edges,)),
        np.stack([graph.rows, graph.columns]),
    )
    return both_ways(e, lambda values, at: e.row_softmax(values, at, NODES), *inputs)


@workload
def spmm(e: Engine) -> Prepared:
    def results(matrix: Array, x: Array, g: Array, *indices: Array) -> list[Array]:
        return with_gradients(e, lambda matrix, x: e.spmm(matrix, x, *indices), [matrix, x], g)

    graph = Graph()
    dense = uniform(2, (NODES, 64)), uniform(3, (NODES, 64))
    step, state = pure(
        e, results, uniform(1, (graph.edges,)), *dense, graph.rows, graph.pointers, graph.columns
    )
    state[0] = e.sparse_variable(state[0], state[4], state[5])
    return step, state


def scattered(
    e: Engine, f: Callable[[Array, Array, int], Array], result_shape: tuple[int, int]
) -> Prepared:
    x = uniform(1, (SCATTERED_ROWS, result_shape[1]))
    index = integers(2, SCATTERED_ROWS, NODES)
    return both_ways(e, lambda x, index: f(x, index, NODES), x, uniform(3, result_shape), index)


@workload
def scatter_sum(e: Engine) -> Prepared:
    return scattered(e, e.scatter_sum, (NODES, 32))


@workload
def scatter_max(e: Engine) -> Prepared:
    return scattered(e, e.scatter_max, (NODES, 32))


@workload
def scatter_softmax(e: Engine) -> Prepared:
    return scattered(e, e.scatter_softmax, (SCATTERED_ROWS, 8))


@workload
def segment_mean(e: Engine) -> Prepared:
    graph = Graph()
    x = uniform(1, (graph.edges, 16))
    return both_ways(e, e.segment_mean, x, uniform(2, (NODES, 16)), graph.rows, graph.pointers)


@workload
def mlp_step(e: Engine) -> Prepared:
    def step(x: Array, labels: Array, *p: Array) -> tuple[list[Array], list[Array]]:
        loss, *gradients = with_gradients(
            e, lambda *p: e.cross_entropy(network(e, p, x, e.activations.relu), labels), p
        )
        return [loss, gradients[0]], [x, labels, *e.descend(p, gradients, RATE)]

    inputs = [uniform(1, (256, 784)), integers(2, 256, 10), *layers([784, 512, 512, 10])]
    return step, [e.array(x) for x in inputs]


@workload
def pinn_burgers(e: Engine) -> Prepared:
    def loss(x: Array, t: Array, ones: Array, p: Sequence[Array]) -> Array:
        def solution(x: Array, t: Array) -> Array:
            return network(e, p, e.math.concatenate([x, t], 1), e.math.tanh)

        def slope(x: Array) -> tuple[Array, list[Array]]:
            u, u_x, u_t = with_gradients(e, solution, [x, t], ones)
            return u_x, [u, u_t]

        u_x, (u_xx,), (u, u_t) = e.pull_back(slope, [x], ones)
        return ((u_t + u * u_x - 0.01 / math.pi * u_xx) ** 2).mean()

    points = (10_000, 1)
    inputs = uniform(1, points), uniform(2, points, 0.5, 0.5), np.ones(points, np.float32)
    return pure(
        e,
        lambda x, t, ones, *p: with_gradients(e, lambda *p: loss(x, t, ones, p), p),
        *inputs,
        *layers([2, *[20] * 8, 1], gain=2),
    )


@workload
def force_field(e: Engine) -> Prepared:
    atoms, edges = 2000, 60_000

    def results(
        positions: Array,
        forces: Array,
        features: Array,
        centres: Array,
        sources: Array,
        targets: Array,
        *p: Array,
    ) -> list[Array]:
        def energy(positions: Array, p: Sequence[Array]) -> Array:
            offsets = e.take(positions, targets) - e.take(positions, sources)
            r = e.math.sqrt((offsets * offsets).sum(1))[:, None]
            bases = e.math.exp(-4.0 * (r - centres) ** 2) / (1.0 + r)
            filters = network(e, p[:4], bases, e.activations.silu)
            h = features
            for weight, bias in (p[4:6], p[6:8]):
                gathered = e.scatter_sum(e.take(h, sources) * filters, targets, atoms)
                h = h + e.activations.silu(e.linear(gathered, weight, bias))
            return e.linear(h, p[8], p[9]).sum()

        def loss(*p: Array) -> Array:
            _, slope = with_gradients(e, lambda at: energy(at, p), [positions])
            return ((slope + forces) ** 2).mean()

        # The last bias shifts the energy and no force.
        return with_gradients(e, loss, p)[:-1]

    sources = integers(1, edges, atoms)
    targets = (sources + 1 + integers(2, edges, atoms - 1)) % atoms
    centres = (0.2 * np.arange(16)).astype(np.float32)
    per_atom = uniform(3, (atoms, 3)), uniform(4, (atoms, 3), 0.01), uniform(5, (atoms, 32))
    return pure(e, results, *per_atom, centres, sources, targets, *layers([16, 32, 32, 32, 32, 1]))
