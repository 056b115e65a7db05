"""Copies from lists and arrays, and the methods of `Tensor` that give NumPy's arrays."""

from typing import Any

import numpy as np

from twingrad import _core, _ops
from twingrad._core import DType, ErrorCode, Tensor
from twingrad._errors import Error
from twingrad._types import DTypeLike


def tensor(data: Any, dtype: DTypeLike | None = None, *, requires_grad: bool = False) -> Tensor:
    """A copy of a number, of nested lists or of an array, on no tape.

    As in PyTorch, Python's floats give float32. NumPy's small and unsigned integers are widened.
    """
    if isinstance(data, np.ndarray | np.generic):
        copy: Tensor = _core.copy_of(_exportable(data))
    elif hasattr(data, "__dlpack__"):
        copy = _core.copy_of(data.detach() if hasattr(data, "detach") else data)
    else:
        copy = _ops.tensor(data, dtype)
    return (copy if dtype is None else _ops.cast(copy, dtype)).requires_grad_(requires_grad)


def _exportable(data: Any) -> Any:
    if isinstance(data, np.ma.MaskedArray):
        raise Error("tensor: a masked array would lose its mask; call filled()")
    dtype = data.dtype.newbyteorder("=")
    if dtype.kind in "iu":
        if dtype == np.uint64 and data.max(initial=0) >= 2**63:
            raise Error("tensor: the array holds a number that does not fit int64")
        dtype = np.int32 if np.can_cast(dtype, np.int32) else np.int64
    return np.require(data, dtype, ["ALIGNED", "C_CONTIGUOUS", "ENSUREARRAY"])


def _as_array(x: Tensor, dtype: Any = None, copy: bool | None = None) -> Any:
    if x.requires_grad and _core.is_grad_enabled():
        error = Error("NumPy would take this tensor off the tape; to allow that, call numpy()")
        error.code = ErrorCode.NO_GRADIENT
        raise error
    array = np.asarray(_numpy(x), dtype)
    return array.copy() if copy else array


def _numpy(x: Tensor) -> Any:
    """An array on the same memory. NumPy has no bfloat16, which is copied to float32."""
    return np.from_dlpack(_ops.cast(x.detach(), "float32") if x.dtype == DType.bfloat16 else x)


def _reduced(x: Tensor) -> tuple[Any, ...]:
    return _restored, (_numpy(x), x.dtype.name, x.requires_grad)


def _restored(values: Any, dtype: str, requires_grad: bool) -> Tensor:
    return tensor(values, dtype, requires_grad=requires_grad)


for _name, _method in {
    "__array__": _as_array,
    "__reduce__": _reduced,
    "numpy": _numpy,
    "tolist": lambda x: _numpy(x).tolist(),
}.items():
    setattr(Tensor, _name, _method)
