"""An op's options, between the form that nodes hold and the fields of the schema's tables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from converter._schema.tflite import ENUMS, OPTIONS, TABLES, UNIONS, option_defaults
from converter.ir import Graph, Node, Value
from converter.tflite.decoder import IS_NEWER, pick
from converter.tflite.elements import code_of, dtype_of

# The option in which a fully quantized LSTM holds the Types of its inner results.
INTERMEDIATES = "intermediates"

# For each table of options: the Operator's field that holds it, and its tag in that union.
PLACES = {
    table: (field, tag)
    for field, (_, storage, _, union) in TABLES["Operator"].items()
    if storage == "union"
    for table, tag in UNIONS[union].items()
}

# Options that repeat the type of the last output. Tools leave them out, and runtimes ignore them.
_OUTPUT_TYPES = ("out_data_type", "out_type", "output_type", "idx_out_type")
# Their numbers are not followed, and so would be wrong in another file.
_LISTS_OF_SUBGRAPHS = ("branch_subgraph_indices", "called_computations")


def to_fields(node: Node, graph_numbers: Mapping[Graph, int]) -> dict[str, Any]:
    fields = {}
    for name, (_, storage, _, enum) in TABLES[OPTIONS[node.op]].items():
        value = node.options.get(name, option_defaults(node.op)[name])
        if enum:
            value = code_of(value) if enum == "TensorType" else ENUMS[enum].index(value)
        elif isinstance(value, Graph):
            value = graph_numbers[value]
        fields[name] = tuple(value) if storage[0] == "[" else value
    return fields


def from_fields(op: str, operator: Mapping[str, Any], graphs: Sequence[Graph]) -> dict[str, Any]:
    """The options of a decoded Operator."""
    if op not in OPTIONS:
        return {}
    stored = _stored(op, operator)
    options: dict[str, Any] = {}
    for name, (_, _, default, enum) in TABLES[OPTIONS[op]].items():
        value = stored.get(name, default)
        if enum == "TensorType":
            value = dtype_of(value)
        elif enum:
            value = pick(ENUMS[enum], value, name)
        elif name.endswith("_subgraph_index"):
            value = pick(graphs, value, "subgraph")
        options[name] = value
    return options


def why_unsupported(op: str, operator: Mapping[str, Any]) -> str | None:
    stored = _stored(op, operator) if op in OPTIONS else {}
    if op not in ENUMS["BuiltinOperator"]:
        return "its op is newer than liteconvert"
    if any(map(stored.get, _LISTS_OF_SUBGRAPHS)) or op == "CALL":
        return "it calls subgraphs in a way that LiteRT's other ops do not"
    if stored.get("weights_format"):
        return "its weights are shuffled"
    return "it has options that are newer than liteconvert" if IS_NEWER in stored else None


def _stored(op: str, operator: Mapping[str, Any]) -> Mapping[str, Any]:
    """As in LiteRT, another op's table counts as none."""
    field, tag = PLACES[OPTIONS[op]]
    return (operator[f"{field}_type"] == tag and operator[field]) or {}


def fill_in_types(
    options: dict[str, Any], inputs: Sequence[Value | None], outputs: Sequence[Value]
) -> None:
    if "in_data_type" in options and inputs and inputs[0]:
        options["in_data_type"] = inputs[0].dtype
    for name in _OUTPUT_TYPES:
        if name in options and outputs:
            options[name] = outputs[-1].dtype
