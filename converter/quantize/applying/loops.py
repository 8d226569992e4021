"""Keeping integers as they are from one step of a loop to the next.

The plan rounds each graph by itself, and so leaves floats at a loop's ends. They take four times
the memory, and TFLite Micro holds several copies of a loop's state.
"""

from __future__ import annotations

import numpy as np

from converter.ir import Constant, Node, Program, Value
from converter.ops import SPECS, Trait
from converter.optimize.loops.editing import Carried, OpenLoop, open_loops
from converter.optimize.loops.state import is_zero
from converter.quantize.schemes.encodings import Encoding
from converter.quantize.schemes.overflow import can_requantize
from converter.rewrite.builder import Builder
from converter.rewrite.driver import apply_rules
from converter.rewrite.patterns import Op, Rewrite, Rule, rule
from converter.targets import Target

_WRITES = ("DYNAMIC_UPDATE_SLICE", "SELECT_V2")


def carry_integers(program: Program, target: Target) -> None:
    if not any(node.op == "WHILE" for node in program.nodes):
        return
    rules = [skip_floats, _moving_integers(target)]
    apply_rules(program, rules)
    for loop in open_loops(program):
        _round_outside(loop)
        for part in list(loop.state):
            # No other start is sure to lie within the range of the later steps.
            if (encoding := _written_as(loop, part)) and is_zero(part.initial):
                _carry_as(loop, part, encoding)
        loop.close()
    apply_rules(program, rules)


def _stored(value: Value) -> Value | None:
    """The integers, computed at run time, from which a float is expanded."""
    node = value.producer
    source = node.operands[0] if node and node.op == "DEQUANTIZE" else None
    return source if source and source.type.quantization and not source.constant else None


def _round_outside(loop: OpenLoop) -> None:
    """What the step only reads comes in as integers."""
    for node in loop.step.nodes:
        if node.op == "QUANTIZE" and loop.is_invariant(node.operands[0]):
            loop.step.remove(node)
            loop.outside.graph.insert(node, loop.node)


def _written_as(loop: OpenLoop, part: Carried) -> Encoding | None:
    """The encoding of all that the step puts into a part of the state."""
    value = loop.next(part)
    if (write := value.producer) and write.op in _WRITES:
        written = [x for x in SPECS[write.op].data_operands(write) if x is not part.in_step]
        value = written[0] if len(written) == 1 else value
    stored = _stored(value)
    return Encoding.of(stored) if stored else None


def _carry_as(loop: OpenLoop, part: Carried, encoding: Encoding) -> None:
    program, type = loop.outside.program, encoding.type_for(part.in_step)
    zeros = Constant.of(np.full(type.sizes or (), encoding.zero_point, encoding.dtype))
    new = Carried(
        program.constant(zeros, encoding.quantization), Value(type), Value(type), Value(type)
    )
    loop.add(new, Builder(program, loop.step).QUANTIZE(loop.next(part), out=type))
    builders = [
        Builder(program, graph, next(iter(graph.nodes), None)) for graph in (loop.test, loop.step)
    ]
    floats = (b.DEQUANTIZE(x) for b, x in zip([*builders, loop.after], new[1:], strict=True))
    loop.replace(part, Carried(part.initial, *floats))


@rule(Op("QUANTIZE", "x"))
def skip_floats(b: Builder, node: Node, x: Value) -> Rewrite:
    stored = _stored(x)
    if stored is None or stored.dtype != node.out.dtype:
        return None
    have, wanted = Encoding.of(stored), Encoding.of(node.out)
    if have == wanted:
        return stored
    return b.QUANTIZE(stored, out=node.out.type) if can_requantize(have, wanted) else None


def _moving_integers(target: Target) -> Rule:
    @rule(Op(Trait.MOVES_DATA), Op("SELECT_V2"))
    def move_integers(b: Builder, node: Node) -> Rewrite:
        stored = {x: _stored(x) for x in SPECS[node.op].data_operands(node)}
        encodings = {each and Encoding.of(each) for each in stored.values()}
        if len(encodings) != 1 or not (encoding := encodings.pop()):
            return None
        operands = [x and (stored.get(x) or x) for x in node.inputs]
        types = [encoding.type_for(x) for x in node.outputs]
        results = b.emit_all(node.op, *operands, out=types, **node.options)
        moved = results[0].producer
        if moved is None or any(refusal(moved) for refusal in target.refusals):
            return None
        return [b.DEQUANTIZE(each) for each in results]

    return move_integers
