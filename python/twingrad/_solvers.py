"""Loops and solvers, which have derivatives of every order for all that their functions capture."""

from typing import Any

from twingrad import _core
from twingrad._core import Tensor
from twingrad._errors import Error
from twingrad._lists import as_list, is_list, like
from twingrad._types import Function, TensorLike, Values


def scan(
    step: Function,
    state: Values,
    xs: Values | None = None,
    *,
    length: int | None = None,
    reverse: bool = False,
    checkpoint: bool = False,
) -> tuple[Any, Any]:
    """The last state and the stacked outputs of `state, y = step(state, x)` for each slice of `xs`.

    Each of the three is a tensor or a tuple of them. `y` may be None, and so is `x` without `xs`.
    """
    count = len(as_list(state))
    gave_list = False

    def flat_step(*tensors: Tensor) -> list[Any]:
        nonlocal gave_list
        x = None if xs is None else like(xs, tensors[count:])
        result = step(like(state, tensors[:count]), x)
        if not is_list(result) or len(result) != 2 or len(as_list(result[0])) != count:
            raise Error("scan: the step must return the next state, and an output or None")
        gave_list = is_list(result[1])
        return as_list(result[0]) + as_list(result[1])

    last, ys = _core.scan(flat_step, as_list(state), as_list(xs), length, reverse, checkpoint)
    return like(state, last), ys if gave_list else ys[0] if ys else None


def root(
    f: Function, guess: TensorLike, *, tolerance: float | None = None, max_iterations: int = 100
) -> Any:
    """An x with f(x) = 0, by Newton's method."""
    return _core.root(f, guess, tolerance, max_iterations)


def linear_solve(
    apply: Function,
    b: TensorLike,
    *,
    symmetric: bool = False,
    preconditioner: Function | None = None,
    tolerance: float | None = None,
) -> Any:
    """The x with apply(x) = b, by conjugate gradients for a symmetric system, or else GMRES."""
    return _core.linear_solve(apply, b, symmetric, preconditioner, tolerance)


def odeint(
    f: Function,
    y0: TensorLike,
    times: TensorLike,
    *,
    steps: int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> Any:
    """The solution of dy/dt = f(t, y) at each time, by adaptive Dormand-Prince.

    With `steps`, it takes that many Runge-Kutta steps from each time to the next.
    """
    return _core.odeint(f, y0, times, steps, rtol, atol)
