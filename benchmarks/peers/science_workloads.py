"""The workloads of benchmarks/science_workloads.cc on any engine."""

from collections.abc import Callable

import numpy as np
from engine import Array, Engine
from inputs import uniform
from workloads import Prepared, pure, with_gradients, workload


def differentiated(e: Engine, f: Callable[..., Array], *inputs: Array) -> Prepared:
    return pure(e, lambda *state: with_gradients(e, f, state), *inputs)


@workload
def ode_rollout(e: Engine) -> Prepared:
    start = e.array(np.ones(2))

    def final(p: Array) -> Array:
        def f(y: Array) -> Array:
            meetings = y[0] * y[1]
            return e.math.stack([p[0] * y[0] - p[1] * meetings, p[3] * meetings - p[2] * y[1]])

        def step(y: Array, h: float = 0.005) -> Array:
            k1 = f(y)
            k2 = f(y + h / 2 * k1)
            k3 = f(y + h / 2 * k2)
            return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + f(y + h * k3))

        return e.iterate(step, start, 2000).sum()

    return differentiated(e, final, np.array([1.5, 1.0, 3.0, 1.0]))


@workload
def gaussian_process(e: Engine) -> Prepared:
    identity = e.array(np.eye(1024))

    def likelihood(x: Array, y: Array) -> Array:
        factor = e.math.linalg.cholesky(e.math.exp(-8 * (x - x.T) ** 2) + 0.1 * identity)
        fit = 0.5 * (e.solve_lower(factor, y) ** 2).sum()
        return fit + e.math.log(e.math.diagonal(factor)).sum()

    columns = (uniform(seed, (1024, 1), 4).astype(np.float64) for seed in (1, 2))
    return differentiated(e, likelihood, *columns)


@workload
def fourier_layer(e: Engine) -> Prepared:
    def loss(x: Array, real: Array, imaginary: Array) -> Array:
        low = e.math.fft.rfft2(x)[..., :12, :12]
        modes = e.math.einsum("bixy,ioxy->boxy", low, e.complex(real, imaginary))
        return (e.math.fft.irfft2(modes, (64, 64)) ** 2).mean()

    weights = (uniform(seed, (32, 32, 12, 12)) for seed in (2, 3))
    return differentiated(e, loss, uniform(1, (8, 32, 64, 64)), *weights)


@workload
def convolution(e: Engine) -> Prepared:
    inputs = uniform(1, (16, 32, 32, 32)), uniform(2, (32, 32, 3, 3), 0.1)
    return differentiated(e, lambda x, w: (e.convolve(x, w) ** 2).mean(), *inputs)
