"""Leaving a signature with bytes wherever it had strings."""

from __future__ import annotations

from converter.compose.text.replacing import replace_strings, works_on_spans
from converter.compose.text.strings import from_bytes, to_bytes
from converter.errors import ConverterError
from converter.frontends.tensorflow.lowering.edges import Failure
from converter.frontends.tensorflow.lowering.entries import Export
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.frontends.tensorflow.lowering.strings import NEEDS_BYTES
from converter.ir import Node, Value
from converter.ir.types import STRING

_CROSSINGS = ("FROM_SPANS", "TO_SPANS")


def inputs_as_strings(b: Scope, export: Export) -> list[Value]:
    """The graph's inputs as the model's own ops take them."""
    values = []
    for port, value in zip(export.inputs, b.graph.inputs, strict=True):
        b.source = port.key
        values.append(from_bytes(b, value) if port.is_text else value)
    b.source = ""
    return values


def remove_strings(b: Scope, export: Export) -> list[Failure]:
    """Without --text-as-bytes, a step whose strings have to stay is refused in the next pass."""
    if b.options.text_as_bytes:
        _return_bytes(b, export)
    nodes = replace_strings(b.program, b.graph, through_subgraphs=b.options.text_as_bytes)
    sources = {node.source for node in nodes if node.op in _CROSSINGS}
    if not sources:
        return []
    if not b.options.text_as_bytes and not sources <= b.state.string_steps:
        b.state.string_steps |= sources
        b.state.is_stale = True
    return [Failure(node.source, _needs_strings(node)) for node in nodes if _is_obstacle(node)] or [
        Failure("", ConverterError(NEEDS_BYTES, node=min(sources)))
    ]


def _return_bytes(b: Scope, export: Export) -> None:
    outputs = b.graph.outputs
    for at, port in enumerate(export.outputs):
        if outputs[at].dtype == STRING:
            b.source = port.key
            export.outputs[at], outputs[at] = port._replace(is_text=True), to_bytes(b, outputs[at])
    b.graph.outputs = outputs


def _is_obstacle(node: Node) -> bool:
    has_strings = any(x.dtype == STRING and not x.constant for x in (*node.operands, *node.outputs))
    return has_strings and not (node.op in _CROSSINGS or works_on_spans(node))


def _needs_strings(node: Node) -> ConverterError:
    return ConverterError(
        "it works on string tensors, and --text-as-bytes leaves only their bytes",
        "Cut it off with --input-tensor or --output-tensor, or leave out --text-as-bytes.",
        node=node.source,
        op=node.options.get("custom_code", node.op),
    )
