"""Holds a program against the export that it was made from, in values and in gradients."""

from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree

import twingrad as tg
from twingrad.torch._tensors import from_torch, is_inexact, to_torch

# What each dynamic size grows by. The first that the export allows is tried.
GROWTHS = (1, 2, 4, 8)
# How often PyTorch's own change, when the last bits of all its values change, a difference may be.
MARGIN = 30
# Relative, for gradients: some of its float64 backward kernels have constants in float32.
LEAST_TOLERANCE = 1e-7


def require_agreement(
    program: tg.Program, exported: ExportedProgram, tensor_names: dict[str, str]
) -> None:
    args, kwargs = exported.example_inputs
    order = exported.call_spec.in_spec.child(1).context
    arguments = _pytree.tree_leaves((args, {name: kwargs[name] for name in order}))
    pair = _Pair(program, exported, tensor_names)
    with torch.enable_grad(), tg.enable_grad():
        try:
            expected = pair.in_torch(arguments)
        except RuntimeError:
            pair.choose_variables(arguments)
            expected = pair.in_torch(arguments)
        pair.compare(arguments, expected)
        for growth in GROWTHS:
            grown = pair.grown(arguments, growth)
            if grown is None:
                return
            try:
                expected = pair.in_torch(grown)
            except (RuntimeError, IndexError):
                continue  # Made-up inputs need not suit the model.
            try:
                return pair.compare(grown, expected)
            except tg.Error as error:
                if "the model was exported for" not in str(error):
                    raise


