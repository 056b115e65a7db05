"""The library's functions take and give lists. Here one tensor may stand for a list of one."""

from collections.abc import Sequence
from typing import Any

from twingrad._types import Function


def is_list(given: object) -> bool:
    return isinstance(given, list | tuple)


def as_list(given: Any) -> list[Any]:
    return [] if given is None else list(given) if is_list(given) else [given]


def like(given: object, results: Sequence[Any]) -> Any:
    """One result for one tensor, and a tuple for a list."""
    return tuple(results) if is_list(given) else results[0]


class Watched:
    """A function that remembers whether it returned a list."""

    def __init__(self, f: Function) -> None:
        self._f = f
        self._gave_list = False

    def __call__(self, *inputs: Any) -> Any:
        outputs = self._f(*inputs)
        self._gave_list = is_list(outputs)
        return outputs

    def like_outputs(self, results: Sequence[Any]) -> Any:
        return tuple(results) if self._gave_list else results[0]
