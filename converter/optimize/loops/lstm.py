"""Replacing the loop of a plain LSTM by LiteRT's sequence LSTM."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array, Node, Program, Type, Value
from converter.ir.types import F32
from converter.ops import Trait, has_effect, spec_of
from converter.optimize.loops.editing import Carried, OpenLoop
from converter.optimize.loops.hoisting import sequence_of
from converter.optimize.loops.state import is_zero, row_write
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Op, is_activated, matches

_FORGOTTEN = Op("MUL", Op("LOGISTIC", "forget"), "cell")
_LEARNED = Op("MUL", Op("LOGISTIC", "input"), Op("TANH", "candidate"))
_OUTPUT = Op(
    "MUL", Op("LOGISTIC", "output"), Op("TANH", Op("ADD", _FORGOTTEN, _LEARNED, bind="sum"))
)
# In the order of the op's operands.
_GATES = ("input", "forget", "candidate", "output")


class _Cell(NamedTuple):
    hidden: Carried
    memory: Carried
    gates: list[Value]


def fuse_lstm(loop: OpenLoop) -> None:
    cell = _find_cell(loop)
    rows = [node.out for node in loop.step.nodes if sequence_of(loop, node.out)]
    sequence = sequence_of(loop, rows[0]) if len(rows) == 1 else None
    if sequence is None or sequence.dtype != F32 or sequence.rank != 3 or has_effect(loop.node):
        raise _misfit(loop, "it does not step through one float32 sequence")
    if not sequence.type.is_static or not cell.hidden.initial.type.is_static:
        raise _misfit(
            loop,
            "its batch size or length is dynamic",
            "Pin them with --batch-size or --input-shape.",
        )
    steps, batch, width = sequence.type.sizes or ()
    if _trip_count(loop) != steps:
        raise _misfit(loop, "it does not take every step of its sequence")
    units = (cell.hidden.initial.type.sizes or ())[-1]
    forms = _affine_forms(loop, rows[0], cell.hidden.in_step, width, units)
    if not all(gate in forms for gate in cell.gates):
        raise _misfit(loop, "its gates are not dense layers of the input and the last output")
    for part in (cell.hidden, cell.memory):
        _take_over_state(loop, part)
    b, gates = loop.outside, [forms[gate].T for gate in cell.gates]
    outputs = b.UNIDIRECTIONAL_SEQUENCE_LSTM(
        b.transpose(sequence, [1, 0, 2]),
        *(b.const(gate[:, :width]) for gate in gates),
        *(b.const(gate[:, width:-1]) for gate in gates),
        *[None] * 3,
        *(b.const(gate[:, -1]) for gate in gates),
        *[None] * 2,
        *(_kept_state(batch, units) for _ in range(2)),
        *[None] * 4,
        fused_activation_function="TANH",
    )
    for part in [part for part in loop.state if part.final.uses]:
        b.graph.replace_uses(part.final, _result(loop, cell, part, outputs))
    b.graph.remove(loop.node)
    loop.test.discard()
    loop.step.discard()
    b.program.warn(
        f"the fused LSTM {loop.node.source} keeps its state from one call to the next. "
        "Call reset_all_variables() before each sequence that must start afresh."
    )


def _find_cell(loop: OpenLoop) -> _Cell:
    for hidden in loop.state:
        for found in matches(_OUTPUT, loop.next(hidden), {}):
            for memory in loop.state:
                if memory.in_step is found["cell"] and loop.next(memory) is found["sum"].out:
                    return _Cell(hidden, memory, [found[gate] for gate in _GATES])
    raise _misfit(loop, "it is not an LSTM with sigmoid gates and tanh, and without a mask")


def _trip_count(loop: OpenLoop) -> int | None:
    """Of a loop that runs while counters from zero are below constant limits."""
    counters = [p.in_test for p in loop.state if loop.is_counter(p) and is_zero(p.initial)]
    limits, tests = [], loop.test.outputs
    for test in (value.producer for value in tests):
        if test and test.op == "LOGICAL_AND":
            tests += test.operands
        elif (
            test and test.op == "LESS" and test.inputs[0] in counters and test.operands[1].constant
        ):
            limits += test.operands[1].ints()
        else:
            return None
    return min(limits) if len(counters) == sum(map(loop.is_counter, loop.state)) else None


def _affine_forms(
    loop: OpenLoop, x: Value, hidden: Value, width: int, units: int
) -> dict[Value, Array]:
    """Each value that is `[x, hidden, 1] @ matrix`, with its matrix."""
    identity = np.eye(width + units + 1, dtype=F32)
    forms: dict[Value, Array] = {x: identity[:, :width], hidden: identity[:, width:-1]}

    def form(value: Value) -> Array | None:
        is_row = value.constant and value.type.size == (value.type.sizes or (1,))[-1]
        return identity[:, -1:] * value.array().reshape(1, -1) if is_row else forms.get(value)

    for node in loop.step.nodes:
        spec = spec_of(node.op)
        data = spec.data_operands(node)
        if is_activated(node) or not any(value in forms for value in data):
            continue
        terms = [term for term in map(form, data) if term is not None]
        if node.op == "FULLY_CONNECTED" and all(value.constant for value in node.operands[1:]):
            rows, weights, *bias = node.operands
            forms[node.out] = forms[rows] @ weights.array().T
            forms[node.out][-1] += bias[0].array() if bias else 0
        elif node.op == "ADD" and len(terms) == 2:
            forms[node.out] = terms[0] + terms[1]
        elif spec.has(Trait.MOVES_DATA) and _moves_columns(node, data, forms):
            arrays = [forms[value] if value in data else value.array() for value in node.operands]
            forms.update(zip(node.outputs, spec.kernel(node).run(*arrays), strict=True))
    return forms


def _moves_columns(node: Node, data: list[Value], forms: dict[Value, Array]) -> bool:
    """Whether the node splits or joins along the last axis, treating all rows alike."""
    if not all(value in forms if value in data else value.constant for value in node.operands):
        return False
    if node.op == "SLICE":
        return node.out.rank == 2 and [each.ints()[0] for each in node.operands[1:]] == [0, -1]
    if node.op == "STRIDED_SLICE":
        is_whole = node.options["begin_mask"] & node.options["end_mask"] & 1
        return bool(is_whole and node.operands[3].ints()[0] == 1 and node.out.rank == 2)
    return (
        node.op in ("SPLIT", "SPLIT_V", "CONCATENATION") and node.out.shape[-1] != data[0].shape[-1]
    )


def _take_over_state(loop: OpenLoop, part: Carried) -> None:
    """The op's own state starts as zeros and persists, as a stateful layer's variables do."""
    if is_zero(part.initial):
        return
    program, read = loop.outside.program, part.initial.producer
    handle = read.operands[0].producer if read and read.op == "READ_VARIABLE" else None
    accesses = _accesses(program, handle) if handle else []
    writes = [node for node in accesses if node is not read and node.op == "ASSIGN_VARIABLE"]
    stored = [write.operands[1] for write in writes]
    is_private = len(accesses) == 3 and len(writes) == 2 and part.initial.users == [loop.node]
    if not (is_private and part.final in stored and any(map(is_zero, stored))):
        raise _misfit(loop, "its state does not start as zeros")
    for write in writes:
        assert write.graph
        write.graph.remove(write)
    for call in [node for node in program.nodes if node.op == "CALL_ONCE"]:
        if call.graph and not any(map(has_effect, call.subgraphs[0].nodes)):
            call.graph.remove(call)


def _accesses(program: Program, handle: Node) -> list[Node]:
    handles = [n for n in program.nodes if n.op == handle.op and n.options == handle.options]
    return [user for node in handles for user in node.out.users]


def _result(loop: OpenLoop, cell: _Cell, part: Carried, outputs: Value) -> Value:
    """What a part of the state ends as, from the outputs of all steps, batch first."""
    b: Builder = loop.outside
    write = row_write(loop, part)
    value = write.operands[1] if write else loop.next(part)
    while value.producer and spec_of(value.producer.op).has(Trait.RESHAPES):
        value = value.producer.operands[0]
    if value is loop.next(cell.hidden) and part.final.type.is_static:
        if write is None:
            return b.reshape(b.slice(outputs, 1, -1, None), part.final.type.sizes or ())
        start = write.operands[2].producer
        is_in_order = start and start.op == "PACK" and loop.counter(start.operands[0])
        if is_in_order and part.final.shape[0] == outputs.shape[1]:
            return b.transpose(outputs, [1, 0, 2])
    raise _misfit(loop, "the model uses more of it than its outputs, such as its cell state")


def _kept_state(batch: int, units: int) -> Value:
    state = Value(Type(F32, (batch, units)))
    state.is_variable = True
    return state


def _misfit(
    loop: OpenLoop, reason: str, remedy: str = "Use --rnn unroll or --rnn loop."
) -> ConverterError:
    return ConverterError(
        f"this layer does not fit the fused LSTM op: {reason}",
        remedy,
        node=loop.node.source,
        op="While",
    )
