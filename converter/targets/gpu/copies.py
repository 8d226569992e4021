"""The copies that keep the accelerator from merging a tensor away, or reading one twice."""

from __future__ import annotations

from converter.ir import Node, Program, Value
from converter.ir.types import F32
from converter.ops import Trait, is_op
from converter.rewrite.builder import Builder
from converter.targets.copies import real_copy
from converter.targets.gpu.support import OPS, is_within_reach, obstacle


def separate_readers(program: Program) -> None:
    for graph in program.graphs:
        for node in graph.nodes:
            if node.op in OPS and is_within_reach(node):
                _read_once(Builder.at(program, node), node)
        for node in graph.nodes:
            for x in node.outputs if not obstacle(node) else ():
                _hand_over(program, x)


def _read_once(b: Builder, node: Node) -> None:
    """A repeated operand aborts it. `x != x` stays, since a shader would not find the NaN."""
    finds_nan = is_op(node, Trait.COMPARES) and node.operands[0].dtype == F32
    if node.op in ("ADD", "MUL", "CONCATENATION") or finds_nan:
        return
    for position, x in enumerate(node.inputs):
        if x and not x.constant and x in node.inputs[:position]:
            b.graph.set_input(node, position, real_copy(b, x))


def _hand_over(program: Program, x: Value) -> None:
    """It folds a factor or a padding into the next layer, even where the CPU needs the result."""
    graph = x.producer.graph if x.producer else None
    assert graph
    outside = [user for user in x.users if user is graph.end or obstacle(user)]
    inside = [user for user in x.users if user not in outside]
    if outside and inside:
        first = next(node for node in graph.nodes if node in x.users)
        copy = real_copy(Builder.at(program, first), x)
        for user in outside:
            graph.set_inputs(user, [copy if each is x else each for each in user.inputs])
