"""Models in plain PyTorch. Each has its inputs at any size, and its dynamic dims."""

import sys
from pathlib import Path

import torch
from torch import nn
from torch.export import Dim

sys.path.append(str(Path(__file__).parents[3] / "examples/lammps"))
from potential import Potential  # noqa: E402


class PaiNN(Potential):
    dims = ({0: (atoms := Dim("atoms"))}, {0: atoms}, {1: (pairs := Dim("pairs"))}, {0: pairs})

    @staticmethod
    def inputs(n):
        edges = torch.randint(n, (2, 5 * n))
        return torch.rand(n, 3), torch.randint(4, (n,)), edges, torch.rand(5 * n, 3) + 2


class GraphAttention(nn.Module):
    dims = ({0: Dim("nodes")}, {1: Dim("links")})

    def __init__(self):
        super().__init__()
        self.project = nn.Linear(6, 12, bias=False)
        self.attend = nn.Parameter(torch.randn(2, 3, 4))
        self.out = nn.Sequential(nn.ELU(), nn.Dropout(0.5), nn.LayerNorm(12), nn.Linear(12, 5))

    def forward(self, x, edges):
        n = x.size(0)
        source, target = torch.cat([edges, torch.arange(n).repeat(2, 1)], 1)
        h = self.project(x).view(n, 3, 4)
        left, right = torch.einsum("nhf,shf->snh", h, self.attend)
        score = nn.functional.leaky_relu(left[source] + right[target], 0.2)
        index = target[:, None].expand_as(score)
        peak = score.new_zeros(n, 3).scatter_reduce(
            0, index, score.detach(), "amax", include_self=False
        )
        weight = (score - peak[target]).exp()
        weight = weight / score.new_zeros(n, 3).scatter_add_(0, index, weight)[target]
        mixed = torch.zeros_like(h).index_add_(0, target, weight.unsqueeze(-1) * h[source])
        return self.out(mixed.flatten(1)).log_softmax(-1)

    @staticmethod
    def inputs(n):
        return torch.randn(n, 6), torch.randint(n, (2, 4 * n))


class FourierOperator(nn.Module):
    dims = ({0: Dim.DYNAMIC, 1: Dim.DYNAMIC, 2: Dim.DYNAMIC},)

    def __init__(self):
        super().__init__()
        self.lift = nn.Linear(2, 4)
        self.modes = nn.Parameter(torch.randn(2, 4, 4, 3, 3, dtype=torch.cdouble) / 4)
        self.local = nn.Conv2d(4, 4, 1)

    def forward(self, u):
        b, h, w = u.shape
        grid = (torch.arange(w) / (w - 1)).expand(b, h, w)
        x = self.lift(torch.stack([u, grid], -1)).permute(0, 3, 1, 2)
        spectrum = torch.fft.rfft2(x)
        kept = torch.zeros(b, 4, h, w // 2 + 1, dtype=torch.cdouble)
        kept[:, :, :3, :3] = torch.einsum("bixy,ioxy->boxy", spectrum[:, :, :3, :3], self.modes[0])
        kept[:, :, -3:, :3] = torch.einsum(
            "bixy,ioxy->boxy", spectrum[:, :, -3:, :3], self.modes[1]
        )
        return nn.functional.gelu(torch.fft.irfft2(kept, s=(h, w)) + self.local(x)).mean(1)

    @staticmethod
    def inputs(n):
        return (torch.randn(n // 3, n + 1, n + 3),)
