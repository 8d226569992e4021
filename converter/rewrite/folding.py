"""Computing a node's results ahead of time, with the interpreter's kernels."""

from __future__ import annotations

import functools

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array, Constant, Node, Value
from converter.ir.types import I32, I64
from converter.ops import Trait
from converter.ops.spec import OpSpec, bind

# A fold may yield this many elements, or as many as it consumes.
_MOST_NEW_ELEMENTS = 2**16
# Longer integer tensors are not shapes, so their elements are not followed.
_MOST_CONTENTS = 64
# These reshape their first operand wherever they yield as many elements as it has.
_ORDER_KEEPING = ("PACK", "UNPACK", "SLICE", "STRIDED_SLICE", "TILE")
_UNFOLDABLE = Trait.NEVER_FOLDS | Trait.IMPURE | Trait.EFFECT


def fold(spec: OpSpec, node: Node) -> list[Constant] | None:
    """The node's results as constants, or None if it has to run on the device."""
    operands = node.operands
    parents = [value.constant for value in operands if value.constant]
    if len(parents) < len(operands) or spec.has(_UNFOLDABLE) or node.subgraphs:
        return None
    if any(value.type.quantization for value in (*operands, *node.outputs)):
        return None

    def compute(*arrays: Array) -> list[Array]:
        present = iter(arrays)
        return _evaluate(spec, node, [next(present) if x else None for x in node.inputs])

    if not all(output.type.is_static for output in node.outputs):
        return [Constant.of(array) for array in compute(*(parent.load() for parent in parents))]
    yielded = sum(output.type.size or 0 for output in node.outputs)
    if yielded > max(_MOST_NEW_ELEMENTS, sum(parent.size for parent in parents)):
        return None
    if _only_reshapes(spec, node):
        return [parents[0].reshaped(node.out.type.sizes or ())]
    if node.op == "TRANSPOSE":
        return [parents[0].transposed(operands[1].ints())]

    def result(index: int, *arrays: Array) -> Array:
        return compute(*arrays)[index]

    step = (node.op, *node.options.items(), *(value is None for value in node.inputs))
    return [
        Constant.derived(
            (step, index, output.dtype),
            parents,
            output.dtype,
            output.type.sizes or (),
            functools.partial(result, index),
        )
        for index, output in enumerate(node.outputs)
    ]


def _only_reshapes(spec: OpSpec, node: Node) -> bool:
    """Such results keep their operand's identity, by which shared weights are recognized."""
    if node.op in _ORDER_KEEPING and len(spec.data_operands(node)) == len(node.outputs) == 1:
        is_forward = node.op != "STRIDED_SLICE" or min(node.operands[3].ints(), default=1) > 0
        return is_forward and node.out.type.size == node.operands[0].type.size
    return spec.has(Trait.RESHAPES)


def follow_contents(spec: OpSpec, node: Node) -> list[Array] | None:
    """The elements of small integer results as dimensions, so that shape arithmetic collapses."""
    if not all(map(_is_shape_like, node.outputs)):
        return None
    if spec.contents:
        stated = bind(spec.contents, node)(*node.inputs)
        return None if stated is None else [stated]
    if not spec.has(Trait.MOVES_DATA | Trait.SHAPE_ARITHMETIC):
        return None
    if not any(value.constant or value.contents is not None for value in spec.data_operands(node)):
        return None
    arrays = []
    for position, value in enumerate(node.inputs):
        if value is not None and position in spec.data_positions(node) and _is_shape_like(value):
            arrays.append(value.elements() if value.contents is None else value.contents)
            if not spec.has(Trait.MOVES_DATA) and None in arrays[-1].flat:
                return None
        elif value is not None and value.constant and position not in spec.data_positions(node):
            arrays.append(value.array())
        else:
            return None
    return [result.astype(object) for result in _evaluate(spec, node, list(arrays))]


def _is_shape_like(value: Value) -> bool:
    type = value.type
    return type.dtype in (I32, I64) and type.is_static and (type.size or 0) <= _MOST_CONTENTS


def _evaluate(spec: OpSpec, node: Node, arrays: list[Array | None]) -> list[Array]:
    plain = spec._replace(prepare=None) if spec.prepare else spec
    try:
        with np.errstate(all="ignore"):
            return list(plain.kernel(node).run(*arrays))
    except (IndexError, ValueError, ZeroDivisionError) as error:
        raise ConverterError(
            f"its constant operands are invalid: {error}", node=node.source
        ) from error
