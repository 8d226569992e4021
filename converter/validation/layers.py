"""Comparing a file op by op with the unoptimized lowering, to find where they part.

Optimizing fuses, splits and moves ops, so some tensors have no counterpart. A tensor is sound if it
agrees with one of its source node or of a node that was fused into that. Lacking those, any tensor
of the lowering will do.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from converter.frontends.source import Call
from converter.ir import Array, Node, Program, Signature, Value
from converter.ops import Trait
from converter.ops.spec import ACTIVATIONS, has_trait
from converter.runtime.executor import Executor
from converter.runtime.quantized.affine import to_real
from converter.validation.bounds import Bound, error_and_sqnr
from converter.validation.calls import arguments
from converter.validation.report import LayerResult

# A longer tensor is folded onto itself, so that all fit in memory. A prime keeps channels apart.
_MOST_ELEMENTS = 16381
# No true error shrinks so much that the SQNR doubles and gains this besides.
_RECOVERY_DB = 10
_REPEAT_SUFFIX = re.compile(r"#\d+$")


class _Tensor(NamedTuple):
    source: str
    # Without the dimensions of size 1.
    shape: tuple[int, ...]
    elements: Array


class LayerComparison:
    """The tensors of the last of some calls. A loop or a branch counts as one op."""

    def __init__(
        self, signatures: Sequence[Signature], lowering: Program, calls: Sequence[Call]
    ) -> None:
        self._signature, self._actual = _trace(signatures, calls)
        original, expected = _trace(lowering.keyed_signatures, calls)
        self._expected = expected
        self._order = {tensor.source: at for at, tensor in enumerate(expected.values())}
        self._outputs = _outputs(self._signature)
        self._expected_outputs = {
            self._outputs[key]: expected[value]
            for key, value in _outputs(original).items()
            if value in expected and key in self._outputs
        }
        self._by_source = _by_source(expected, {self._source(value) for value in self._actual})
        self._positions = {node: at for at, node in enumerate(self._signature.graph.nodes)}

    def layers(self) -> list[LayerResult]:
        """Without the steps that a rewrite made, which only kept the name of some other tensor."""
        results: dict[Value, LayerResult] = {}
        found = []
        best_later: dict[Value, float] = defaultdict(lambda: -math.inf)
        for value, tensor in reversed(self._actual.items()):
            best = best_later[value]
            layer = results[value] = self._result_with_moves(value, results)
            if layer.sqnr_db is not None and tensor.elements.dtype.kind == "f":
                is_recovered = best >= 2 * max(layer.sqnr_db, 0) + _RECOVERY_DB
                if not (is_recovered or self._is_unfinished(value, results)):
                    found.append(layer)
                best = max(best, layer.sqnr_db)
            for operand in _operands(value):
                best_later[operand] = max(best_later[operand], best)
        return found[::-1]

    def _result_with_moves(self, value: Value, later: Mapping[Value, LayerResult]) -> LayerResult:
        """A tensor is as good as a rearranged copy, which may bear the name of a fused bias."""
        own = self._result(value)
        copies = (later.get(user.out) for user in value.users if _only_moves(user))
        best = max((own, *filter(None, copies)), key=_quality)
        return replace(own, max_error=best.max_error, sqnr_db=best.sqnr_db)

    def _is_unfinished(self, value: Value, results: Mapping[Value, LayerResult]) -> bool:
        """Whether a further step of the same source node comes nearer to that node's result."""
        layer = results[value]
        following = filter(None, (results.get(x) for user in value.users for x in user.outputs))
        return any(x.name == layer.name and _quality(x) > _quality(layer) for x in following)

    def first_divergence(self, output: str, bound: Bound) -> LayerResult | None:
        """The earliest op from which only unsound tensors lead to the output."""
        pending, unsound = [self._outputs[output]], set()
        while pending:
            value = pending.pop()
            if value in self._actual and value not in unsound and not self._is_sound(value, bound):
                unsound.add(value)
                pending += _operands(value)
        suspects = [value for value in self._actual if value in unsound]
        if any(self._source(x) for x in suspects if x not in self._expected_outputs):
            # A fused recurrent op stands for a whole loop, whose tensors are laid out otherwise.
            suspects = [
                x for x in suspects if self._counterparts(x) or _is_recurrent(x)
            ] or suspects
        return self._result(suspects[0]) if suspects else None

    def _source(self, value: Value) -> str:
        if value in self._expected_outputs:
            return self._expected_outputs[value].source
        # TFLiteConverter joins the names of the nodes that it fused.
        names = _REPEAT_SUFFIX.sub("", value.name).split(";")
        return max(self._order.keys() & names, key=self._order.__getitem__, default="")

    def _counterparts(self, value: Value) -> list[_Tensor]:
        output = self._expected_outputs.get(value)
        return self._alike(value, [output] if output else self._by_source[self._source(value)])

    def _alike(self, value: Value, tensors: Iterable[_Tensor]) -> list[_Tensor]:
        actual = self._actual[value]
        return [
            tensor
            for tensor in tensors
            if (tensor.shape, tensor.elements.dtype.kind)
            == (actual.shape, actual.elements.dtype.kind)
        ]

    def _is_sound(self, value: Value, bound: Bound) -> bool:
        candidates = self._counterparts(value)
        if not candidates and value not in self._expected_outputs:
            candidates = self._alike(value, self._expected.values())
        return any(bound.holds(each.elements, self._actual[value].elements) for each in candidates)

    def _result(self, value: Value) -> LayerResult:
        node, actual = value.producer, self._actual[value].elements
        assert node
        figures = [error_and_sqnr(each.elements, actual) for each in self._counterparts(value)]
        name = self._source(value) or value.name
        best = min(figures, default=(None, None))
        return LayerResult(self._signature.key, self._positions[node], node.op, name, *best)


