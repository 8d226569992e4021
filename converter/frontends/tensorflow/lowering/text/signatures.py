"""Leaving a signature with bytes wherever it had strings."""

from __future__ import annotations

from converter.compose.text.replacing import replace_strings
from converter.compose.text.strings import from_bytes, to_bytes
from converter.errors import ConverterError
from converter.frontends.tensorflow.lowering.edges import Failure
from converter.frontends.tensorflow.lowering.entries import Export
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.frontends.tensorflow.lowering.strings import NEEDS_BYTES, NEEDS_STRINGS
from converter.ir import Value
from converter.ir.types import STRING


def inputs_as_strings(b: Scope, export: Export) -> list[Value]:
    """The graph's inputs as the model's own ops take them."""
    values = []
    for port, value in zip(export.inputs, b.graph.inputs, strict=True):
        b.source = port.key
        values.append(from_bytes(b, value) if port.is_text else value)
    b.source = ""
    return values


def remove_strings(b: Scope, export: Export) -> list[Failure]:
    """Marks the export's text outputs. Returns the steps that still need real strings."""
    as_bytes, outputs = b.options.text_as_bytes, b.graph.outputs
    for at, port in enumerate(export.outputs):
        if as_bytes and outputs[at].dtype == STRING:
            b.source = port.key
            export.outputs[at], outputs[at] = port._replace(is_text=True), to_bytes(b, outputs[at])
    b.graph.outputs = outputs
    ops = {step.name: step.op for step in export.body.walk()}
    cause, failures = NEEDS_STRINGS if as_bytes else NEEDS_BYTES, []
    for node in replace_strings(b.program, b.graph, through_subgraphs=as_bytes):
        step = b.state.text_steps.get(node.source, "")
        failures.append(Failure(step, ConverterError(cause, node=node.source, op=ops.get(step))))
    return failures
