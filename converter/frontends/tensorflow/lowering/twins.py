"""Keras exports one function under two keys. A file needs it only once."""

from __future__ import annotations

from collections.abc import Hashable

from converter.frontends.tensorflow.format import Ref
from converter.frontends.tensorflow.lowering.entries import Export
from converter.frontends.tensorflow.lowering.structure.steps import ALIASES, original
from converter.ir.program import DEFAULT_KEY
from converter.options import Options

_KERAS_KEY = "serve"


def aliases(exports: list[Export], options: Options) -> dict[str, str]:
    """Each key that only repeats another export, with the key of that one."""
    by_key = {export.key: export for export in exports}
    # Samples of its own give it scales of its own.
    if not {_KERAS_KEY, DEFAULT_KEY} <= by_key.keys() or _KERAS_KEY in options.calibration:
        return {}
    is_twin = _essence(by_key[_KERAS_KEY]) == _essence(by_key[DEFAULT_KEY])
    return {_KERAS_KEY: DEFAULT_KEY} if is_twin else {}


def _essence(export: Export) -> list[object]:
    """All that it computes: the very nodes and their wiring, without the calls around them."""
    body = export.body
    places: dict[str, int] = {}

    def source(ref: Ref) -> Hashable:
        ref = original(body.steps, ref, body.params)
        return body.params.index(ref) if ref in body.params else (places.get(ref.node), ref.index)

    steps = []
    for step in body.steps.values():
        if step.op not in (*ALIASES, "NoOp") and Ref(step.name, 0) not in body.params:
            places[step.name] = len(places)
            steps.append((step.node, [*map(source, step.inputs)]))
    keys = [[port.key for port in ports] for ports in (export.inputs, export.outputs)]
    return [keys, [*map(str, export.input_types)], steps, [*map(source, body.results)]]
