"""A PyTorch function and its derivatives, as functions of one list of tensors: the point.

Level 0 is the function's outputs. Level k + 1 takes the point of level k and a cotangent for each
of its results, and gives the gradient for each tensor of that point.
"""

import contextlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree

import twingrad as tg
from twingrad.torch._tensors import is_inexact


class Tower:
    """The levels of a function."""

    def __init__(
        self, f: Callable[..., Any], inputs: Sequence[Any], seed: int, is_wide: bool = False
    ) -> None:
        self.f = f
        self.inputs = list(inputs)
        self._seed = seed
        self._is_wide = is_wide
        self._leaves, self._structure = _pytree.tree_flatten(self.inputs)
        inexact = [i for i, x in enumerate(self._leaves) if is_inexact(x)]
        self._places = [i for i in inexact if self._leaves[i].requires_grad] or inexact
        self.variables = [self._leaves[i] for i in self._places]
        if not self.variables:
            raise tg.Error("gradcheck: there is no floating or complex input to differentiate for")

    def names(self) -> list[str]:
        try:
            parameters = inspect.signature(self.f).parameters.values()
            names = [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
        except (TypeError, ValueError):
            names = []
        names += [f"input {i}" for i in range(len(names), len(self.inputs))]
        paths = [path for path, _ in _pytree.tree_leaves_with_path(self.inputs)]
        return [names[paths[i][0].idx] + _pytree.keystr(paths[i][1:]) for i in self._places]

    def level(self, level: int, point: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Each run draws the same random numbers, and gets copies, which it may overwrite."""
        device = self.variables[0].device
        devices = [] if device.type == "cpu" else [device]
        with torch.random.fork_rng(devices, device_type=device.type), torch.enable_grad():
            torch.default_generator.manual_seed(self._seed)
            if devices:
                torch.get_device_module(device).manual_seed(self._seed)
            homes = [x.device for x in self.variables] + [device] * len(point)
            leaves = [
                (widened(x, 8) if self._is_wide else x).detach().to(home).requires_grad_()
                for x, home in zip(point, homes, strict=False)
            ]
            count = len(self.variables)
            results = self._outputs(leaves[:count])
            for k in range(level):
                cotangents = leaves[count : count + len(results)]
                gradients = _gradients(results, leaves[:count], cotangents, k + 1 < level)
                count += len(results)
                results = gradients
        return [y.detach() for y in results]

    def _outputs(self, variables: list[torch.Tensor]) -> list[torch.Tensor]:
        given = dict(zip(self._places, variables, strict=True))
        widths = [
            x.dtype.to_real().itemsize for i, x in given.items() if x.dtype != self._leaves[i].dtype
        ]
        width = 8 if self._is_wide else max(widths, default=0)
        leaves = [
            _laid_out_like(x, given.get(i, widened(x.detach(), width)))
            if isinstance(x, torch.Tensor)
            else x
            for i, x in enumerate(self._leaves)
        ]
        mode: Any = _InFloat64() if self._is_wide else contextlib.nullcontext()
        with mode:
            outputs = self.f(*_pytree.tree_unflatten(leaves, self._structure))
        return [y for y in _pytree.tree_leaves(outputs) if is_inexact(y)]


class _InFloat64(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Widens what a reference captures, and the dtypes that it names, as in `x.float()`."""

    def __torch_function__(self, f: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def wide(x: Any) -> Any:
            if isinstance(x, torch.dtype):
                return widened(torch.empty(0, dtype=x), 8).dtype
            return widened(x, 8)

        if f in (torch.Tensor.float, torch.Tensor.half, torch.Tensor.bfloat16):
            f = torch.Tensor.double
        args, kwargs = _pytree.tree_map(wide, (args, kwargs or {}))
        return f(*args, **kwargs)


def _gradients(
    outputs: list[torch.Tensor],
    variables: list[torch.Tensor],
    cotangents: list[torch.Tensor],
    is_recorded: bool,
) -> list[torch.Tensor]:
    pairs = [(y, w.to(y)) for y, w in zip(outputs, cotangents, strict=True) if y.requires_grad]
    if not pairs:
        return [torch.zeros_like(x) for x in variables]
    moving, weights = zip(*pairs, strict=True)
    copies = [w.clone() for w in weights]  # A backward may overwrite its cotangent.
    gradients = torch.autograd.grad(
        moving, variables, copies, create_graph=is_recorded, materialize_grads=True
    )
    return [g.to_dense() for g in gradients]


def computes_in(
    tower: Tower, level: int, point: list[torch.Tensor], cotangents: list[torch.Tensor], width: int
) -> bool:
    """Whether a level and the next take floats of so many bytes, and keep that precision.

    Many kernels take any dtype, but compute in a fixed one. Their rounding shows in a fourth
    difference over a short step, in which little else is left of a smooth function.
    """
    wide = [widened(x, width) for x in (*point, *cotangents)]
    if all(x.dtype == y.dtype for x, y in zip(point, wide, strict=False)):
        return False
    step, limit = (1e-7, 1e-10) if width == 8 else (1e-3, 2e-5)
    draws = torch.Generator().manual_seed(0)
    moves = [x * (torch.rand(x.shape, generator=draws).to(x) + 1) * step for x in wide]
    for k, count in ((level, len(point)), (level + 1, len(wide))):
        try:
            runs = [
                tower.level(k, [x + t * move for x, move in zip(wide[:count], moves, strict=False)])
                for t in range(5)
            ]
        except Exception:  # It ran on its own inputs, so it is this dtype that it cannot take.
            return False
        # Random numbers, for one, depend on their dtype.
        for a, own in zip(runs[0], tower.level(k, point) if k == level else (), strict=False):
            if (a - own).abs().nanmean() > 0.1 * a.abs().nanmean():
                return False
        for a, b, c, d, e in zip(*runs, strict=True):
            if a.dtype.to_real().itemsize < width:
                return False
            noise = (a + e - 4 * (b + d) + 6 * c).abs()
            # A kink is in few elements, and rounding in most.
            if ((noise > limit * a.abs().nanmean()).sum() > 0.05 * a.count_nonzero()).item():
                return False
    return True


def widened(x: torch.Tensor, width: int) -> torch.Tensor:
    """With floats of at least so many bytes."""
    if not is_inexact(x) or x.dtype.to_real().itemsize >= width:
        return x
    real = torch.float64 if width == 8 else torch.float32
    return x.to(real.to_complex() if x.is_complex() else real)


def _laid_out_like(x: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """A copy of `values` with the strides of `x`, since kernels go wrong on those too."""
    if x.layout != torch.strided or torch._debug_has_internal_overlap(x) == 1:
        return values.clone()
    return torch.empty_strided(x.shape, x.stride(), dtype=values.dtype, device=x.device).copy_(
        values
    )
