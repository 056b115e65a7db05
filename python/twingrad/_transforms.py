"""Gradients and transforms. `inputs` is one tensor or a list, and `f` takes one argument for each.

Results go on the tape if they depend on anything that requires gradients, unless `create_graph`
says otherwise. So transforms nest, and a loss can be made of their results.
"""

from collections.abc import Sequence
from typing import Any

from twingrad import _core
from twingrad._core import Tensor
from twingrad._errors import Error
from twingrad._lists import Watched, as_list, like
from twingrad._types import Function, TensorLike, Values


def grad(
    outputs: Values,
    inputs: Values,
    grad_outputs: Values | None = None,
    *,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    allow_unused: bool = False,
) -> Any:
    """The gradient of recorded outputs for each input. `create_graph` records it in turn."""
    if callable(outputs):
        raise Error("grad: expected recorded outputs; for a function, use value_and_grad(f, x)")
    lists = as_list(outputs), as_list(inputs), as_list(grad_outputs)
    return like(inputs, _core.grad(*lists, retain_graph, create_graph, allow_unused))


def value_and_grad(
    f: Function, inputs: Values, *, create_graph: bool | None = None
) -> tuple[Tensor, Any]:
    """The value of a function whose output is one real number, and its gradient."""
    value, gradients = _core.value_and_grad(f, as_list(inputs), [], create_graph)
    return value, like(inputs, gradients)


def vjp(
    f: Function, inputs: Values, cotangents: Values, *, create_graph: bool | None = None
) -> tuple[Any, Any]:
    """The value and vᵀJ, with a cotangent for each output."""
    f = Watched(f)
    values, gradients = _core.vjp(f, as_list(inputs), as_list(cotangents), create_graph)
    return f.like_outputs(values), like(inputs, gradients)


def jvp(
    f: Function, inputs: Values, tangents: Values, *, create_graph: bool | None = None
) -> tuple[Any, Any]:
    """The value and Jv by forward mode, with a tangent for each input."""
    f = Watched(f)
    values, changes = _core.jvp(f, as_list(inputs), as_list(tangents), create_graph)
    return f.like_outputs(values), f.like_outputs(changes)


def hvp(
    f: Function, inputs: Values, v: Values, *, create_graph: bool | None = None
) -> tuple[Tensor, Any]:
    """The value and Hv, for a function whose output is one real number."""
    value, products = _core.hvp(f, as_list(inputs), as_list(v), create_graph)
    return value, like(inputs, products)


def jacobian(f: Function, inputs: Values, *, create_graph: bool | None = None) -> Any:
    """Has the output's dims, then the input's. For lists, [k][i] is for output k and input i."""
    f = Watched(f)
    blocks = _core.jacobian(f, as_list(inputs), [], create_graph)
    return f.like_outputs([like(inputs, row) for row in blocks])


def hessian(f: Function, inputs: Values, *, create_graph: bool | None = None) -> Any:
    """The Jacobian of the gradient."""
    blocks = _core.hessian(f, as_list(inputs), [], create_graph)
    return like(inputs, [like(inputs, row) for row in blocks])


def taylor(
    f: Function, x: TensorLike, v: TensorLike, order: int, *, create_graph: bool | None = None
) -> tuple[Tensor, ...]:
    """Entry k, from 0 to `order`, is the k-th derivative of f(x + t v) for t, at t = 0."""
    return tuple(_core.taylor(f, x, v, order, create_graph))


def laplacian(
    f: Function, x: TensorLike, *, create_graph: bool | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The value, the gradient and the Laplacian over all of x. For many points, `vmap` it."""
    value, gradient, total = _core.laplacian(f, x, create_graph)
    return value, gradient, total


def vmap(
    f: Function, inputs: Values | None = None, *, in_dims: int | Sequence[int | None] = 0
) -> Any:
    """The loop over a dim of each input, stacked along dim 0. An `in_dims` of None shares an input.

    Without `inputs`, this gives the mapped function.
    """
    if inputs is None:
        return lambda *later: vmap(f, later, in_dims=in_dims)
    given = as_list(inputs)
    dims = [in_dims] * len(given) if isinstance(in_dims, int) else in_dims
    watched = Watched(f)
    return watched.like_outputs(_core.vmap(watched, given, dims))


def checkpoint(f: Function, inputs: Values) -> Any:
    """`f(*inputs)`, whose saved values are dropped, and computed again by a backward pass."""
    f = Watched(f)
    return f.like_outputs(_core.checkpoint(f, as_list(inputs)))
