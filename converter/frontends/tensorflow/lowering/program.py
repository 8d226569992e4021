"""Lowering a model's exports into one program."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from converter.errors import ConverterError
from converter.frontends.tensorflow.format import SavedModel
from converter.frontends.tensorflow.lowering.edges import Edge, Failure, Refused
from converter.frontends.tensorflow.lowering.entries import Export, exports
from converter.frontends.tensorflow.lowering.scope import Scope, TooLarge
from converter.frontends.tensorflow.lowering.state import State
from converter.frontends.tensorflow.lowering.structure.inlining import Inliner, too_large
from converter.frontends.tensorflow.lowering.structure.nesting import nest
from converter.frontends.tensorflow.lowering.twins import aliases
from converter.ir import Graph, Program, Signature, Value
from converter.ops import has_effect
from converter.options import Options


class Outcome(NamedTuple):
    """The program is whole only if no export has failures."""

    program: Program
    exports: list[Export]
    failures: dict[str, list[Failure]]


def try_lowering(model: SavedModel, options: Options) -> Outcome:
    state, inliner = State(), Inliner(model)
    b = Scope(Program(), Graph(""), model=model, options=options, state=state)
    chosen = exports(model, options, inliner)
    repeated = aliases(chosen, options)
    chosen = [export for export in chosen if export.key not in repeated]
    try:
        _run_init_op(b, inliner)
        outcome = _lower_exports(b, chosen)
        while state.is_stale:
            state.start_over()
            outcome = _lower_exports(b, chosen)
    except TooLarge:
        raise too_large() from None
    state.initialize(outcome.program)
    outcome.program.aliases = repeated
    return outcome


def _run_init_op(b: Scope, inliner: Inliner) -> None:
    """Give tables, and variables that the checkpoint lacks, their contents."""
    roots = b.model.init_nodes
    b.state.is_initializing = True
    b.evaluate(nest(inliner.flatten(roots), [], [], roots), [])
    b.state.is_initializing = False


def _lower_exports(root: Scope, chosen: list[Export]) -> Outcome:
    outcome = Outcome(Program(), chosen, {})
    for export in chosen:
        graph = Graph(export.key, [Value(type) for type in export.input_types])
        b = replace(root, program=outcome.program, graph=graph, lost_effects=[])
        if failures := _lower_export(b, export):
            outcome.failures[export.key] = failures
        else:
            outcome.program.signatures.append(
                Signature(export.key, graph, export.inputs, export.outputs)
            )
    for graph in reversed(outcome.program.graphs):
        graph.prune(has_effect)
    return outcome


def _lower_export(b: Scope, export: Export) -> list[Failure]:
    arguments = b.graph.inputs
    if any(port.is_text for port in export.inputs):
        from converter.frontends.tensorflow.lowering.text.signatures import inputs_as_strings

        arguments = inputs_as_strings(b, export)
    edges = zip(b.evaluate(export.body, arguments), export.body.results, strict=True)
    results = [_output(b, edge, ref.node) for edge, ref in edges]
    if refused := Refused.among([*results, *b.lost_effects]):
        return list(refused.failures)
    b.graph.outputs = [result for result in results if isinstance(result, Value)]
    if b.options.text_as_bytes or b.state.has_text:
        from converter.frontends.tensorflow.lowering.text.signatures import remove_strings

        return remove_strings(b, export)
    return []


def _output(b: Scope, edge: Edge, step: str) -> Value | Refused:
    result = b.read(edge)
    if isinstance(result, Value | Refused):
        return result
    error = ConverterError(
        "an output is a tensor list or a resource", "Return a tensor, such as its stack.", node=step
    )
    return Refused([Failure(step, error)])
