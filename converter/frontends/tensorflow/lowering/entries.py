"""Choosing what to export, and the names, positions and types of its inputs and outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import farmhash

from converter.errors import ConverterError, listing, located
from converter.frontends.tensorflow.format import Endpoint, Entry, Ref, SavedModel, TfNode
from converter.frontends.tensorflow.lowering.custom import stated_types
from converter.frontends.tensorflow.lowering.cuts import Cut
from converter.frontends.tensorflow.lowering.structure.inlining import Inliner
from converter.frontends.tensorflow.lowering.structure.nesting import nest
from converter.frontends.tensorflow.lowering.structure.steps import FORWARD, Body, Steps
from converter.ir import Port, Type
from converter.ir.program import DEFAULT_KEY
from converter.ir.types import RESOURCE, STRING, VARIANT
from converter.options import Options
from converter.rewrite.ports import check_port_names, ordered, pinned, pinned_bytes

_PLACEHOLDERS = ("Placeholder", "PlaceholderV2")


class Export(NamedTuple):
    """A signature to be. Its body's parameters and results are in the order of its ports."""

    key: str
    body: Body
    inputs: list[Port]
    input_types: list[Type]
    outputs: list[Port]
    # Every step that a cut may name.
    steps: Steps


def exports(model: SavedModel, options: Options, inliner: Inliner) -> list[Export]:
    is_cut = bool(options.input_tensor or options.output_tensor)
    flattened = []
    for entry in _entries(model, options, is_cut):
        if is_cut:
            flattened.append(_cut(model, entry, options, inliner))
        else:
            given = {endpoint.ref for endpoint in entry.inputs.values()}
            roots = [end.ref.node for end in entry.outputs.values() if end.ref not in given]
            flattened.append((entry, inliner.flatten(roots, given)))
    check_port_names(
        options,
        {key for entry, _ in flattened for key in entry.inputs},
        {key for entry, _ in flattened for key in entry.outputs},
    )
    return [_export(model, entry, steps, options) for entry, steps in flattened]


def _entries(model: SavedModel, options: Options, is_cut: bool) -> list[Entry]:
    keys = list(dict.fromkeys(options.signature))
    if not keys and not options.exported_name:
        keys = model.signature_keys
        if is_cut and DEFAULT_KEY in keys:
            keys = [DEFAULT_KEY]
    entries = [
        *map(model.signature, keys),
        *map(model.exported, dict.fromkeys(options.exported_name)),
    ]
    if not entries and options.output_tensor:
        return [Entry(DEFAULT_KEY, {}, {})]
    if not entries:
        remedy = "To cut out a part of its graph, use --input-tensor and --output-tensor."
        if model.exported_names:
            choices = listing(model.exported_names)
            remedy = f"Choose a function with --exported-name: {choices}.\n{remedy}"
        raise ConverterError("the model has no signatures", remedy)
    names = [entry.key for entry in entries]
    if is_cut and len(entries) > 1:
        raise ConverterError(
            "a cut applies to one signature", f"Choose one with --signature: {listing(names)}."
        )
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise ConverterError(
            f"two signatures would be named {repeated[0]}", "Export only one of them."
        )
    return sorted(entries, key=lambda entry: entry.key)


def _cut(
    model: SavedModel, entry: Entry, options: Options, inliner: Inliner
) -> tuple[Entry, Steps]:
    """The entry with the cuts as its ends. Of its own inputs it keeps those still needed."""
    inputs = [Cut.parse(text) for text in options.input_tensor]
    outputs = [Cut.parse(text) for text in options.output_tensor]
    roots = [endpoint.ref.node for endpoint in (*entry.outputs.values(), *entry.inputs.values())]
    roots += [cut.node for cut in (*inputs, *outputs) if cut.node in model.graph.nodes]
    steps = inliner.flatten(roots)
    fed = _endpoints(model, inputs, steps, entry.inputs)
    fetched = _endpoints(model, outputs, steps, entry.outputs) or entry.outputs
    given = {endpoint.ref for endpoint in fed.values()}
    own = {key: end for key, end in entry.inputs.items() if end.ref not in given}
    results = [endpoint.ref for endpoint in fetched.values()]
    body = nest(steps, [*given, *(end.ref for end in own.values())], results)
    read = _read_by(body)
    # An app that feeds by position still feeds a frozen graph's idle placeholder.
    idle = {ref for ref in given if model.keeps_order and steps[ref.node].op in _PLACEHOLDERS}
    if unused := [key for key, endpoint in fed.items() if endpoint.ref not in read | idle]:
        raise ConverterError(
            f"no output depends on {listing(unused)}", "Leave it out of --input-tensor."
        )
    own |= {
        step.name: Endpoint(ref, model.tensor_name(*ref), None, None)
        for step in body.steps.values()
        if step.op in _PLACEHOLDERS and not model.asset(step.name) and (ref := Ref(step.name, 0))
    }
    kept = {key: endpoint for key, endpoint in own.items() if endpoint.ref in read}
    if clash := kept.keys() & fed.keys():
        raise ConverterError(
            f"two inputs would be named {listing(clash)}", "Give the cut another NAME=."
        )
    return Entry(entry.key, kept | fed, fetched), steps


