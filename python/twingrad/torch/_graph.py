"""Turns an exported graph into one whose ops are all in the table, and those into statements."""

import contextlib
import operator
import re
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from twingrad import Error
from twingrad.torch._aten import PYTHON_RULES, RULES, WITHOUT_EFFECT
from twingrad.torch._calls import Call, Names, Unsupported, dtype_name


def decomposed(exported: ExportedProgram) -> ExportedProgram:
    """The same function with no write in place, and with what the table lacks broken down.

    The first try takes PyTorch's standard decompositions. Each further one adds any that it has for
    the calls that are still refused.
    """
    standard = torch.export.default_decompositions().materialize()
    available = {**torch._decomp.decomposition_table, **standard}
    chosen = {op: f for op, f in standard.items() if not _has_rule_for_all(op)}
    result = _with_decompositions(exported, chosen)
    first = refused = _refusals(result)
    while more := {node.target for node in refused if node.target in available} - set(chosen):
        chosen |= {op: available[op] for op in more}
        try:
            result = _with_decompositions(exported, chosen)
        except Exception:  # Not all of these decompositions suit an export.
            break
        refused = _refusals(result)
    if not refused:
        return result
    # The user knows the ops as they were before the further tries.
    calls = {node.meta.get("torch_fn") for node in refused}
    known = {node: why for node, why in first.items() if node.meta.get("torch_fn") in calls}
    lines = {why: _origin(node) for node, why in (known or refused).items()}
    listing = "".join(f"\n  {why}{origin}" for why, origin in sorted(lines.items()))
    raise Error(f"save_program: a program cannot hold these ops:{listing}")


def _with_decompositions(exported: ExportedProgram, table: dict[Any, Any]) -> ExportedProgram:
    # With oneDNN, the decomposition of an LSTM gives its states a dim too many.
    without_onednn = torch.backends.mkldnn.flags(enabled=False, allow_tf32=None)
    with _stops_marked(exported), without_onednn, warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # They are about PyTorch's own code.
        return exported.run_decompositions(dict(table))


def statement(node: Node, names: Names) -> str | None:
    """The line for a call, whose result has its name already."""
    target = node.target
    if target in PYTHON_RULES:
        expression = PYTHON_RULES[target].format(*map(names.text_of, node.args))
    elif not isinstance(target, torch._ops.OpOverload) or target.namespace != "aten":
        raise Unsupported("")
    elif target._opname in WITHOUT_EFFECT:
        return None
    else:
        call = Call(node, names)
        if _draws(target, call):
            raise Unsupported("draws random numbers; export the model after eval()")
        if isinstance(call.example, torch.Tensor):
            dtype_name(call.example.dtype)
        if (rule := _rule_of(target)) is None:
            raise Unsupported("")
        expression = call.expression(rule)
    return f"{names.known[node]} = {expression}" if node.meta.get("val") is not None else expression


def _rule_of(op: Any) -> Any:
    is_aten = op.namespace == "aten"
    return RULES.get(f"{op._opname}.{op._overloadname}", RULES.get(op._opname)) if is_aten else None


# An overload that lacks a field of its op's template is left to a decomposition.
def _has_rule_for_all(op: Any) -> bool:
    rule = _rule_of(op)
    if not isinstance(rule, str):
        return rule is not None
    fields = set(re.findall(r"\{(\w+)", rule)) - {"all", "out", "result"}
    return fields <= {argument.name for argument in op._schema.arguments}


def _draws(op: Any, call: Call) -> bool:
    switches = {"p", "train", "dropout_p"} & {argument.name for argument in op._schema.arguments}
    return torch.Tag.nondeterministic_seeded in op.tags and all(map(call.value, switches))


def _refusals(exported: ExportedProgram) -> dict[Node, str]:
    names = Names()
    names.known = dict.fromkeys(exported.graph.nodes, "x")
    refused = {}
    for node in exported.graph.nodes:
        try:
            if node.op == "call_function":
                statement(node, names)
        except Unsupported as reason:
            name = getattr(node.target, "__name__", node.target).removesuffix(".default")
            refused[node] = f"{getattr(node.target, 'namespace', 'python')}.{name} {reason}".strip()
    return refused


def _origin(node: Node) -> str:
    places = re.findall(r'File "([^"]*)", line (\d+)', node.meta.get("stack_trace") or "")
    own = [place for place in places if not place[0].startswith(torch.__path__[0])]
    return f" (at {own[-1][0]}:{own[-1][1]})" if own else ""


@contextlib.contextmanager
def _stops_marked(exported: ExportedProgram) -> Iterator[None]:
    """Decomposing forgets `no_grad` and `detach_`. For a scope, a `detach` follows each of them."""
    graph = exported.graph
    added = []
    for node in [node for node in graph.nodes if _is_stopped(node)]:
        with graph.inserting_after(node):
            stop = graph.call_function(torch.ops.aten.detach.default, (node,))
        stop.meta = dict(node.meta)
        node.replace_all_uses_with(stop)
        stop.args = (node,)
        added.append((stop, node))
    exported.graph_module.recompile()
    try:
        yield
    finally:
        for stop, node in added:
            stop.replace_all_uses_with(node)
            graph.erase_node(stop)
        exported.graph_module.recompile()


def _is_stopped(node: Node) -> bool:
    if node.target is not operator.getitem:
        return node.target is torch.ops.aten.detach_.default
    region = node.args[0]
    is_off = region.target is torch.ops.higher_order.wrap_with_set_grad_enabled
    return is_off and not region.args[0] and isinstance(node.meta.get("val"), torch.Tensor)