class _Pair:
    """Each side gives its outputs, and the gradients of one weighted sum of them, by name."""

    def __init__(
        self, program: tg.Program, exported: ExportedProgram, tensor_names: dict[str, str]
    ) -> None:
        self._program = program
        self._exported = exported
        self._specs = exported.graph_signature.input_specs
        self._tensor_names = tensor_names
        self._variables = {*program.input_names, *program.named_parameters()}

    def choose_variables(self, arguments: list[Any]) -> None:
        """Leaves out those for which PyTorch has no derivative, as through `//`."""

        def works_for(variable: str) -> bool:
            self._variables = {variable}
            try:
                self.in_torch(arguments)
            except RuntimeError:
                return False
            return True

        self._variables = set(filter(works_for, sorted(self._variables)))

    def compare(self, arguments: list[Any], expected: dict[str, torch.Tensor]) -> None:
        try:
            ours = self._in_twingrad(arguments)
        except tg.Error as error:
            raise tg.Error(f"save_program: the program fails where PyTorch runs: {error}") from None
        disturbed = [self.in_torch(arguments, seed) for seed in (1, 2)]
        gradients = [_largest(g) for name, g in expected.items() if not name.startswith("output")]
        for name, y in expected.items():
            x, is_output = ours[name], name.startswith("output")
            if (x.shape, x.dtype) != (y.shape, y.dtype):
                fault = f"is {x.dtype}{list(x.shape)}, but {y.dtype}{list(y.shape)} in PyTorch"
            elif not is_inexact(y):
                is_firm = all(torch.equal(y, other[name]) for other in disturbed)
                fault = "differs from PyTorch's" if is_firm and not torch.equal(x, y) else ""
            else:
                others = [other[name] for other in disturbed if other[name].shape == y.shape]
                noise = max((_largest(other - y) for other in others), default=0)
                # The rounding inside an op may grow with its size, as in interpolation.
                share = torch.finfo(y.dtype).eps * (8 if y.dtype.to_real().itemsize < 4 else 1000)
                share = share if is_output else max(share, LEAST_TOLERANCE)
                tolerance = MARGIN * noise + share * (_largest(y) if is_output else max(gradients))
                # Where PyTorch's gradient is not finite, ours may be.
                same = (x == y) | (x.isnan() & y.isnan() if is_output else ~y.isfinite())
                errors = torch.where(same, 0, (x - y).abs())
                fault = "" if (errors <= tolerance).all() else f"is off by {errors.max():.2g}"
            if fault:
                shapes = [list(a.shape) for a in arguments if isinstance(a, torch.Tensor)]
                raise tg.Error(f"save_program: for inputs of shapes {shapes}, {name} {fault}")

    def grown(self, arguments: list[Any], growth: int) -> list[Any] | None:
        """The arguments with some slices repeated along each dynamic dim, so indices stay valid."""
        nodes = self._exported.graph.find_nodes(op="placeholder")
        examples = [
            node.meta.get("val")
            for node, spec in zip(nodes, self._specs, strict=True)
            if spec.kind == InputKind.USER_INPUT
        ]
        grown, has_grown = [], False
        for x, example in zip(arguments, examples, strict=True):
            for dim, size in enumerate(getattr(example, "shape", ())):
                for root in size.node.expr.free_symbols if isinstance(size, torch.SymInt) else ():
                    length = x.shape[dim] + growth * int(size.node.expr.coeff(root))
                    x = x.index_select(dim, torch.arange(length, device=x.device) % x.shape[dim])
                    has_grown = True
            grown.append(x)
        return grown if has_grown else None

    def in_torch(self, arguments: list[Any], seed: int = 0) -> dict[str, torch.Tensor]:
        """A seed other than 0 disturbs the last bits of all the values on the way."""
        tensors = {**self._exported.constants, **self._exported.state_dict}
        given, input_names = iter(arguments), iter(self._program.input_names)
        copies: dict[str, torch.Tensor] = {}
        flat = []
        for spec in self._specs:
            is_input = spec.kind == InputKind.USER_INPUT
            x = next(given) if is_input else tensors[spec.target]
            if isinstance(x, torch.Tensor):
                name = next(input_names) if is_input else self._tensor_names.get(spec.target, "")
                copy = x.detach().clone()
                copy.requires_grad_(is_inexact(x) and name in self._variables)
                x = copies.setdefault(name or spec.target, copy)
            flat.append(x)
        graph = self._exported.graph_module
        run = _Disturbed(graph, seed).run if seed else graph
        outputs = [y for y in run(*flat) if isinstance(y, torch.Tensor)]
        results = {f"output {k}": y for k, y in enumerate(outputs)}
        variables = {name: x for name, x in copies.items() if x.requires_grad}
        gradients = [torch.zeros_like(x) for x in variables.values()]
        if moving := [y for y in outputs if y.requires_grad]:
            gradients = torch.autograd.grad(
                moving, [*variables.values()], [*map(_weights, moving)], materialize_grads=True
            )
        results |= {f"the gradient for {n}": g for n, g in zip(variables, gradients, strict=True)}
        return {name: y.detach().resolve_conj().cpu() for name, y in results.items()}

    def _in_twingrad(self, arguments: list[Any]) -> dict[str, torch.Tensor]:
        tensors = [x for x in arguments if isinstance(x, torch.Tensor)]
        inputs = [from_torch(x).requires_grad_(is_inexact(x)) for x in tensors]
        outputs = self._program(*inputs)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        results = {f"output {k}": y for k, y in enumerate(outputs)}
        named = dict(zip(self._program.input_names, inputs, strict=True))
        named |= self._program.named_parameters()
        variables = {name: x for name, x in named.items() if x.requires_grad}
        gradients = [tg.zeros_like(x) for x in variables.values()]
        if moving := [y for y in outputs if y.requires_grad]:
            weights = [from_torch(_weights(to_torch(y))) for y in moving]
            gradients = tg.grad(moving, [*variables.values()], weights, allow_unused=True)
        results |= {f"the gradient for {n}": g for n, g in zip(variables, gradients, strict=True)}
        return {name: to_torch(y) for name, y in results.items()}


class _Disturbed(torch.fx.Interpreter):  # type: ignore[misc]
    def __init__(self, graph: torch.fx.GraphModule, seed: int) -> None:
        super().__init__(graph)
        self._draws = torch.Generator().manual_seed(seed)

    def run_node(self, node: torch.fx.Node) -> Any:
        y = super().run_node(node)
        returns = getattr(getattr(node.target, "_schema", None), "returns", ())
        # A view must stay one, for the writes through it.
        is_fresh = node.op == "placeholder" or (returns and not returns[0].alias_info)
        if not is_fresh or not is_inexact(y):
            return y
        steps = torch.randint(-2, 3, y.shape, generator=self._draws).to(y.device, y.dtype)
        return y * (1 + steps * torch.finfo(y.dtype).eps)


def _weights(y: torch.Tensor) -> torch.Tensor:
    draws = torch.Generator().manual_seed(y.numel())
    return torch.randn(y.shape, generator=draws, dtype=y.dtype).to(y.device)


def _largest(x: torch.Tensor) -> float:
    finite = x[x.isfinite()]
    return float(finite.abs().max()) if finite.numel() else 0.0
