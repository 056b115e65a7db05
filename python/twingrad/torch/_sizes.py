"""The sizes for which an export holds, as declarations of inputs and `require` statements."""

import ast
import math
import re
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node
from torch.utils import _pytree

from twingrad import Error
from twingrad.torch._aten import PYTHON_RULES
from twingrad.torch._calls import Names, dtype_name


class Sizes:
    def __init__(self, exported: ExportedProgram, names: Names) -> None:
        self._exported = exported
        self._names = names
        self._named: dict[Any, str] = {}  # By SymPy's expression.

    def declaration(self, node: Node) -> str:
        name, example = self._names.known[node], node.meta["val"]
        sizes = [self._size(size, f"{name}_{dim}") for dim, size in enumerate(example.shape)]
        return f"{name}: {dtype_name(example.dtype)}[{', '.join(sizes)}]"

    def statements(self, arguments: list[Node], guards: list[str]) -> list[str]:
        """For all the declared inputs. `arguments` are the model's, with the constant ones."""
        lines, conditions = [], []
        for size in [size for size in self._named if not size.is_Symbol]:
            (root,) = size.free_symbols  # PyTorch derives a size only as a * root + b.
            name, a, b = self._named[size], size.coeff(root), size.subs(root, 0)
            if root not in self._named:
                self._named[root] = self._names.fresh(str(root))
                lines.append(f"{self._named[root]} = ({name} - {b}) // {a}")
            conditions.append(f"{name} == {a} * {self._named[root]} + {b}")
        for size, bounds in self._exported.range_constraints.items():
            # PyTorch assumes 2 or more while it traces, but runs a graph at 0 and 1 too.
            if size in self._named and bounds.lower > 2:
                conditions.append(f"{self._named[size]} >= {bounds.lower}")
            if size in self._named and bounds.upper < 2**62:
                conditions.append(f"{self._named[size]} <= {bounds.upper}")
        conditions += self._guards(arguments, guards)
        return lines + [
            f'require({condition}, "the model was exported for {condition}")'
            for condition in dict.fromkeys(conditions)
            if not re.fullmatch(r"(\w+) == \1", condition)
        ]

    def _size(self, size: Any, fallback: str) -> str:
        if not isinstance(size, torch.SymInt) or size.node.expr.is_number:
            return str(int(size))
        if size.node.expr not in self._named:
            shapes = size.node.shape_env
            sources = shapes.var_to_sources.get(size.node.expr, [])
            given = [shapes.source_name_to_debug_name.get(source.name) for source in sources]
            self._named[size.node.expr] = self._names.fresh(next(filter(None, given), fallback))
        return self._named[size.node.expr]

    # Branches on sizes, among other things, leave conditions such as "L['x'].size()[0] % 2 == 0".
    def _guards(self, arguments: list[Node], guards: list[str]) -> list[str]:
        signature = self._exported.module_call_graph[0].signature
        args, kwargs = _pytree.tree_unflatten(arguments, signature.in_spec)
        by_name = {**dict(zip(signature.forward_arg_names or (), args, strict=False)), **kwargs}
        scope = {"args": args, "kwargs": kwargs, "flat_args": arguments}
        for name in by_name:  # A `*rest` is named rest_0, rest_1 and so on.
            if numbered := re.fullmatch(r"(.+)_0", name):
                scope[numbered[1]] = args[list(by_name).index(name) :]
        scope |= by_name

        def size_in(match: re.Match[str]) -> str:
            node = eval(match[1], {"L": scope})
            return self._size(node.meta["val"].shape[int(match[2])], "size")

        conditions = []
        for guard in guards:
            try:
                plain = re.sub(r"(L\[[^\s()]*?)\.size\(\)\[(\d+)\]", size_in, guard)
                conditions.append(ast.unparse(_InLanguage().visit(ast.parse(plain, mode="eval"))))
            except (AttributeError, LookupError, ValueError) as error:
                message = f"save_program: cannot keep the export's condition {guard}"
                raise Error(message) from error
        return conditions


class _InLanguage(ast.NodeTransformer):
    """Rewrites the logic and the functions of a condition as arithmetic."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        join = " * " if isinstance(node.op, ast.And) else " + "
        return _parsed(join.join(map(self._text, node.values)) + " > 0")

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        sides = [node.left, *node.comparators]
        if len(sides) == 2:
            return self.generic_visit(node)
        pairs = [ast.Compare(sides[i], [op], [sides[i + 1]]) for i, op in enumerate(node.ops)]
        return self.visit_BoolOp(ast.BoolOp(ast.And(), list(pairs)))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return _parsed(f"{self._text(node.operand)} == False")
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = ast.unparse(node.func).split(".")[-1].removeprefix("sym_")
        function = getattr(torch, f"sym_{name}", None) or getattr(math, name, None)
        result, *others = map(self._text, node.args)
        for other in others or [""]:
            result = f"({PYTHON_RULES[function].format(result, other)})"
        return _parsed(result)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        raise ValueError(ast.unparse(node))

    def _text(self, node: ast.AST) -> str:
        return f"({ast.unparse(self.visit(node))})"


def _parsed(text: str) -> ast.AST:
    return ast.parse(text, mode="eval").body
