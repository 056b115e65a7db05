"""The inputs of the workloads. benchmarks/workload_inputs.cc makes the same ones."""

import math
from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

Floats = npt.NDArray[np.float32]
Integers = npt.NDArray[np.int64]

NODES = 50_000
DRAWN_EDGES = 1_000_000


def splitmix(seed: int, count: int) -> npt.NDArray[np.uint64]:
    """SplitMix64 (Steele, Lea and Flood 2014), from the counter seed * 2^32 + 1 on."""
    first = seed * 2**32 + 1
    state = np.arange(first, first + count, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(state ^ (state >> np.uint64(31)))


def fractions(seed: int, count: int) -> npt.NDArray[np.float64]:
    """In [0, 1), with 24 bits each, so that float32 holds them."""
    return np.asarray((splitmix(seed, count) >> np.uint64(40)) / 2**24)


def uniform(seed: int, shape: Sequence[int], bound: float = 1, centre: float = 0) -> Floats:
    values = centre - bound + 2 * bound * fractions(seed, math.prod(shape))
    return values.reshape(shape).astype(np.float32)


def integers(seed: int, count: int, limit: int) -> Integers:
    return np.asarray(splitmix(seed, count) % np.uint64(limit), dtype=np.int64)


def layers(widths: Sequence[int], gain: float = 1) -> list[Floats]:
    """A weight of [out, in] and a bias for each layer."""
    shapes = [
        (n, shape) for n, m in zip(widths, widths[1:], strict=False) for shape in ((m, n), (m,))
    ]
    return [uniform(100 + i, shape, gain / math.sqrt(n)) for i, (n, shape) in enumerate(shapes)]


class Graph:
    """Distinct edges in row-major order. The first rows have far more than the last."""

    def __init__(self) -> None:
        starts = (NODES * fractions(50, DRAWN_EDGES) ** 2).astype(np.int64)
        keys = np.unique(NODES * starts + integers(51, DRAWN_EDGES, NODES))
        self.edges: int = keys.size
        self.rows: Integers = keys // NODES
        self.columns: Integers = keys % NODES
        self.pointers: Integers = np.searchsorted(self.rows, np.arange(NODES + 1))


def checksum(values: npt.NDArray[np.float64]) -> float:
    """As in benchmarks/workload.h."""
    return float(np.dot(values.ravel(), 2 * fractions(9, values.size) - 1))
