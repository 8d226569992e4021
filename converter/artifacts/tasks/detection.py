"""Giving a detector the four outputs that MediaPipe reads, and the labels of its class ids."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from converter.artifacts.tasks.labels import Labels
from converter.errors import ConverterError, listing
from converter.ir import Array, Port, Program, Signature, Value
from converter.ir.graph import SEALED
from converter.ir.types import F32
from converter.ops import SPECS, Trait, has_effect, has_trait
from converter.ops.custom import DETECTION
from converter.options import DETECTOR
from converter.rewrite.builder import Builder
from converter.tflite.custom_options import attributes

# Ops that class ids pass on their way out. Each gives some of its data operands' values.
_PASSES = Trait.MOVES_DATA | Trait.PLACES_DATA | Trait.RESHAPES
_MOST_DEPTH = 100
# Of a model whose number of boxes varies.
_MOST_DETECTIONS = 100


class _Role(NamedTuple):
    name: str
    rank: int
    # For an output whose name says nothing.
    test: Callable[[Value], bool]


def _is_list(value: Value) -> bool:
    return len(value.type.dims or ()) == 2


_ROLES = (
    _Role("b?box(es)?|locations?", 3, lambda x: (x.type.sizes or ())[2:] == (4,)),
    _Role("class(es|_ids)?|category|categories|labels", 2, lambda x: _is_list(x) and _is_id(x)),
    _Role("scores?|confidences?", 2, lambda x: _is_list(x) and not _is_id(x)),
    _Role("(num|valid)(_detections|_boxes)?|count", 1, lambda x: x.type.dims in ((), (1,))),
)


def select_outputs(program: Program, *, is_ordered: bool) -> None:
    """Boxes, classes, scores and their count, as floats. The user's order decides a doubt."""
    signature = program.signatures[0]
    graph = signature.graph
    outputs = dict(zip(signature.outputs, graph.outputs, strict=True))
    ports = [port for role in _ROLES if (port := _find(role, outputs))]
    if len(set(ports)) < len(_ROLES):
        if len(outputs) != len(_ROLES):
            return
        if not is_ordered:
            found = listing(f"{port.key}: {value.type}" for port, value in outputs.items())
            raise ConverterError(
                f"--task {DETECTOR} expects the outputs boxes [1,n,4], classes [1,n], scores [1,n] "
                f"and their count [1], and cannot tell which is which of {found}",
                "Name them in that order with --output-order.",
            )
        ports = list(outputs)
    b, values = Builder(program, graph), []
    for role, port in zip(_ROLES, ports, strict=True):
        value = outputs[port]
        b.source = value.producer.source if value.producer else ""
        value = value if value.type.quantization else b.cast(value, F32)
        values.append(b.expand(value, 0) if len(value.type.dims or ()) == role.rank - 1 else value)
    graph.outputs = values
    graph.prune(has_effect)
    program.signatures[0] = signature._replace(outputs=ports)
    if dropped := [port.key for port in outputs if port not in ports]:
        program.warn(f"a detector has four outputs, so these are left out: {listing(dropped)}")


def fix_length(program: Program) -> None:
    """MediaPipe sizes its tensors before the model runs, and reads only as many as are counted."""
    graph = program.signatures[0].graph
    *lists, count = graph.outputs
    if all(value.type.is_static for value in graph.outputs):
        return
    b, padded = Builder(program, graph), []
    b.source = count.producer.source if count.producer else ""
    for value, tail in zip(lists, ([4], [], []), strict=True):
        sizes = [1, _MOST_DETECTIONS, *tail]
        joined = b.concat([b.reshape(value, [1, -1, *tail]), b.fill(sizes, 0, F32)], 1)
        padded.append(b.reshape(b.slice(joined, 1, 0, _MOST_DETECTIONS), sizes))
    graph.outputs = [*padded, b.reshape(b.MINIMUM(count, _MOST_DETECTIONS), [1])]
    program.warn(
        f"MediaPipe needs a fixed number of boxes, so it gets the first {_MOST_DETECTIONS}"
    )


def as_in_file(answer: Mapping[str, Array], signature: Signature) -> dict[str, Array]:
    """What the source answered, as a file that has been through the steps above gives it."""
    fitted = {}
    for port, value in zip(signature.outputs, signature.graph.outputs, strict=True):
        sizes = value.type.sizes or ()
        array = np.array(answer[port.key], F32, ndmin=len(sizes))
        if sizes[:2] == (1, _MOST_DETECTIONS) and array.shape[::2] == sizes[::2]:
            array = np.concatenate([array, np.zeros(sizes, F32)], 1)[:, :_MOST_DETECTIONS]
        fitted[port.key] = array
    if any(array.shape == (1, _MOST_DETECTIONS) for array in fitted.values()):
        fitted |= {key: x.clip(max=_MOST_DETECTIONS) for key, x in fitted.items() if x.ndim == 1}
    return fitted


