"""Writes the package's ops and its stubs beside the built module: generate.py MODULE SOURCE_FOLDER.

The names, signatures and types come from the op table, and the descriptions from the comments on
the public C++ functions.
"""

import ast
import importlib.util
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from nanobind.stubgen import StubGen

HEAD = "# Written by generate.py from the op table.\n"
TYPES = """from typing import Any, overload
from collections.abc import Sequence
from twingrad._types import DTypeLike, Number, Operand, Sizes, TensorLike, Value
"""
# The methods that _arrays.py adds.
FROM_ARRAYS = ("__array__", "numpy", "tolist")
# As a parameter, each of these takes more than a result of that type is.
WIDER = {"Tensor": "TensorLike", "complex": "Number"}


@dataclass
class Row:
    name: str
    signature: str
    types: list[str]
    dtypes: list[str]
    is_elementwise: bool
    takes_sparse: bool

    def __post_init__(self) -> None:
        self.parameters = self.signature.split(", ")
        if not self.types:
            each = "Operand" if self.is_elementwise else "Any"
            self.types = ["Tensor" if self.is_elementwise else "Any"]
            self.types += [each] * len(self.parameters)

    def declaration(self, first: str | None = None, result: str | None = None) -> str:
        """The line of a stub. `first` takes the place of the first parameter."""
        parts = []
        for parameter, kind in zip(self.parameters, self.types[1:], strict=True):
            name, _, default = parameter.partition("=")
            kind = re.sub(r"\w+", lambda word: WIDER.get(word[0], word[0]), kind)
            if name.startswith("*"):
                kind = "TensorLike | Sequence[TensorLike]"
            elif default == "None" and not kind.endswith(("None", "Any")):
                kind += " | None"
            parts.append(f"{name}: {kind}" + (f" = {default}" if default else ""))
        parts[0] = first or parts[0]
        if self.is_factory():
            parts += ["*", "requires_grad: bool = False"]
        result = result or self.types[0].replace("Sequence[Tensor]", "tuple[Tensor, ...]")
        return f"def {self.name}({', '.join(parts)}) -> {result.replace('Value', 'Any')}:"

    def is_factory(self) -> bool:
        takes_tensor = self.types[1] == "Tensor" and not self.name.endswith("_like")
        return self.parameters[-1] == "dtype=None" and not takes_tensor and not self.is_on("Any")

    def is_on(self, *kinds: str) -> bool:
        return self.types[1] in kinds

    def is_method_of(self, core: ModuleType, owner: str) -> bool:
        if hasattr(getattr(core, owner), self.name) or self.parameters[0].startswith("*"):
            return False
        if owner == "SparseTensor":
            return self.takes_sparse and not self.is_on("Sequence[Tensor]", "str")
        named_like_one = self.is_on("Any") and self.parameters[0] in ("x", "a")
        return self.is_on("Tensor", "Operand", "Value") or named_like_one


def descriptions(source: Path) -> dict[tuple[str, bool], str]:
    """The first comment on each function of twingrad.h, by its name and whether it is sparse."""
    found: dict[tuple[str, bool], str] = {}
    for header in re.findall(r'#include "twingrad/(.*)"', (source / "twingrad.h").read_text()):
        code = (source / header).read_text(encoding="utf-8")
        for comment, name, rest in re.findall(
            r"(?m)((?:^///.*\n)+)[\w:<>, ]+ (\w+)\(([^;]*)", code
        ):
            found.setdefault((name, "SparseTensor" in rest), re.sub(r"(?m)^/// ?", "", comment))
    return found


def docstring(row: Row, description: str) -> str:
    sparse = " It also takes sparse tensors." if row.takes_sparse else ""
    facts = f"Dtypes: {', '.join(row.dtypes)}.{sparse}"
    return f"{description}\n{facts}" if description else facts


def core_stub(core: ModuleType, methods: dict[str, list[Row]]) -> str:
    generator = StubGen(core, include_private=True)  # It takes `requires_grad_` for private.
    generator.put(core)
    stub: str = re.sub(r"-> (object|tuple):", "-> Any:", generator.get())
    for node in reversed(ast.parse(stub).body):
        if isinstance(node, ast.ClassDef) and node.name in methods:
            result = "Any" if node.name == "SparseTensor" else None
            lines = stub.splitlines()
            added = [f"    {row.declaration('self', result)} ..." for row in methods[node.name]]
            if node.name == "Tensor":
                added += [f"    def {name}(self) -> Any: ..." for name in FROM_ARRAYS]
            stub = "\n".join(lines[: node.end_lineno] + added + lines[node.end_lineno :])
    return f"{HEAD}# mypy: ignore-errors\n{TYPES}{stub}\n"


def main(module: Path, source: Path) -> None:
    spec = importlib.util.spec_from_file_location("twingrad._core", module)
    assert spec is not None and spec.loader is not None
    core = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(core)
    rows = [Row(*row) for row in core.public_rows()]
    described = descriptions(source)
    methods = {
        owner: [row for row in rows if row.is_method_of(core, owner)]
        for owner in ("Tensor", "SparseTensor")
    }
    # _arrays.py has the `tensor` that users see, which takes arrays too.
    names = f"__all__ = {[row.name for row in rows if row.name != 'tensor']}"
    code = [HEAD, "from twingrad import _core", names]
    stub = [HEAD, TYPES, "from twingrad._core import SparseTensor, Tensor", names]
    for row in rows:
        doc = docstring(row, described.get((row.name, "SparseTensor" in row.types[1:]), ""))
        code.append(f"{row.name} = _core.make_builtin({row.name!r}, {doc!r})")
        dense = f"{row.declaration()}\n    {doc!r}"
        if row.takes_sparse and "SparseTensor" not in row.types[1:]:
            sparse = (
                f"def {row.name}(*arguments: Value | Sequence[Value] | Number, **keywords: Any)"
            )
            dense = f"@overload\n{dense}\n@overload\n{sparse} -> Any: ..."
        stub.append(dense)
    for owner, chosen in methods.items():
        code += [f"_core.{owner}.{row.name} = _core.as_method({row.name})" for row in chosen]
    for name, text in (
        ("_core.pyi", core_stub(core, methods)),
        ("_ops.py", "\n".join(code) + "\n"),
        ("_ops.pyi", "\n".join(stub) + "\n"),
    ):
        (module.parent / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
