"""Exports an interatomic potential from PyTorch, for the example `lammps_md`.

It is a Lennard-Jones term for argon plus a small PaiNN with seeded, untrained weights, and stands
in for your own model. Any model will do that has these four inputs and a buffer `cutoff`.
"""

import argparse
import math
from pathlib import Path

import torch
from torch import Tensor, nn

import twingrad.torch


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, outputs))


class Round(nn.Module):  # type: ignore[misc]
    """One message and one update of PaiNN (Schütt, Unke and Gastegger, 2021)."""

    def __init__(self, width: int, bases: int) -> None:
        super().__init__()
        self.sender = mlp(width, width, 3 * width)
        self.filter = nn.Linear(bases, 3 * width, bias=False)
        self.mix = nn.Linear(width, 2 * width, bias=False)
        self.gates = mlp(2 * width, width, 3 * width)

    def forward(
        self, s: Tensor, v: Tensor, edges: Tensor, bases: Tensor, directions: Tensor
    ) -> tuple[Tensor, Tensor]:
        source, target = edges
        to_s, to_v, along = (self.sender(s)[source] * self.filter(bases)).chunk(3, -1)
        s = s.index_add(0, target, to_s)
        v = v.index_add(
            0, target, v[source] * to_v[:, None] + directions[..., None] * along[:, None]
        )
        u, w = self.mix(v).chunk(2, -1)
        lengths = torch.sqrt((w * w).sum(1) + 1e-4)
        on_v, on_product, on_s = self.gates(torch.cat([s, lengths], -1)).chunk(3, -1)
        return s + on_product * (u * w).sum(1) + on_s, v + on_v[:, None] * u


class Potential(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int = 16, bases: int = 8, cutoff: float = 6.0) -> None:
        super().__init__()
        self.embedding = nn.Embedding(4, width)
        self.rounds = nn.ModuleList(Round(width, bases) for _ in range(2))
        self.readout = mlp(width, width, 1)
        self.register_buffer("cutoff", torch.tensor(cutoff))
        self.register_buffer("frequencies", torch.arange(1, bases + 1) * math.pi / cutoff)

    def forward(self, positions: Tensor, species: Tensor, edges: Tensor, shifts: Tensor) -> Tensor:
        """The energy in eV.

        `edges` has the sources in row 0 and the targets in row 1, with each pair both ways round.
        `shifts` moves each target to its periodic image near the source. Lengths are in Å.
        """
        vectors = positions[edges[1]] + shifts - positions[edges[0]]
        r = vectors.norm(dim=1, keepdim=True)
        envelope = (1 - (r / self.cutoff) ** 6) ** 3
        bases = torch.sin(r * self.frequencies) / r * envelope
        s = self.embedding(species)
        v = s.new_zeros(s.shape[0], 3, s.shape[1])
        for step in self.rounds:
            s, v = step(s, v, edges, bases, vectors / r)
        pairs = 0.0208 * ((3.4 / r) ** 12 - (3.4 / r) ** 6) * envelope
        return pairs.sum() + 0.02 * self.readout(s).sum()


def seeded() -> Potential:
    torch.manual_seed(0)
    return Potential().double().eval()  # type: ignore[no-any-return]


def export(model: Potential, path: Path) -> None:
    atoms, pairs = torch.export.Dim("atoms"), torch.export.Dim("pairs")
    example = (
        torch.rand(5, 3, dtype=torch.float64),
        torch.zeros(5, dtype=torch.int64),
        torch.randint(5, (2, 12)),
        torch.full((12, 3), 2.5, dtype=torch.float64),
    )
    sizes = ({0: atoms}, {0: atoms}, {1: pairs}, {0: pairs})
    twingrad.torch.save_program(path, torch.export.export(model, example, dynamic_shapes=sizes))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="the .safetensors file to write")
    export(seeded(), parser.parse_args().path)
