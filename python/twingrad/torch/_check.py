"""`gradcheck` for a PyTorch function.

Order k + 1 is judged as the first derivative of a custom op, whose kernel is level k of the
function's `Tower` and whose backward is level k + 1.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

import twingrad as tg
from twingrad import _core
from twingrad._lists import as_list
from twingrad.torch._tensors import from_torch, to_torch
from twingrad.torch._tower import Tower, computes_in, widened

SINGLE_EPSILON = 2.0**-23


@torch.inference_mode(False)  # type: ignore[misc]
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
    subject = Tower(f, [inputs] if isinstance(inputs, torch.Tensor) else inputs, seed)
    truth = None if reference is None else Tower(reference, subject.inputs, seed, is_wide=True)
    point = [x.detach().clone() for x in subject.variables]
    draws = torch.Generator().manual_seed(seed)
    report: tg.CheckReport | None = None
    for level in range(order):
        results = subject.level(level, point)
        if not results:
            raise tg.Error("gradcheck: the function has no floating or complex output")
        cotangents = [torch.randn(y.shape, generator=draws, dtype=y.dtype).to(y) for y in results]
        step = _Order(subject, level, point, cotangents).judged(truth, seed, rtol, atol)
        if report is None:
            report = step
            report.input_names = subject.names()
        else:
            _core.add_order(report, step)
            report.notes = list(dict.fromkeys(report.notes + step.notes))
        if step.verdict == "fail":
            break
        point = point + cotangents
    assert report is not None
    return report


class _Order:
    def __init__(
        self, subject: Tower, level: int, point: list[torch.Tensor], cotangents: list[torch.Tensor]
    ) -> None:
        self._subject = subject
        self._level = level
        self._point = point
        self._cotangents = cotangents
        owner = getattr(subject.f, "__self__", None)  # `apply` is a method of an autograd.Function.
        self._name = getattr(owner if isinstance(owner, type) else subject.f, "__name__", "f")

    def judged(self, truth: Tower | None, seed: int, rtol: float, atol: float) -> tg.CheckReport:
        subject, level, point = self._subject, self._level, self._point
        if any(x.dtype.to_real() != torch.float64 for x in point):
            rtol += 2 * SINGLE_EPSILON  # Such a kernel may round its constants to float32.

        def check(f: Callable[..., Any], note: str) -> tg.CheckReport:
            given = [from_torch(x) for x in point]
            report = tg.gradcheck(
                f, given, order=1, seed=seed, rtol=rtol, atol=atol, check_determinism=False
            )
            doubts = [line for line in report.notes if report.verdict == "inconclusive"]
            report.notes = [note] + [
                line.replace("order 1", f"order {level + 1}")
                for line in doubts
                if "no composite" not in line
            ]
            return report

        widths = (w for w in (8, 4) if computes_in(subject, level, point, self._cotangents, w))
        width = next(widths, 0)
        if truth is None:
            report = check(self._alone(width), "with no reference, nothing judges the values")
        else:
            note = f"the kernel is {self._name}, and the composite is the reference"
            report = check(self._against(truth), note)
            # In a wider dtype, a mistake shows that the kernel's own rounding would hide.
            if report.verdict != "fail" and width:
                finer = check(self._alone(width), f"{self._name} also ran in a wider dtype")
                report = finer if finer.verdict == "fail" else report
        if not report:
            gradients = subject.level(level + 1, point + self._cotangents)
            if any(g.isnan().any() for g in gradients):
                report.notes += [f"the derivative of order {level + 1} has NaNs"]
        return report

    def _alone(self, width: int) -> Callable[..., Any]:
        """The op, which runs the verifier's float64 inputs in floats of so many bytes."""
        op = tg.custom_op(self._name, **self._parts(self._subject))
        widest = _dtypes([widened(x, width) for x in self._point])
        return lambda *xs: op(*(xs if self._is_own(xs) else map(tg.cast, xs, widest)))

    def _against(self, truth: Tower) -> Callable[..., Any]:
        values = truth.level(self._level, self._point)
        shapes, expected = ([list(y.shape) for y in ys] for ys in (self._cotangents, values))
        if shapes != expected:
            raise tg.Error(f"gradcheck: f gives shapes {shapes}, but the reference {expected}")
        scales = [float(y[y.isfinite()].abs().square().mean()) or 1 for y in values]
        exact = tg.custom_op("the reference", **self._parts(truth))

        def rounded(*xs: tg.Tensor) -> list[tg.Tensor]:
            results = as_list(exact(*xs))
            return (
                [*map(tg.cast, results, _dtypes(self._cotangents))] if self._is_own(xs) else results
            )

        op = tg.custom_op(
            self._name, composite=rounded, **self._parts(self._subject, only_own=True)
        )

        # Against random signs, the terms of a backward that sum over a long row all but vanish.
        # Through these sums, each cotangent also gets a mean, and a bounded part along its output.
        def with_sums(*xs: tg.Tensor) -> list[tg.Tensor]:
            results = as_list(op(*xs))
            wide = [y * tg.ones([1], tg.float64) for y in results]
            bent = [tg.sqrt(tg.square(abs(y)) + s) for y, s in zip(wide, scales, strict=True)]
            return results + [*map(tg.sum, map(tg.add, wide, bent))]

        return with_sums

    def _parts(self, tower: Tower, only_own: bool = False) -> dict[str, Any]:
        """With `only_own`, the verifier takes its differences through the composite."""

        def run(level: int, tensors: Sequence[tg.Tensor]) -> list[tg.Tensor]:
            if only_own and not self._is_own(tensors):
                raise tg.Error(f"{self._name} runs only in its own dtype")
            return [from_torch(y) for y in tower.level(level, [*map(to_torch, tensors)])]

        outputs = range(len(self._cotangents))
        return {
            "kernel": lambda *inputs: run(self._level, inputs),
            "backward": lambda call: run(self._level + 1, [*call.inputs, *map(call.grad, outputs)]),
        }

    def _is_own(self, tensors: Sequence[tg.Tensor]) -> bool:
        return [x.dtype.name for x in tensors[: len(self._point)]] == _dtypes(self._point)


def _dtypes(tensors: list[torch.Tensor]) -> list[str]:
    return [str(x.dtype).removeprefix("torch.") for x in tensors]