def _operands(value: Value) -> list[Value]:
    return value.producer.operands if value.producer else []


def _quality(layer: LayerResult) -> float:
    return -math.inf if layer.sqnr_db is None else layer.sqnr_db


def _only_moves(node: Node) -> bool:
    return node.op in ("TRANSPOSE", "DEQUANTIZE") or has_trait(node, Trait.RESHAPES)


def _is_recurrent(value: Value) -> bool:
    return bool(value.producer and has_trait(value.producer, Trait.RECURRENT))


def _outputs(signature: Signature) -> dict[str, Value]:
    pairs = zip(signature.outputs, signature.graph.outputs, strict=True)
    return {port.key: value for port, value in pairs}


def _by_source(tensors: dict[Value, _Tensor], named: set[str]) -> dict[str, list[_Tensor]]:
    """A node that the file does not name was fused into the latest one that it reads."""
    owners: dict[Value, tuple[int, str]] = {}
    for at, (value, tensor) in enumerate(tensors.items()):
        read = _operands(value)
        inherited = max((owners[each] for each in read if each in owners), default=(at, ""))
        owners[value] = (at, tensor.source) if tensor.source in named else inherited
    grouped = defaultdict(list)
    for value, (_, source) in owners.items():
        # What an op computes before its fused activation is not its result.
        is_inner = all(x.op in ACTIVATIONS and x.source not in named for x in value.users)
        if source and not is_inner:
            grouped[source].append(tensors[value])
    return grouped


def _trace(
    signatures: Sequence[Signature], calls: Sequence[Call]
) -> tuple[Signature, dict[Value, _Tensor]]:
    """The earlier calls are made too, for the state that they leave."""
    by_key = {signature.key: signature for signature in signatures}
    last, tensors = by_key[calls[-1].signature], {}

    def observe(node: Node, _: object, outputs: Sequence[Array]) -> None:
        is_weight = node.op == "DEQUANTIZE" and node.operands[0].constant
        if node.graph is last.graph and not is_weight:
            for value, array in zip(node.outputs, outputs, strict=True):
                if array.dtype.kind != "V":
                    shape = tuple(size for size in array.shape if size != 1)
                    elements = _folded(to_real(array, value.type))
                    tensors[value] = _Tensor(node.source, shape, elements)

    executor = Executor(Program(), observe=observe)
    for call in calls:
        executor.run(by_key[call.signature].graph, arguments(by_key[call.signature], call))
    return last, tensors


def _folded(array: Array) -> Array:
    flat = array.flatten()
    if len(flat) <= _MOST_ELEMENTS or flat.dtype.kind not in "iufc":
        return flat[:_MOST_ELEMENTS].copy()
    rows = np.pad(flat, (0, -len(flat) % _MOST_ELEMENTS)).reshape(-1, _MOST_ELEMENTS)
    # Alternating signs keep a common offset from outgrowing the errors.
    folded: Array = rows[::2].sum(0) - rows[1::2].sum(0)
    return folded
