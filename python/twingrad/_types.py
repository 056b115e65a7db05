"""The names of types that the stubs and the annotations share."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

from twingrad._core import DType, SparseTensor, Tensor


class Array(Protocol):
    """An array of any library that has DLPack."""

    def __dlpack__(self) -> Any: ...


Number: TypeAlias = complex
TensorLike: TypeAlias = Tensor | Array
Operand: TypeAlias = TensorLike | Number
Value: TypeAlias = TensorLike | SparseTensor
Values: TypeAlias = Value | Sequence[Value | None]
Sizes: TypeAlias = int | Sequence[int]
DTypeLike: TypeAlias = DType | str
Function: TypeAlias = Callable[..., Any]
