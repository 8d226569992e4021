"""The SSA graph, in TFLite's vocabulary. Only `Graph` edits edges."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from converter.errors import ConverterError
from converter.ir.constant import Constant
from converter.ir.dims import Shape, Sym, is_size
from converter.ir.types import Array, DType, Type

# The op of the node that ends each graph and uses its outputs.
RETURN = "RETURN"
# The op of every custom and Flex node. Its options are `custom_code` and `custom_options` (bytes).
CUSTOM = "CUSTOM"
# The op that stands for a node of another tool's file, its option `original`, while the program is
# rewritten. No rule knows it, so none changes what is already quantized or is not understood.
SEALED = "SEALED"


@dataclass(eq=False, repr=False, slots=True)
class Value:
    """A tensor: a graph's input, a constant, or one output of a node."""

    type: Type
    name: str = ""
    constant: Constant | None = None
    producer: Node | None = None
    # An ordered set of (node, input position). A constant's uses span the program's graphs.
    uses: dict[tuple[Node, int], None] = field(default_factory=dict)
    # Of a small integer tensor: an object array of int, Sym, or None for an unknown element.
    contents: Array | None = None
    # State that starts as zeros and that its one user, such as a fused LSTM, updates in place.
    is_variable: bool = False
    # Whether the file gives its dynamic sizes as 0, and not as 1, until the runtime sets them.
    starts_empty: bool = False

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    @property
    def users(self) -> list[Node]:
        return list(dict.fromkeys(node for node, _ in self.uses))

    def array(self, role: str = "an operand") -> Array:
        """The data of a value that must be constant. `role` names it in the refusal."""
        if self.constant is None:
            raise ConverterError(
                f"{role} must be a constant, but is computed at run time",
                "Make it a constant in the model or, if it depends on an input's size, "
                "pin that with --input-shape or --batch-size.",
            )
        return self.constant.load()

    def ints(self, role: str = "an operand") -> list[int]:
        """The elements of a value that must be constant, as a flat list."""
        return [int(element) for element in self.array(role).flat]

    def elements(self) -> Array:
        """Of an integer tensor such as a shape: each element as an int, a size or None.

        A Sym that may be negative is None, since ops give -1 and the like meanings of their own.
        """
        if self.constant:
            return self.array().astype(object)
        if self.contents is not None:
            flat = self.contents.flat
            known = [None if isinstance(x, Sym) and not is_size(x) else x for x in flat]
            return np.array(known, object).reshape(self.contents.shape)
        if not self.type.is_static:
            raise ConverterError(
                "the length of a list of sizes or axes is unknown",
                "Give the input's shape with --input-shape.",
            )
        return np.full(self.type.sizes or (), None)

    def __repr__(self) -> str:
        return f"<{self.name or ('constant' if self.constant else 'value')} {self.type}>"


class Origin(NamedTuple):
    """A node as it was before some rewrite: its source, and its op at that time."""

    source: str
    op: str


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """One operator. Its options have the schema's field names; subgraphs are `Graph` objects."""

    op: str
    # An optional operand that is absent is None.
    inputs: Sequence[Value | None]
    outputs: Sequence[Value]
    options: dict[str, Any]
    # The node of the source model that this one is named after.
    source: str = ""
    # Itself, and all that was fused or rewritten into it. A recipe may mean any of them.
    origins: frozenset[Origin] = frozenset()
    # Why a node of another tool's file can be described, but not computed.
    unsupported: str | None = None
    # The op's version as a file states it. Where there is a spec, that decides what is written.
    version: int = 1
    # None until the node is inserted, and after it is removed.
    graph: Graph | None = None
    _previous: Node = field(init=False)
    _next: Node = field(init=False)

    def __post_init__(self) -> None:
        self.inputs = tuple(self.inputs)
        self.origins |= {Origin(self.source, self.op)}
        self._previous = self._next = self
        self.set_outputs(self.outputs)

    def set_outputs(self, outputs: Sequence[Value]) -> None:
        self.outputs = tuple(outputs)
        for output in self.outputs:
            output.producer = self

    @property
    def out(self) -> Value:
        return self.outputs[0]

    @property
    def operands(self) -> list[Value]:
        """The inputs that are present."""
        return [value for value in self.inputs if value is not None]

    @property
    def subgraphs(self) -> list[Graph]:
        return [option for option in self.options.values() if isinstance(option, Graph)]

    def unseal(self) -> None:
        original: Node = self.options["original"]
        self.op, self.options, self.version = original.op, original.options, original.version
        self.unsupported = original.unsupported

    def __repr__(self) -> str:
        return f"<{self.op} from {self.source}>"


class Graph:
    """Nodes in the order in which they run, which is also the order of their effects."""

    def __init__(self, name: str, inputs: Sequence[Value] = ()) -> None:
        self.name = name
        self.inputs = list(inputs)
        self.end = Node(RETURN, (), (), {})
        self.end.graph = self

    @property
    def outputs(self) -> list[Value]:
        return self.end.operands

    @outputs.setter
    def outputs(self, values: Sequence[Value]) -> None:
        self.set_inputs(self.end, values)

    @property
    def nodes(self) -> list[Node]:
        """A snapshot, so the graph may be edited while it is walked."""
        return list(self)

    def __iter__(self) -> Iterator[Node]:
        node = self.end
        while (node := node._next) is not self.end:
            yield node

    @property
    def subgraphs(self) -> list[Graph]:
        return [x for node in self for x in node.options.values() if isinstance(x, Graph)]

    def insert(self, node: Node, before: Node | None = None) -> None:
        following = before or self.end
        node._previous, node._next = following._previous, following
        following._previous._next = node
        following._previous = node
        node.graph = self
        _add_uses(node)

    def remove(self, node: Node) -> None:
        node._previous._next = node._next
        node._next._previous = node._previous
        node.graph = None
        _drop_uses(node)

    def delete(self, node: Node, reused: Sequence[Graph] = ()) -> None:
        """Remove the node for good, with those of its subgraphs that no other node has taken."""
        self.remove(node)
        for subgraph in node.subgraphs:
            if subgraph not in reused:
                subgraph.discard()

    def set_inputs(self, node: Node, inputs: Sequence[Value | None]) -> None:
        _drop_uses(node)
        node.inputs = tuple(inputs)
        _add_uses(node)

    def set_input(self, node: Node, position: int, value: Value | None) -> None:
        self.set_inputs(node, (*node.inputs[:position], value, *node.inputs[position + 1 :]))

    def replace_uses(self, old: Value, new: Value) -> None:
        """Make this graph's nodes and outputs read `new` wherever they read `old`."""
        for user in old.users:
            if user.graph is self:
                self.set_inputs(user, [new if value is old else value for value in user.inputs])

    def prune(self, has_effect: Callable[[Node], bool]) -> None:
        """Remove the nodes that neither the outputs nor an effect need."""
        for node in reversed(self.nodes):
            if not any(output.uses for output in node.outputs) and not has_effect(node):
                self.delete(node)

    def discard(self) -> None:
        """Empty a graph that is no longer wanted, so that constants forget their uses in it."""
        self.outputs = []
        self.prune(lambda _: False)

    def __repr__(self) -> str:
        return f"<graph {self.name}>"


def _add_uses(node: Node) -> None:
    for position, value in enumerate(node.inputs):
        if value is not None:
            value.uses[node, position] = None


def _drop_uses(node: Node) -> None:
    for position, value in enumerate(node.inputs):
        if value is not None:
            del value.uses[node, position]
