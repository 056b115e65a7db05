"""`save_program`: from the result of `torch.export` to a program file."""

import os
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.utils import _pytree

import twingrad as tg
from twingrad.torch._agreement import require_agreement
from twingrad.torch._calls import Names, Unsupported, dtype_name
from twingrad.torch._graph import decomposed, statement
from twingrad.torch._sizes import Sizes
from twingrad.torch._tensors import from_torch


def save_program(path: str | os.PathLike[str], exported: ExportedProgram) -> None:
    """Writes a model as a .safetensors file, which `load_program` reads in C++ and in Python.

    The program takes the model's tensor arguments and gives its tensor results, flattened in order.
    Its values and gradients are first checked against PyTorch's, at the example's sizes and at
    others. If they differ, or if any op is unsupported, this raises `twingrad.Error` and leaves the
    file as it was.
    """
    _require_faithful(exported)
    try:
        writer = _Writer(decomposed(exported), exported._guards_code)
    except Unsupported as reason:
        raise tg.Error(f"save_program: a program cannot work {reason}") from None
    with tempfile.TemporaryDirectory() as folder:
        trial = Path(folder, "trial.safetensors")
        tg.save_program(trial, writer.program)
        program = tg.load_program(trial)
    require_agreement(program, exported, writer.tensor_names)
    tg.save_program(path, program)


def _require_faithful(exported: ExportedProgram) -> None:
    """The check cannot see where an export differs from its model, so those kinds are refused."""
    if not isinstance(exported, ExportedProgram):
        fault = f"expected the result of torch.export.export, got a {type(exported).__name__}"
    elif exported.example_inputs is None:
        fault = "the export has no example_inputs to check the program on"
    elif exported.dialect != "TRAINING":
        fault = "pass the export as it was before run_decompositions, which forgets detach"
    else:
        inputs = _pytree.tree_leaves(exported.example_inputs)
        inputs = [x for x in inputs if isinstance(x, torch.Tensor)]
        held = [*inputs, *exported.state_dict.values(), *exported.constants.values()]
        if any(getattr(x, "layout", None) != torch.strided for x in held):
            fault = "the model's inputs, weights and constants must be dense tensors"
        elif len(set(map(id, inputs))) < len(inputs):
            fault = "one tensor is the example for two inputs, which the export then takes for one"
        else:
            return
    raise tg.Error(f"save_program: {fault}")


class _Writer:
    def __init__(self, exported: ExportedProgram, guards: list[str]) -> None:
        self._exported = exported
        self._tensors = {**exported.constants, **exported.state_dict}
        self._names = Names()
        self._parameters: dict[str, tg.Tensor] = {}
        self._buffers: dict[str, tg.Tensor] = {}
        self._by_memory: dict[Any, str] = {}
        self.tensor_names: dict[str, str] = {}
        """From PyTorch's name of each tensor of the model to the file's."""

        specs = exported.graph_signature.input_specs
        placeholders = list(zip(specs, exported.graph.find_nodes(op="placeholder"), strict=True))
        arguments = [node for spec, node in placeholders if spec.kind == InputKind.USER_INPUT]
        inputs = [node for node in arguments if _is_tensor(node)]
        for node in arguments:
            self._name_argument(node)
        for spec, node in placeholders:
            if spec.kind != InputKind.USER_INPUT:
                self._store(node, spec.target, spec.kind == InputKind.PARAMETER)
        sizes = Sizes(exported, self._names)
        declarations = [sizes.declaration(node) for node in inputs]
        lines = sizes.statements(arguments, [*guards, *exported._guards_code])
        lines += self._precision([node for _, node in placeholders], inputs)
        lines += self._body()
        code = "".join(f"{line}\n" for line in lines)
        self.program = tg.Program(declarations, code, self._parameters, self._buffers)

    def _name_argument(self, node: Node) -> None:
        example = node.meta.get("val")
        if isinstance(example, torch.SymInt | torch.SymFloat):
            raise Unsupported(f"with the dynamic number {node.name}; pass it as a tensor")
        is_constant = not _is_tensor(node)
        names = self._names
        names.known[node] = names.text_of(example) if is_constant else names.fresh(node.name)

    def _store(self, node: Node, target: str, is_parameter: bool) -> None:
        x = self._tensors[target]
        dtype_name(x.dtype)
        # Tied weights have several names, and must stay one parameter.
        memory = (x.data_ptr() or target, x.dtype, x.shape, x.stride(), x.requires_grad)
        if memory not in self._by_memory:
            name = self._by_memory[memory] = self._names.fresh(target)
            group = self._parameters if is_parameter and x.requires_grad else self._buffers
            group[name] = from_torch(x)
        self._names.known[node] = self.tensor_names[target] = self._by_memory[memory]

    # Wherever the graph names the model's own dtype, the program takes that of its inputs and
    # weights. So it can be converted, or checked in float64.
    def _precision(self, tensors: list[Node], inputs: list[Node]) -> list[str]:
        floating = [n for n in tensors if _is_tensor(n) and n.meta["val"].is_floating_point()]
        if not floating:
            return []
        names, dtype = self._names, floating[0].meta["val"].dtype
        alike = [n for n in floating if n.meta["val"].dtype == dtype]
        sources = ", ".join(names.known[n] for n in alike if n is alike[0] or n in inputs)
        names.known[dtype] = names.fresh("precision")
        lines = [f"{names.known[dtype]} = dtype({sources})"]
        made = {n.meta["val"].dtype for n in self._exported.graph.nodes if _is_tensor(n)}
        if dtype.itemsize >= 4 and dtype.to_complex() in made:
            name = names.known[dtype.to_complex()] = names.fresh("complex_precision")
            lines.append(f'{name} = dtype({sources}, zeros([], "complex64"))')
        return lines

    def _body(self) -> list[str]:
        lines = []
        for node in self._exported.graph.nodes:
            if node.op == "call_function":
                self._names.known[node] = self._names.fresh(node.name)
                lines.append(statement(node, self._names))
        results = []
        specs = self._exported.graph_signature.output_specs
        for spec, result in zip(specs, self._exported.graph.output_node().args[0], strict=True):
            if spec.kind != OutputKind.USER_OUTPUT:
                advice = "export it after eval(), or let it work on a clone"
                raise Unsupported(f"like a model that writes to {spec.target}; {advice}")
            if _is_tensor(result):
                results.append(self._names.known[result])
        if not results:
            raise Unsupported("without a tensor among its results")
        return [*filter(None, lines), ", ".join(results)]


def _is_tensor(node: object) -> bool:
    return isinstance(node, Node) and isinstance(node.meta.get("val"), torch.Tensor)
