"""The workloads of benchmarks/transform_workloads.cc on any engine."""

from collections.abc import Callable, Sequence

import numpy as np
from engine import Array, Engine
from inputs import layers, uniform
from workloads import Prepared, network, pure, with_gradients, workload

Field = Callable[[Array], Array]


def for_each_point(e: Engine, loss: Callable[[Field, Array], Array]) -> Prepared:
    def at_point(p: Sequence[Array], point: Array) -> Array:
        return loss(lambda x: network(e, p, x, e.math.tanh)[0], point)

    def results(points: Array, *p: Array) -> Sequence[Array]:
        gradients = e.transforms.vmap(e.transforms.grad(at_point), (None, 0))(p, points)
        return list(gradients[:-1])

    return pure(e, results, uniform(1, (1024, 2)), *layers([2, 32, 32, 1], 2))


@workload
def per_sample_grads(e: Engine) -> Prepared:
    return for_each_point(e, lambda u, x: (u(x) - 1) ** 2)


@workload
def gauss_newton(e: Engine) -> Prepared:
    return for_each_point(e, lambda u, x: e.math.trace(e.transforms.hessian(u)(x)))


@workload
def tall_jacobian(e: Engine) -> Prepared:
    def curve(p: Array, t: Array) -> Array:
        return p[0] * e.math.exp(-p[1] * t) * e.math.sin(p[2] * t + p[3])

    start = np.array([1, 0.3, 2, 0.1], dtype=np.float32)
    times = uniform(1, (50_000,), 2.5, 2.5)
    return pure(e, lambda p, t: [e.transforms.jacfwd(curve)(p, t)], start, times)


@workload
def dense_hessian(e: Engine) -> Prepared:
    def soft_peak(x: Array, a: Array) -> Array:
        logits = a @ x
        peak = e.constant(logits.max())
        return peak + e.math.log(e.math.exp(logits - peak).sum())

    inputs = uniform(1, (500,)), uniform(2, (500, 500), 0.1)
    return pure(e, lambda x, a: [e.transforms.hessian(soft_peak)(x, a)], *inputs)


@workload
def laplacian_50d(e: Engine) -> Prepared:
    """No peer has a Laplacian, so they get the recurrence for a tanh network by hand."""

    def laplacian(p: Sequence[Array], points: Array) -> Array:
        z, dz = e.linear(points, p[0], p[1]), p[0].T[None]
        ddz: Array = 0
        for k in range(2, len(p), 2):
            h = e.math.tanh(z)
            dh = 1 - h * h
            ddz = (dh * (ddz - 2 * h * (dz * dz).sum(1))) @ p[k].T
            if k + 2 < len(p):
                z, dz = e.linear(h, p[k], p[k + 1]), (dh[:, None] * dz) @ p[k].T
        return ddz

    def results(points: Array, *p: Array) -> Sequence[Array]:
        return with_gradients(e, lambda *w: ((laplacian(w, points) - 1) ** 2).mean(), p)[:-1]

    return pure(e, results, uniform(1, (512, 50)), *layers([50, 64, 64, 64, 1], 2))


@workload
def biharmonic(e: Engine) -> Prepared:
    def results(points: Array, directions: Array, *p: Array) -> Sequence[Array]:
        def loss(*w: Array) -> Array:
            def fourth(v: Array) -> Array:
                return e.along(lambda x: network(e, w, x, e.math.tanh), points, v + 0 * points, 4)

            return ((8 / 9 * e.transforms.vmap(fourth)(directions).sum(0) - 1) ** 2).mean()

        return with_gradients(e, loss, p)[:-1]

    angles = np.arange(3) * np.pi / 3
    directions = np.stack([np.cos(angles), np.sin(angles)], 1).astype(np.float32)
    return pure(e, results, uniform(1, (2000, 2)), directions, *layers([2, 32, 32, 32, 32, 1], 2))
