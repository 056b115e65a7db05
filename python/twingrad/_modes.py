"""Modes of the calling thread, for a `with` or as decorators."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from twingrad import _core


def _within(scope: _core.Scope) -> Iterator[None]:
    try:
        yield
    finally:
        scope.end()


@contextmanager
def no_grad() -> Iterator[None]:
    """Records no op on the tape."""
    yield from _within(_core.grad_mode_scope(False))


@contextmanager
def enable_grad() -> Iterator[None]:
    """Records ops again, inside `no_grad`."""
    yield from _within(_core.grad_mode_scope(True))


@contextmanager
def backward_path(path: Literal["kernel", "composite", "both"]) -> Iterator[None]:
    """Chooses the twin that each backward op runs. "both" raises where they disagree."""
    yield from _within(_core.path_scope(path))
