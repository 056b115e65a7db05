"""Tensors between the two libraries, from any of PyTorch's devices."""

import torch

import twingrad as tg


def is_inexact(x: object) -> bool:
    return isinstance(x, torch.Tensor) and (x.is_floating_point() or x.is_complex())


def is_exact(x: object) -> bool:
    return isinstance(x, torch.Tensor) and not is_inexact(x)


def from_torch(x: torch.Tensor) -> tg.Tensor:
    """A copy, on no tape."""
    return tg.tensor(x.detach().resolve_conj().cpu())


def to_torch(x: tg.Tensor) -> torch.Tensor:
    """The same memory."""
    return torch.from_dlpack(x)
