"""The exception that every failure of the library raises."""

from typing import Any

from twingrad import _core


class Error(RuntimeError):
    """The message starts with the function that was called, and `code` tells the kind of fault."""

    __module__ = "twingrad"
    code = _core.ErrorCode.INVALID_ARGUMENT

    def __reduce__(self) -> tuple[Any, ...]:
        # The C++ exception that this stands for cannot go to another process.
        return type(self), self.args, {"code": self.code}


_core.set_error_class(Error)