def _find(role: _Role, outputs: Mapping[Port, Value]) -> Port | None:
    pattern = re.compile(rf"(detection_|nmsed_|output_)?({role.name})", re.IGNORECASE)
    for ports in (
        [port for port in outputs if pattern.fullmatch(port.key)],
        [port for port, x in outputs.items() if _postprocessed(x) == _ROLES.index(role)],
        [port for port, value in outputs.items() if role.test(value)],
    ):
        if len(ports) == 1:
            return ports[0]
    return None


def _options(value: Value) -> Mapping[str, Any]:
    node = value.producer
    return {} if not node else (node.options["original"] if node.op == SEALED else node).options


def _postprocessed(value: Value) -> int | None:
    """Which result of TFLite's own op for detection it is. They are in the order of the roles."""
    is_result = value.producer and _options(value).get("custom_code") == DETECTION
    return value.producer.outputs.index(value) if value.producer and is_result else None


class _Ids(NamedTuple):
    """Whole numbers. With `are_all`, the model can give each of them and no other."""

    low: int
    high: int
    are_all: bool


def _scalar(value: Value) -> Any:
    return value.array().item() if value.constant and value.type.size == 1 else None


def _is_id(value: Value) -> bool:
    return value.dtype.kind in "iu" or _ids_of(value) is not None


def _ids_of(root: Value) -> _Ids | None:
    """The class ids that a value holds, as far as the ops behind it show."""

    @functools.cache
    def ids(value: Value, depth: int) -> _Ids | None:
        node = value.producer
        if value.constant:
            array = value.array()
            is_whole = array.size and (array % 1 == 0).all()
            return _Ids(int(array.min()), int(array.max()), False) if is_whole else None
        if _postprocessed(value) == 1:
            options = _options(value)["custom_options"]
            return _Ids(0, attributes(options).get("num_classes", 1) - 1, True)
        if not node or node.op not in SPECS or depth > _MOST_DEPTH:
            return None
        first, *others = node.operands or [value]
        number = _scalar(others[0]) if others else None
        if node.op == "ARG_MAX" or (node.op == "TOPK_V2" and value is node.outputs[1]):
            axis = number if node.op == "ARG_MAX" else -1
            size = first.type.sizes[axis] if first.type.sizes and axis is not None else -1
            return _Ids(0, size - 1, True) if size > 0 else None
        if node.op == "FLOOR_MOD" and number:
            return _Ids(0, int(number) - 1, True)
        if node.op in ("ADD", "FLOOR_DIV") and number and not number % 1:
            if not (inner := ids(first, depth + 1)):
                return None
            low, high = (int(x + number if node.op == "ADD" else x // number) for x in inner[:2])
            return _Ids(low, high, inner.are_all)
        if node.op == "CAST" or has_trait(node, _PASSES) or node.op.startswith("SELECT"):
            data = others if node.op.startswith("SELECT") else SPECS[node.op].data_operands(node)
            parts = [part for x in data if (part := ids(x, depth + 1))]
            if len(parts) == len(data):
                lows, highs, are_all = zip(*parts, strict=True)
                return _Ids(min(lows), max(highs), any(are_all))
        return None

    return ids(root, 0)


def labels_by_id(program: Program, labels: Labels) -> list[str]:
    """MediaPipe takes a class id as a line's number, from 0. Many detectors count from 1."""
    ids = _ids_of(program.signatures[0].graph.outputs[1])
    if ids is None:
        return labels.filled()
    if ids.low == 1 and len(labels.names) == ids.high and not labels.has_ids:
        return ["background", *labels.filled()]
    # The Object Detection API's label maps count from 1, but its exports for TFLite from 0.
    is_shifted = labels.has_ids and not labels.names[0] and len(labels.names) == ids.high + 2
    if is_shifted and ids.low == 0 and ids.are_all:
        return labels.filled()[1:]
    if len(labels.names) <= ids.high or (ids.are_all and len(labels.names) > ids.high + 1):
        raise ConverterError(
            f"there are labels for the classes 0 to {len(labels.names) - 1}, "
            f"but the model gives the classes {max(ids.low, 0)} to {ids.high}",
            "Give one on each line, in the order of the ids.",
        )
    return labels.filled()
