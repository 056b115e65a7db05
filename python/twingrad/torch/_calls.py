"""One call of an exported graph, with its arguments as text of twingrad's language."""

import re
from collections.abc import Callable
from string import Formatter
from typing import Any

import torch

from twingrad import DType
from twingrad.torch._tensors import is_exact, is_inexact

# These say where or how PyTorch computes, and not what. A `dtype` shows in `{result}`.
INCIDENTAL = {
    *"compute_mode cudnn_enable cudnn_enabled device driver implicit layout memory_format".split(),
    *"non_blocking output_size path pin_memory sparse sparse_grad stable".split(),
}


class Unsupported(Exception):
    """The message ends a phrase that starts with the op's name."""


def dtype_name(dtype: torch.dtype) -> str:
    name = str(dtype).removeprefix("torch.")
    if name not in DType.__members__:
        raise Unsupported(f"on {name}")
    return name


class Names:
    """The text for each node, dtype and constant."""

    def __init__(self) -> None:
        self.known: dict[Any, str] = {}
        self._taken = {"True", "False", "None", "inf", "nan"}

    def fresh(self, wanted: str) -> str:
        """An unused name that is as near to `wanted` as the language allows."""
        name = re.sub(r"[^\w.]", "_", wanted, flags=re.ASCII)
        # "0.weight" is a name, but "0.e" might be a number.
        if not re.match(r"[A-Za-z_]|\d+\.(.*\.)?(?![\deEjJ_]*$)[A-Za-z_]\w*$", name):
            name = f"_{name}"
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def text_of(self, value: Any) -> str:
        if isinstance(value, Text):
            return value
        if isinstance(value, torch.fx.Node):
            return self.known[value]
        if isinstance(value, torch.dtype):
            return self.known.get(value, f'"{dtype_name(value)}"')
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self.text_of, value))}]"
        if isinstance(value, str):
            return '"' + re.sub(r'["\\\s]', " ", value) + '"'
        if isinstance(value, complex):
            return f"({value.real!r} + {value.imag!r}j)"
        if value is None or isinstance(value, int | float):
            return f"({value!r})" if repr(value).startswith("-") else repr(value)
        raise Unsupported(f"with a {type(value).__name__}")


class Call(Formatter):
    """Fills a rule's template. A field may have one of these format specs:

    - `or_X` gives X for None, or for an empty list;
    - `subscripts` gives a list of indices, with a colon for each None;
    - `after_colons` gives a colon for each dim of `self` that is before this one.
    """

    def __init__(self, node: torch.fx.Node, names: Names) -> None:
        self.example = node.meta.get("val")
        self.text_of = names.text_of
        self._out = names.known[node]
        schema = node.target._schema.arguments
        self._defaults = {a.name: a.default_value for a in schema if a.has_default_value()}
        given = {**dict(zip((a.name for a in schema), node.args, strict=False)), **node.kwargs}
        self._values = {a.name: given.get(a.name, a.default_value) for a in schema}
        self._unread = set(self._values) - INCIDENTAL
        # Integers turn into PyTorch's default dtype, which need not be ours.
        if torch.Tag.pointwise in node.target.tags and is_inexact(self.example):
            for name, x in self._values.items():
                is_operand = isinstance(x, torch.fx.Node) and name not in ("condition", "mask")
                if is_operand and is_exact(x.meta.get("val")):
                    dtype = self.text_of(self.example.dtype)
                    self._values[name] = Text(f"cast({self.text_of(x)}, {dtype})")

    def value(self, name: str) -> Any:
        if name not in self._values:
            raise Unsupported("")  # The rule is for another overload.
        self._unread.discard(name)
        return self._values[name]

    def expression(self, rule: str | Callable[["Call"], str]) -> str:
        template = rule if isinstance(rule, str) else rule(self)
        text = self.format(template)
        for name in sorted(self._unread - {"self"}):
            if name not in self._defaults or self._values[name] != self._defaults[name]:
                raise Unsupported(f"with {name}={self._values[name]}")
        return re.sub(r"([(\[]|, )\((-[\w.+-]+)\)(?=[,)\]])", r"\1\2", text)

    def get_value(self, key: int | str, args: Any, kwargs: Any) -> Any:
        if key == "result":
            self._unread.discard("dtype")
            return self.example.dtype
        if key == "all":
            return Text(", ".join(self.text_of(self.value(name)) for name in self._values))
        return Text(self._out) if key == "out" else self.value(str(key))

    def format_field(self, value: Any, format_spec: str) -> str:
        if format_spec.startswith("or_") and value in (None, []):
            return format_spec.removeprefix("or_")
        if format_spec == "subscripts":
            return ", ".join(":" if index is None else self.text_of(index) for index in value)
        if format_spec == "after_colons":
            return ":, " * int(value % self.value("self").meta["val"].dim())
        return self.text_of(value)


class Text(str):
    """What is in the language already, and no string to quote."""
