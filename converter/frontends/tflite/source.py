"""A flatbuffer from any tool as a source."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from converter.errors import ConverterError, listing
from converter.frontends.source import Arrays, Call, Outline, Source
from converter.frontends.tflite.copying import Copier
from converter.frontends.tflite.entries import Entry, entries
from converter.frontends.tflite.soundness import refuse_unsound
from converter.ir import Graph, Program, Signature, Value
from converter.ir.graph import CUSTOM
from converter.ir.types import F16
from converter.ops import has_effect
from converter.options import Options
from converter.rewrite.builder import Builder
from converter.tflite import text
from converter.tflite.encoder import TASK_METADATA
from converter.tflite.reader import ModelFile, read

# These describe the file's own layout, or name its ops and tensors by their numbers.
_OUTDATED_METADATA = (
    "min_runtime_version",
    "buffer_location",
    "OfflineMemoryAllocation",
    "model_control_dependencies",
    "debug_metadata",
    text.METADATA,
)


class FlatbufferSource(Source):
    noun = "flatbuffer"
    kind = "flatbuffer"
    judge = "the original"

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def files(self) -> list[Path]:
        return [self.path]

    def lower(self, options: Options) -> Program:
        file, program = read(self.path), Program()
        _check_whole(file)
        refuse_unsound(file)
        _drop_densify(file, program)
        copier = Copier(for_quantizer=options.is_quantized)
        for entry in entries(file, options):
            _add(program, entry, copier)
        keys = [signature.key for signature in program.signatures]
        program.aliases = {alias: key for alias, key in file.aliases.items() if key in keys}
        program.has_signature_defs = bool(file.signature_defs)
        _keep_metadata(file, program, options)
        return program

    def outline(self, options: Options) -> Outline:
        file = read(self.path)
        nodes = list(file.program.nodes)
        prototypes = {x.key: x.prototype for x in entries(file, options)}
        aliases = {alias: key for alias, key in file.aliases.items() if key in prototypes}
        return Outline(
            prototypes | {alias: prototypes[key] for alias, key in aliases.items()},
            changes_state=any(
                has_effect(node) or any(x.is_variable for x in node.operands) for node in nodes
            ),
            has_half_precision=any(x.dtype == F16 for node in nodes for x in node.outputs),
        )

    def answers(self, options: Options, calls: Iterable[Call]) -> Iterator[Arrays]:
        from converter.runtime.isolation import default_runtime, isolated_engine

        if options.input_tensor or options.output_tensor:
            raise ConverterError("the original cannot be run in part")
        with isolated_engine(self.path, default_runtime()) as engine:
            for key, inputs in calls:
                yield text.with_strings(engine.signature(key).outputs, engine.run(key, inputs))


def _add(program: Program, entry: Entry, copier: Copier) -> None:
    inputs, types, outputs = entry.prototype
    graph = Graph(entry.key, [Value(type) for type in types])
    graph.outputs = copier.results(Builder(program, graph), entry.graph, graph.inputs)
    for new, old in zip(graph.outputs, entry.graph.outputs, strict=True):
        # Apps size their buffers by it. A file that states no ranks may state any shape.
        if new.producer and old.type.dims:
            new.type = new.type._replace(dims=new.type.narrowed(old.type.sizes).dims)
    graph.prune(has_effect)
    program.signatures.append(Signature(entry.key, graph, inputs, outputs))


def _check_whole(file: ModelFile) -> None:
    """Refuse what could not be written again as it is."""
    reached = file.program.graphs
    for node in file.partly_read:
        if node.graph in reached:
            raise ConverterError(
                f"it cannot be carried over, since {node.unsupported}",
                "Use the file as it is, or convert the model that it was made from.",
                node=node.source,
                op=node.op,
            )
    unreached = [str(at) for at, graph in enumerate(file.graphs) if graph not in reached]
    if unreached and (unreached[0] == "0" or any(x.op == CUSTOM for x in file.program.nodes)):
        raise ConverterError(
            f"no signature leads to its subgraph {listing(unreached)}, "
            "which an app or a custom op may call by number",
            "Use the file as it is, or convert the model that it was made from.",
        )


def _drop_densify(file: ModelFile, program: Program) -> None:
    """The reader has made sparse weights dense already."""
    for graph in file.graphs:
        for node in graph.nodes:
            if node.op == "DENSIFY" and node.operands[0].constant:
                graph.replace_uses(node.out, node.operands[0])
                graph.remove(node)
                program.warn("sparse weights are stored dense, so the file grows")


def _keep_metadata(file: ModelFile, program: Program, options: Options) -> None:
    kept = {name: data for name, data in file.metadata.items() if name not in _OUTDATED_METADATA}
    program.metadata, program.packed_files = kept, file.packed_files
    ports = options.input_order, options.output_order, options.input_tensor, options.output_tensor
    # It describes the inputs and outputs by their positions.
    if TASK_METADATA in kept and any(ports):
        del kept[TASK_METADATA]
        program.warn("the task metadata is left out, since it describes other inputs or outputs")
