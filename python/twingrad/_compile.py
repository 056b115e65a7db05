"""`compile` makes a function faster, and changes nothing else about it."""

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar, cast

from twingrad import _core

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class CompileStats(NamedTuple):
    replays: int
    """Calls that programs served."""
    recordings: int
    """Runs of the passes that simplify and fuse."""
    eager_calls: int


class Compiled(Generic[Parameters, Result]):
    """What `compile` returns."""

    def __init__(self, f: Callable[Parameters, Result], compiler: _core.Compiler) -> None:
        functools.update_wrapper(self, f, updated=())
        self._f = f
        self._compiler = compiler

    def __call__(self, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        return cast(Result, self._compiler.run(self._f, args, kwargs))

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def stats(self) -> CompileStats:
        return CompileStats(*self._compiler.stats())

    def explain(self) -> str:
        """The fused groups of the latest call, and what made any of them run before its end."""
        return self._compiler.explain()


def compile(
    f: Callable[Parameters, Result], *, check_every: int = 0, cache_size: int = 16
) -> Compiled[Parameters, Result]:
    """Each call runs `f`, whose ops are recorded, and then run as a fused program at any size."""
    return Compiled(f, _core.Compiler(check_every, cache_size))
