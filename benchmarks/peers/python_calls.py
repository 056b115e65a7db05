#!/usr/bin/env python3
"""The cost of one op on tiny tensors, called from Python, in twingrad and in PyTorch."""

import timeit
from typing import Any

import torch

import twingrad

CALLS = [
    "a + b",
    "a * 2.0",
    "lib.exp(a)",
    "a.sum()",
    "lib.sum(m, 0)",
    "lib.softmax(m, dim=-1)",
    "m @ m",
    "m[1]",
    "m[:, 1:3]",
    "m.reshape([16])",
    "lib.cat([a, b])",
    "lib.zeros([4])",
    "w * a",
    "lib.sum(w * a).backward()",
]


def nanoseconds(call: str, lib: Any) -> float:
    names = {"lib": lib, "a": lib.rand([4]), "b": lib.rand([4]), "m": lib.rand([4, 4])}
    names["w"] = lib.rand([4], requires_grad=True)
    return min(timeit.repeat(call, globals=names, number=10_000, repeat=9)) * 1e5


if __name__ == "__main__":
    torch.set_num_threads(1)
    twingrad.set_num_threads(1)
    print(f"{'call':28}{'twingrad ns':>12}{'PyTorch ns':>12}{'speed-up':>10}")
    for call in CALLS:
        ours, theirs = nanoseconds(call, twingrad), nanoseconds(call, torch)
        print(f"{call:28}{ours:12.0f}{theirs:12.0f}{theirs / ours:10.2f}")
