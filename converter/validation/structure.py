"""Checking each op of a file against its spec. The reader has checked the file's form."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from converter.errors import ConverterError, listing
from converter.ir import Graph, Node, Value
from converter.ops import SPECS, Quant
from converter.tflite.decoder import damaged
from converter.tflite.reader import ModelFile
from converter.tflite.versions import version_of
from converter.validation.report import ValidationReport

_MOST_FAULTS = 5
_RESCALING = (Quant.RESCALES, Quant.TABULATED, Quant.FIXED_SCALE)


def refuse_damage(file: ModelFile) -> None:
    """A file of ours agrees with every spec. One that does not could ask for any memory."""
    if _is_ours(file) and (faults := _faults_of(file, with_versions=False)):
        raise damaged(listing(faults, _MOST_FAULTS))


def _is_ours(file: ModelFile) -> bool:
    return "liteconvert" in file.description


def _known(file: ModelFile) -> list[Node]:
    nodes = (node for graph in file.graphs for node in graph.nodes)
    return [node for node in nodes if node.op in SPECS and not node.unsupported]


def _faults_of(file: ModelFile, *, with_versions: bool) -> list[str]:
    return [
        f"{node.op} at {node.source or 'a tensor without a name'}: {fault}"
        for node in _known(file)
        for fault in _faults(node, node.version if with_versions else None)
    ]


def check_structure(file: ModelFile, report: ValidationReport) -> None:
    nodes, known = [node for graph in file.graphs for node in graph.nodes], _known(file)
    # Other tools state versions that are too low, and runtimes take their files all the same.
    faults = _faults_of(file, with_versions=_is_ours(file))
    if faults:
        report.add("structure", "failed", listing(faults, _MOST_FAULTS))
        return
    report.add("structure", "passed", f"well formed, and {len(known)} ops agree with their specs")
    if low := sorted({node.op for node in known if node.version < version_of(node)}):
        report.notes.append(
            f"The version of {listing(low)} is lower than its operands need, "
            "so an old runtime may load the file and then compute wrongly."
        )
    if unknown := sorted({node.op for node in set(nodes).difference(known)}):
        report.add("other ops", "skipped", f"there is no spec for {listing(unknown)}")


def _faults(node: Node, version: int | None) -> list[str]:
    try:
        return [*_type_faults(node), *_call_faults(node), *_version_faults(node, version)]
    except ConverterError as error:
        return [error.cause]
    # A spec takes for granted what the builder ensures, such as the number of operands.
    except Exception as error:
        return [f"its operands or options are invalid: {error}"]


def _type_faults(node: Node) -> Iterator[str]:
    if any(value.type.dims is None for value in node.operands):
        return
    inferred = SPECS[node.op].output_types(node)
    if len(inferred) != len(node.outputs):
        yield f"it has {len(node.outputs)} outputs, but should have {len(inferred)}"
    for output, type in zip(node.outputs, inferred, strict=False):
        # An integer kernel may rescale to another width.
        is_rescaled = SPECS[node.op].quant in _RESCALING and output.type.quantization
        if not output.type.admits(type.with_dtype(output.dtype) if is_rescaled else type):
            yield f"its result is stated as {output.type}, but its operands give {type}"


def _call_faults(node: Node) -> Iterator[str]:
    """Shapes may change in a loop or differ between branches, so only types are compared."""
    passed = _dtypes(SPECS[node.op].data_operands(node))
    condition: Graph | None = node.options.get("cond_subgraph_index")
    for graph in node.subgraphs:
        returns = graph is condition or _dtypes(graph.outputs) == _dtypes(node.outputs)
        if _dtypes(graph.inputs) != passed or not returns:
            yield f"its subgraph {graph.name!r} takes or returns other types than it does"


def _dtypes(values: Sequence[Value]) -> list[object]:
    return [value.dtype for value in values]


def _version_faults(node: Node, version: int | None) -> Iterator[str]:
    needed = version_of(node)
    if version is not None and version != needed:
        yield f"its version is {version}, but its operands and options need {needed}"
