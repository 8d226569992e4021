"""A frozen GraphDef, as a SavedModel with one signature and nothing beside its graph."""

from __future__ import annotations

from pathlib import Path

from converter.errors import ConverterError, listing
from converter.frontends.tensorflow.format import folder
from converter.frontends.tensorflow.format.graph import Endpoint, Entry, Ref, TfNode
from converter.frontends.tensorflow.format.model import VARIABLE_OPS, SavedModel
from converter.frontends.tensorflow.format.protos import message_class, parse, text_to_binary
from converter.ir.constant import Constant
from converter.ir.program import DEFAULT_KEY
from converter.ir.types import RESOURCE, VARIANT
from converter.ir.walk import reachable

_PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
_WITH_DEFAULT = "PlaceholderWithDefault"
# Every `tf.cond` of TensorFlow 1 leaves one of these unread.
_SWITCHES = ("Switch", "RefSwitch")
# What `tf.tables_initializer` calls its node.
_TABLE_INITIALIZER = "init_all_tables"


class FrozenGraph(SavedModel):
    """Its ends are named and ordered as `tf.lite` has them for such a graph."""

    keeps_order = True

    def __init__(self, file: Path) -> None:
        data = folder.read(file)
        # Each node of the binary form has the tag of its op, which no text holds.
        if b"\x12" not in data:
            data = text_to_binary("GraphDef", data, file.name)
        meta = message_class("MetaGraphDef")()
        meta.graph_def.CopyFrom(parse("GraphDef", data, file.name))
        super().__init__(file.parent, [meta], None)

    @property
    def signature_keys(self) -> list[str]:
        return [DEFAULT_KEY]

    def signature(self, key: str) -> Entry:
        """From the placeholders to the nodes that nothing reads."""
        if key != DEFAULT_KEY:
            raise ConverterError(f"there is no signature {key!r}", f"Signatures: {DEFAULT_KEY}.")
        nodes = self.graph.nodes
        readers: dict[str, list[str]] = {name: [] for name in nodes}
        for node in nodes.values():
            for name in _awaited(node):
                readers[name].append(node.name)
        placeholders = [name for name, node in nodes.items() if node.op in _PLACEHOLDERS]
        # Beside a plain one, these are settings such as a dropout rate.
        placeholders = placeholders or [x.name for x in nodes.values() if x.op == _WITH_DEFAULT]
        fed = set(reachable(placeholders, readers.__getitem__)) - set(placeholders)
        ends = [node for name, node in nodes.items() if name in fed and not readers[name]]
        outputs = [ref for node in ends for ref in _results(node)]
        needed = set(reachable((ref.node for ref in outputs), lambda name: _awaited(nodes[name])))
        inputs = [Ref(name, 0) for name in placeholders if name in needed or not readers[name]]
        return Entry(key, self._ends(inputs), self._ends(outputs))

    def tensor_name(self, node: str, output: int) -> str:
        return f"{node}:{output}" if output else node

    def _ends(self, refs: list[Ref]) -> dict[str, Endpoint]:
        ends = {}
        for ref in refs:
            node, name = self.graph.nodes[ref.node], self.tensor_name(*ref)
            shape = node.attrs["shape"] if node.op in (*_PLACEHOLDERS, _WITH_DEFAULT) else None
            dtype = node.output_dtypes[ref.index] if node.definition else None
            ends[name] = Endpoint(ref, name, dtype, shape)
        return ends

    @property
    def init_nodes(self) -> list[str]:
        return [_TABLE_INITIALIZER] if _TABLE_INITIALIZER in self.graph.nodes else []

    def variable(self, node: str) -> Constant | None:
        names = [name for name, each in self.graph.nodes.items() if each.op in VARIABLE_OPS]
        if node not in names:
            return None
        raise ConverterError(
            f"the graph is not frozen: it lacks the values of {listing(names, 3)}",
            "Restore its checkpoint, and export it as a SavedModel.",
        )


def _awaited(node: TfNode) -> list[str]:
    return [*(ref.node for ref in node.inputs), *node.controls]


def _results(node: TfNode) -> list[Ref]:
    if node.op in _SWITCHES:
        return []
    if node.definition is None:
        return [Ref(node.name, 0)]
    dtypes = enumerate(node.output_dtypes)
    return [Ref(node.name, at) for at, dtype in dtypes if dtype not in (RESOURCE, VARIANT)]
