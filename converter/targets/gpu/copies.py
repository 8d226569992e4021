"""The copies that keep the accelerator from merging a tensor away, or reading one twice."""

from __future__ import annotations

from converter.ir import Graph, Node, Program, Value
from converter.ir.types import F32
from converter.ir.walk import reachable
from converter.ops import Trait, is_op
from converter.rewrite.builder import Builder
from converter.targets.copies import real_copy
from converter.targets.gpu.support import OPS, is_stored, is_within_reach, obstacle

# The accelerator may drop these, or fold them into the next op first.
_SEEN_THROUGH = ("MUL", "PAD", "PADV2", "RESHAPE")


def separate_readers(program: Program) -> None:
    for graph in program.graphs:
        for node in graph.nodes:
            if node.op in OPS and is_within_reach(node):
                _read_once(Builder.at(program, node), node)
        for node in graph.nodes:
            for x in node.outputs if not obstacle(node) else ():
                _hand_over(program, graph, x)
                if _is_misfolded(node):
                    _copy_for(program, graph, x, list(x.users))


def _read_once(b: Builder, node: Node) -> None:
    """A repeated operand aborts it. `x != x` stays, since a shader would not find the NaN."""
    finds_nan = is_op(node, Trait.COMPARES) and node.operands[0].dtype == F32
    if node.op in ("ADD", "MUL", "CONCATENATION") or finds_nan:
        return
    for position, x in enumerate(node.inputs):
        if x and not x.constant and x in node.inputs[:position]:
            b.graph.set_input(node, position, real_copy(b, x))


def _hand_over(program: Program, graph: Graph, x: Value) -> None:
    """It folds a factor or a padding into the next layer, even where the CPU needs the result."""
    outside = [user for user in x.users if user is graph.end or obstacle(user)]
    if outside and any(user not in outside for user in x.users):
        _copy_for(program, graph, x, outside)


def _is_misfolded(node: Node) -> bool:
    """It leaves a padding to the next op, which is right only for zeros ahead of a convolution."""
    joins_constant = node.op == "CONCATENATION" and any(map(is_stored, node.operands))
    if node.op not in ("PAD", "PADV2") and not joins_constant:
        return False
    readers = reachable(node.out.users, lambda x: x.out.users if x.op in _SEEN_THROUGH else ())
    is_zero = node.op != "PADV2"
    return any(
        is_op(x, Trait.POOL) or x.op == "ADD" or (is_op(x, Trait.AFFINE) and not is_zero)
        for x in readers
    )


def _copy_for(program: Program, graph: Graph, x: Value, users: list[Node]) -> None:
    first = next(node for node in graph.nodes if node in x.users)
    copy = real_copy(Builder.at(program, first), x)
    for user in users:
        graph.set_inputs(user, [copy if each is x else each for each in user.inputs])