def _read_by(body: Body) -> set[Ref]:
    """The tensors that the results and the effects are computed from."""
    read, given = set(body.results), set(body.params)
    pending = [*body.results, *(Ref(s.name, -1) for s in body.steps.values() if s.writes)]
    for ref in pending:
        if ref not in given and (step := body.steps.get(ref.node)):
            sources = step.inputs[ref.index : ref.index + 1] if step.op == FORWARD else step.inputs
            pending += [source for source in sources if source not in read]
            read.update(sources)
    return read


def _endpoints(
    model: SavedModel, cuts: list[Cut], steps: Steps, own: Mapping[str, Endpoint]
) -> dict[str, Endpoint]:
    endpoints = {cut.key: cut.endpoint(model, steps, own) for cut in cuts}
    if len(endpoints) < len(cuts):
        raise ConverterError("two cuts have the same name", "Give each its own NAME=.")
    return endpoints


def _export(model: SavedModel, entry: Entry, steps: Steps, options: Options) -> Export:
    if model.keeps_order and not entry.outputs:
        raise ConverterError(
            "no node of the graph is plainly an output", "Name the outputs with --output-tensor."
        )
    inputs = positioned(model, entry.inputs, options.input_order, "--input-order")
    outputs = positioned(model, entry.outputs, options.output_order, "--output-order")
    ports, types = [], []
    for key, endpoint in inputs.items():
        name = endpoint.ref.node
        node = steps[name].node if name in steps else model.graph.nodes[name]
        with located(node=name, op=node.op):
            type = _input_type(node, endpoint)
            is_text = options.text_as_bytes and type.dtype == STRING
            types.append((pinned_bytes if is_text else pinned)(key, type, options))
        ports.append(Port(key, endpoint.tensor_name, is_text))
    body = nest(steps, [end.ref for end in inputs.values()], [end.ref for end in outputs.values()])
    results = [Port(key, endpoint.tensor_name) for key, endpoint in outputs.items()]
    return Export(entry.key, body, ports, types, results, steps)


def positioned(
    model: SavedModel, endpoints: Mapping[str, Endpoint], wanted: Sequence[str] = (), flag: str = ""
) -> dict[str, Endpoint]:
    """In the order asked for, or else in the one that TensorFlow's converter gives them."""
    keys = list(endpoints) if model.keeps_order else sorted(endpoints, key=farmhash.Fingerprint64)
    return {key: endpoints[key] for key in ordered(keys, wanted, flag)}


def _input_type(node: TfNode, endpoint: Endpoint) -> Type:
    """The graph knows best, since a signature may omit or misstate the type."""
    type = stated_types(node, node.output_dtypes)[endpoint.ref.index]
    if type.dtype in (RESOURCE, VARIANT):
        raise ConverterError(f"an input cannot be a {type}", "Pass plain tensors to the model.")
    if node.op.startswith("Placeholder"):
        if node.type_name("dtype") == "bfloat16":
            raise ConverterError(
                "TFLite has no bfloat16 inputs", "Take float32, and cast it in the model."
            )
        if (shape := node.attrs["shape"]) is not None:
            type = Type.declared(type.dtype, shape)
    # Early signatures state the empty shape where they mean none.
    return type.narrowed(endpoint.shape or None)
