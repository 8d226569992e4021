"""Choosing a file's signatures, and where each begins and ends."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple

from converter.errors import ConverterError, listing
from converter.frontends.source import Prototype
from converter.ir import Graph, Port, Signature, Value
from converter.ir.program import DEFAULT_KEY
from converter.ir.types import STRING
from converter.ops import SPECS, has_effect
from converter.options import Options
from converter.rewrite.ports import check_port_names, ordered, pinned
from converter.tflite.reader import ModelFile

Ends = dict[Port, Value]


class Entry(NamedTuple):
    """The graph's inputs and outputs are in the order of the prototype's."""

    key: str
    graph: Graph
    prototype: Prototype


def entries(file: ModelFile, options: Options) -> list[Entry]:
    """In the order of their subgraphs. The file's graphs are changed to fit the options."""
    if options.exported_name:
        raise ConverterError("a flatbuffer has no exported names", "Use --signature.")
    chosen = _chosen(file, options)
    ends = [_ends(file, signature, options) for signature in chosen]
    values = (x for sides in ends for side in sides for x in side.values())
    if options.text_as_bytes and any(x.dtype == STRING for x in values):
        raise ConverterError(
            "the strings of a flatbuffer cannot be turned into bytes",
            "Leave out --text-as-bytes, or convert the model that the file was made from.",
        )
    check_port_names(
        options,
        {port.key for inputs, _ in ends for port in inputs},
        {port.key for _, outputs in ends for port in outputs},
    )
    return [_entry(x, *each, options) for x, each in zip(chosen, ends, strict=True)]


def _chosen(file: ModelFile, options: Options) -> list[Signature]:
    held = {signature.key: signature for signature in file.program.signatures}
    if unknown := [key for key in options.signature if key not in held]:
        raise ConverterError(
            f"there is no signature {unknown[0]!r}", f"Signatures: {listing(held)}."
        )
    keys = set(options.signature or held)
    keys -= {alias for alias, key in file.aliases.items() if key in keys}
    if len(keys) > 1 and (options.input_tensor or options.output_tensor):
        if DEFAULT_KEY not in keys or options.signature:
            raise ConverterError(
                "a cut applies to one signature", f"Choose one with --signature: {listing(held)}."
            )
        keys = {DEFAULT_KEY}
    return sorted((held[key] for key in keys), key=lambda x: (file.graphs.index(x.graph), x.key))


def _ends(file: ModelFile, signature: Signature, options: Options) -> tuple[Ends, Ends]:
    graph = signature.graph
    inputs = dict(zip(signature.inputs, graph.inputs, strict=True))
    outputs = dict(zip(signature.outputs, graph.outputs, strict=True))
    if not (options.input_tensor or options.output_tensor):
        return inputs, outputs
    outputs = _named(file.tensors[graph], options.output_tensor, outputs) or outputs
    graph.outputs = list(outputs.values())
    fed = {}
    for port, value in _named(file.tensors[graph], options.input_tensor, inputs).items():
        fed[port] = Value(value.type, value.name)
        graph.replace_uses(value, fed[port])
    graph.prune(lambda node: has_effect(node) or (node.op not in SPECS and not node.outputs))
    if unused := [port.key for port, value in fed.items() if not value.uses]:
        raise ConverterError(
            f"no output depends on {listing(unused)}", "Leave it out of --input-tensor."
        )
    kept = {port: value for port, value in inputs.items() if value.uses}
    return kept | fed, dict(zip(outputs, graph.outputs, strict=True))


def _named(tensors: list[Value], cuts: Sequence[str], own: Ends) -> Ends:
    """Each cut is `[NAME=]TENSOR`: its name in the file, or else its key among the `own` ends."""
    by_name = {port.key: value for port, value in own.items()} | {x.name: x for x in tensors}
    ends = {}
    for cut in cuts:
        key, _, name = ("", "", cut) if cut in by_name else cut.rpartition("=")
        if name not in by_name:
            nearest = listing(get_close_matches(name, by_name, 5, 0.0))
            raise ConverterError(
                f"there is no tensor {name!r}", f"The nearest names are: {nearest}."
            )
        ends[Port(key or name, by_name[name].name)] = by_name[name]
    if len({port.key for port in ends}) < len(cuts):
        raise ConverterError("two cuts have the same name", "Give each its own NAME=.")
    return ends


def _entry(signature: Signature, inputs: Ends, outputs: Ends, options: Options) -> Entry:
    inputs = _ordered(inputs, options.input_order, "--input-order")
    outputs = _ordered(outputs, options.output_order, "--output-order")
    signature.graph.inputs, signature.graph.outputs = list(inputs.values()), list(outputs.values())
    types = [pinned(port.key, value.type, options) for port, value in inputs.items()]
    return Entry(signature.key, signature.graph, Prototype(list(inputs), types, list(outputs)))


def _ordered(ends: Ends, wanted: Sequence[str], flag: str) -> Ends:
    ports = {port.key: port for port in ends}
    return {ports[key]: ends[ports[key]] for key in ordered(list(ports), wanted, flag)}
