"""The verifier, for functions of twingrad's ops."""

from collections.abc import Sequence

from twingrad import _core
from twingrad._core import CheckReport, VjpReport
from twingrad._lists import as_list
from twingrad._types import Function, Values


def gradcheck(
    f: Function,
    inputs: Values,
    *,
    order: int = 2,
    wrt: Sequence[int] = (),
    seed: int = 0,
    rtol: float = 0,
    atol: float = 0,
    check_determinism: bool = True,
    transforms: bool = False,
) -> CheckReport:
    """Holds the kernel path against the composite path, and both against finite differences.

    `wrt` has the positions of the inputs to differentiate for; by default, all floating and complex
    ones. `rtol` and `atol` widen the measured tolerances, for a function that only approximates.
    """
    given = as_list(inputs)
    return _core.gradcheck(f, given, order, wrt, seed, rtol, atol, check_determinism, transforms)


def check_vjp(
    f: Function,
    inputs: Values,
    cotangents: Values | None,
    claims: Values,
    *,
    seed: int = 0,
    rtol: float = 0,
    atol: float = 0,
) -> VjpReport:
    """Judges gradients that were computed elsewhere against those of `f` in float64.

    There is a cotangent for each output, and a claim or None for each input.
    """
    lists = as_list(inputs), as_list(cotangents), as_list(claims)
    return _core.check_vjp(f, *lists, seed, rtol, atol)
