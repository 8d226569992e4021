"""A whole model: its signatures, their graphs, and the constants that they share."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from converter.ir.constant import Constant
from converter.ir.graph import Graph, Node, Value
from converter.ir.types import Quantization, Type
from converter.ir.walk import reachable

# The signature that is meant where a model has several and none is chosen.
DEFAULT_KEY = "serving_default"
# The signature that returns the variables of --state to their first contents.
RESET_KEY = "reset_state"


class Port(NamedTuple):
    """The two names of an input or output: its key in the signature, and its tensor's name."""

    key: str
    tensor_name: str
    # Whether its uint8 elements are strings, each along the last axis and padded with zeros.
    is_text: bool = False


class Signature(NamedTuple):
    """An entry point. Its ports run parallel to its graph's inputs and outputs."""

    key: str
    graph: Graph
    inputs: list[Port]
    outputs: list[Port]


class Program:
    """The first signature's graph is the file's first. Only initializers have several callers."""

    def __init__(self) -> None:
        self.signatures: list[Signature] = []
        # Further keys, each with that of the signature whose graph it shares.
        self.aliases: dict[str, str] = {}
        # Without them, a file has only its first graph, which apps call by position.
        self.has_signature_defs = True
        # What a file holds for others to read, by name: in its tables, and in a zip at its end.
        self.metadata: dict[str, bytes] = {}
        self.packed_files: dict[str, bytes] = {}
        self.warnings: list[str] = []
        self._constants: dict[Hashable, Value] = {}

    def constant(self, data: Constant, quantization: Quantization | None = None) -> Value:
        """The one value for this data, whose uses therefore show whether it is shared."""
        key = (data.key, quantization)
        value = self._constants.get(key)
        if value is None:
            value = Value(Type(data.dtype, data.shape, quantization), constant=data)
            self._constants[key] = value
        return value

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    @property
    def keyed_signatures(self) -> list[Signature]:
        """Each signature under each of its keys."""
        return [
            signature._replace(key=alias)
            for signature in self.signatures
            for alias, key in (self.aliases | {signature.key: signature.key}).items()
            if key == signature.key
        ]

    @property
    def graphs(self) -> list[Graph]:
        """The signatures' graphs, then every graph that they call."""
        entries = (signature.graph for signature in self.signatures)
        return reachable(entries, lambda graph: graph.subgraphs)

    @property
    def nodes(self) -> Iterator[Node]:
        return (node for graph in self.graphs for node in graph.nodes)
