"""Finding the ops with which TensorFlow would reach out of the process that runs a model."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from converter.frontends.tensorflow.format import Function, SavedModel
from converter.frontends.tensorflow.format.protos import Proto, parse
from converter.frontends.tensorflow.lowering.entries import Export
from converter.ir.walk import reachable

# These write files, call Python, use the network or end the process.
_OUTWARD_OP = re.compile(
    r"Save.*|.*Saver?|MergeV2Checkpoints|WriteFile|DumpTensor|CreateSummary.*Writer"
    r"|.*DatasetToTFRecord|(Cache|Snapshot|DataService|Register|(Experimental)?Sql)Dataset.*"
    r"|.*PyFunc.*|Rpc.*|FileSystemSetConfiguration|Abort"
)


def outward_nodes(model: SavedModel, exports: Iterable[Export]) -> Iterator[Proto]:
    """Those that loading and calling the model may run, which the saver's own are not."""
    meta = model.meta
    roots = [ref.node for export in exports for ref in export.body.results]
    roots += [*model.init_nodes, meta.saver_def.restore_op_name.partition(":")[0]]
    needed = _needed(model.graph, roots)
    top_level = [node for node in meta.graph_def.node if node.name in needed]
    yield from filter(_reaches_out, top_level)

    functions = list(meta.graph_def.library.function)
    callers = [meta.object_graph_def, *(node.SerializeToString() for node in top_level), *functions]
    for data in functions:
        function = parse("FunctionDef", data, "a function")
        if found := list(filter(_reaches_out, function.node_def)):
            # However a function is called, the caller spells out its name.
            name = function.signature.name.encode()
            if any(name in caller for caller in callers if caller is not data):
                yield from found


def _needed(graph: Function, roots: Iterable[str]) -> set[str]:
    def awaited(name: str) -> list[str]:
        node = graph.nodes.get(name)
        return [*(ref.node for ref in node.inputs), *node.controls] if node else []

    return set(reachable(roots, awaited))


def _reaches_out(node: Proto) -> bool:
    if _OUTWARD_OP.fullmatch(node.op):
        return True
    if node.op == "XlaCallModule" and "module" in node.attr:
        from converter.frontends.stablehlo.format.bytecode import read
        from converter.frontends.stablehlo.lowering import foreign_calls

        return bool(foreign_calls(read(node.attr["module"].s)))
    stream, urls = node.attr.get("output_stream"), node.attr.get("debug_urls")
    return bool((stream and stream.s.startswith(b"file://")) or (urls and urls.list.s))
