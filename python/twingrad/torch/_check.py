"""`gradcheck` for a PyTorch function.

Level 0 of a function is its outputs. Level k + 1 takes the arguments of level k and a cotangent for
each of its results, and gives the gradient for each of those arguments. Order k + 1 is judged as
the first derivative of a custom op whose kernel is level k and whose backward is level k + 1.
"""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree

import twingrad as tg
from twingrad import _core
from twingrad._lists import as_list
from twingrad.torch._tensors import from_torch, is_inexact, to_torch

SINGLE_EPSILON = 2.0**-23


def gradcheck(
    f: Callable[..., Any],
    inputs: torch.Tensor | Sequence[Any],
    order: int = 1,
    reference: Callable[..., Any] | None = None,
    *,
    seed: int = 0,
    rtol: float = 0,
    atol: float = 0,
) -> tg.CheckReport:
    """Judges the derivatives of `f(*inputs)` up to `order`, in the inputs' own dtypes and sizes.

    It differentiates for the inputs that require gradients or, if none does, for all floating and
    complex ones. `reference` is a plain PyTorch function that defines what `f` means. It runs in
    float64, and the values and derivatives of `f` are held against its own. The report is true for
    a pass, so a test is `assert gradcheck(f, [x])`.
    """
    if order < 1:
        raise tg.Error(f"gradcheck: the order must be 1 or more, got {order}")
    subject = _Tower(f, [inputs] if isinstance(inputs, torch.Tensor) else inputs, seed)
    truth = None if reference is None else _Tower(reference, subject.inputs, seed, is_wide=True)
    point = [x.detach() for x in subject.variables]
    draws = torch.Generator().manual_seed(seed)
    report: tg.CheckReport | None = None
    for level in range(order):
        results = subject.level(level, point)
        if not results:
            raise tg.Error("gradcheck: the function has no floating or complex output")
        cotangents = [torch.randn(y.shape, generator=draws, dtype=y.dtype).to(y) for y in results]
        op, note = _custom_op(subject, truth, level, point, cotangents)
        # A kernel for narrower types may round its constants to float32.
        slack = 0 if all(map(_is_double, point)) else 2 * SINGLE_EPSILON
        given = [from_torch(x) for x in point]
        step = tg.gradcheck(
            op, given, order=1, seed=seed, rtol=rtol + slack, atol=atol, check_determinism=False
        )
        if report is None:
            report = step
            report.input_names, report.notes = subject.names(), [note]
        else:
            _core.add_order(report, step)
        if step.verdict == "inconclusive":
            report.notes += [line for line in step.notes if "coarse" in line or "hides" in line]
        if step.verdict == "fail":
            break
        point += cotangents
    assert report is not None
    return report


class _Tower:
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
                (_widened(x, 8) if self._is_wide else x).detach().to(home).requires_grad_()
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
            _laid_out_like(x, given.get(i, _widened(x.detach(), width)))
            if isinstance(x, torch.Tensor)
            else x
            for i, x in enumerate(self._leaves)
        ]
        outputs = self.f(*_pytree.tree_unflatten(leaves, self._structure))
        return [y for y in _pytree.tree_leaves(outputs) if is_inexact(y)]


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


def _custom_op(
    subject: _Tower,
    truth: _Tower | None,
    level: int,
    point: list[torch.Tensor],
    cotangents: list[torch.Tensor],
) -> tuple[Callable[..., Any], str]:
    """The op for one order, and a line that says what judges it."""
    name = getattr(getattr(subject.f, "__self__", subject.f), "__name__", "the function")
    own = [str(x.dtype).removeprefix("torch.") for x in point]

    def parts(tower: _Tower, refuses_wider: bool) -> dict[str, Any]:
        def run(k: int, tensors: Sequence[tg.Tensor]) -> list[tg.Tensor]:
            if refuses_wider and not is_own(tensors):
                raise tg.Error(f"{name} runs only in its own dtype")
            return [from_torch(y) for y in tower.level(k, [*map(to_torch, tensors)])]

        return {
            "kernel": lambda *inputs: run(level, inputs),
            "backward": lambda call: run(
                level + 1, [*call.inputs, *map(call.grad, range(len(cotangents)))]
            ),
        }

    def is_own(tensors: Sequence[tg.Tensor]) -> bool:
        return [x.dtype.name for x in tensors[: len(own)]] == own

    if truth is not None:
        shapes = [list(y.shape) for y in truth.level(level, point)]
        if shapes != (expected := [list(w.shape) for w in cotangents]):
            raise tg.Error(f"gradcheck: {name} gives shapes {expected}, but the reference {shapes}")
        exact = tg.custom_op("the reference", **parts(truth, False))
        dtypes = [str(w.dtype).removeprefix("torch.") for w in cotangents]

        def rounded(*inputs: tg.Tensor) -> Any:
            results = as_list(exact(*inputs))
            return [*map(tg.cast, results, dtypes)] if is_own(inputs) else results

        op = tg.custom_op(name, composite=rounded, **parts(subject, True))
        return op, f"the kernel is {name}, and the composite is the reference"

    op = tg.custom_op(name, **parts(subject, False))
    width = next((w for w in (8, 4) if _computes_in(subject, level, point, cotangents, w)), 0)
    widest = [str(_widened(x, width).dtype).removeprefix("torch.") for x in point]
    return (
        lambda *inputs: op(*(inputs if is_own(inputs) else map(tg.cast, inputs, widest))),
        "there is no reference, so only finite differences judge the derivatives",
    )


def _computes_in(
    tower: _Tower, level: int, point: list[torch.Tensor], cotangents: list[torch.Tensor], width: int
) -> bool:
    """Whether a level and the next take floats of so many bytes, and keep that precision.

    Many kernels take any dtype, but compute in a fixed one. Their rounding shows in a fourth
    difference over a short step, in which little else is left of a smooth function.
    """
    wide = [_widened(x, width) for x in (*point, *cotangents)]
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
        for a, b, c, d, e in zip(*runs, strict=True):
            if a.dtype.to_real().itemsize < width:
                return False
            noise = (a + e - 4 * (b + d) + 6 * c).abs()
            # A kink is in few elements, and rounding in most.
            if ((noise > limit * a.abs().nanmean()).sum() > 0.05 * a.count_nonzero()).item():
                return False
    return True


def _is_double(x: torch.Tensor) -> bool:
    return bool(x.dtype.to_real() == torch.float64)


def _widened(x: torch.Tensor, width: int) -> torch.Tensor:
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
