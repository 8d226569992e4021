"""Giving each string tensor of a program spans in its place.

An op that moves data is done twice, on the starts and on the lengths. So strings go through
whatever was lowered to such ops, be it a ragged tensor, a list or a loop.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from converter.compose.layout import broadcast_together, flatten
from converter.compose.text.comparing import distinct, equal
from converter.compose.text.spans import Text, common_limit, on_common_data, packed
from converter.compose.text.strings import shaped_like, text_of
from converter.errors import ConverterError
from converter.ir import Graph, Node, Program, Sym, Type, Value
from converter.ir.types import I32, STRING, U8
from converter.ops import SPECS, Trait, has_effect
from converter.rewrite.builder import Builder

# For each output of a node: its spans if it holds strings, and else the value to read instead.
Results = Sequence[Text | Value]


def replace_strings(program: Program, graph: Graph, *, through_subgraphs: bool) -> list[Node]:
    """Strings that come from an input or a foreign kernel, and what needs them, stay as they are.

    Returns the nodes that are left, with those of subgraphs.
    """
    _pruned(graph)
    _Replacer(program, through_subgraphs).rewrite(graph)
    return _pruned(graph)


def works_on_spans(node: Node) -> bool:
    return bool(node.subgraphs) or node.op in _USES or SPECS[node.op].has(Trait.MOVES_DATA)


def _pruned(graph: Graph) -> list[Node]:
    graph.prune(has_effect)
    return [*graph.nodes, *(node for inner in graph.subgraphs for node in _pruned(inner))]


class _Replacer:
    """Here a text's starts and lengths have the shape of its tensor."""

    def __init__(self, program: Program, through_subgraphs: bool) -> None:
        self._program = program
        self._through_subgraphs = through_subgraphs
        self._texts: dict[Value, Text] = {}

    def rewrite(self, graph: Graph) -> None:
        for node in graph.nodes:
            results = self._replacement(Builder.at(self._program, node), node)
            for old, new in zip(node.outputs, results, strict=False):
                if isinstance(new, Text):
                    self._texts[old] = new
                else:
                    graph.replace_uses(old, new)

    def _replacement(self, b: Builder, node: Node) -> Results:
        strings = [x for x in node.operands if x.dtype == STRING]
        is_known = all(x.constant or x in self._texts for x in strings)
        if node.subgraphs:
            return self._call(b, node, is_known and self._through_subgraphs)
        if node.op == "FROM_SPANS":
            return [text_of(b, node.out)]
        if not (strings and is_known and works_on_spans(node)):
            return []
        if node.op in _USES:
            return _USES[node.op](b, node, *(self._text(b, x) for x in strings))
        return _moved(b, node, {x: self._text(b, x) for x in strings})

    def _text(self, b: Builder, x: Value) -> Text:
        return _shaped_like(b, text_of(b, x), x) if x.constant else self._texts[x]

    def _call(self, b: Builder, node: Node, passes_spans: bool) -> Results:
        """Three values take the place of each string that a subgraph takes or returns."""
        if not passes_spans or not any(x.dtype == STRING for x in (*node.operands, *node.outputs)):
            for graph in node.subgraphs:
                self.rewrite(graph)
            return []
        for graph in node.subgraphs:
            graph.inputs = self._declared(graph.inputs)
            self.rewrite(graph)
            graph.outputs = self._spread(b.inside(graph), graph.outputs)
        outputs = self._declared(node.outputs)
        b.graph.insert(
            Node(
                node.op,
                self._spread(b, node.operands),
                outputs,
                node.options,
                node.source,
                node.origins,
            ),
            node,
        )
        b.graph.remove(node)
        return []

    def _declared(self, values: Sequence[Value]) -> list[Value]:
        result: list[Value] = []
        for x in values:
            if x.dtype == STRING:
                spans = x.type.with_dtype(I32)
                self._texts[x] = Text(Value(Type(U8, (Sym(),))), Value(spans), Value(spans))
                x.producer = None
            result += self._texts[x][:3] if x.dtype == STRING else [x]
        return result

    def _spread(self, b: Builder, values: Sequence[Value]) -> list[Value]:
        for x in values:
            if x.dtype == STRING and not (x.constant or x in self._texts):
                raise unreplaced(x)
        return [
            part for x in values for part in (self._text(b, x)[:3] if x.dtype == STRING else [x])
        ]


def unreplaced(x: Value) -> ConverterError:
    return ConverterError(
        "it makes strings that cannot be held as bytes",
        "Cut the graph after it with --input-tensor.",
        node=x.producer.source if x.producer else None,
        op=x.producer.op if x.producer else None,
    )


def _flat(b: Builder, text: Text) -> Text:
    return text._replace(starts=flatten(b, text.starts), lengths=flatten(b, text.lengths))


def _shaped_like(b: Builder, text: Text, model: Value) -> Text:
    return text._replace(
        starts=shaped_like(b, text.starts, model), lengths=shaped_like(b, text.lengths, model)
    )


def _moved(b: Builder, node: Node, texts: dict[Value, Text]) -> Results:
    """Before texts are mixed they lose their unused bytes, which a loop would else pile up."""
    if len({text.data for text in texts.values() if text.limit != 0}) > 1:
        # A list that is written in place has been through this, element by element.
        exempt = node.inputs[0] if node.op == "DYNAMIC_UPDATE_SLICE" else None
        texts = {
            x: text
            if x is exempt or text.is_packed
            else _shaped_like(b, packed(b, _flat(b, text)), text.lengths)
            for x, text in texts.items()
        }
    common = on_common_data(b, list(texts.values()))
    types = [x.type.with_dtype(I32) for x in node.outputs]

    def move(parts: list[Value]) -> list[Value]:
        stand_ins = dict(zip(texts, parts, strict=True))
        operands = [x and stand_ins.get(x, x) for x in node.inputs]
        return b.emit_all(node.op, *operands, out=types, **node.options)

    starts, lengths = (
        move([text.starts for text in common]),
        move([text.lengths for text in common]),
    )
    limit = common_limit(common)
    return [Text(common[0].data, *spans, limit) for spans in zip(starts, lengths, strict=True)]


def _compared(b: Builder, node: Node, x: Text, y: Text) -> Results:
    starts, lengths = (
        broadcast_together(b, x.starts, y.starts),
        broadcast_together(b, x.lengths, y.lengths),
    )
    first, second = (
        _flat(b, Text(text.data, starts[at], lengths[at], text.limit))
        for at, text in enumerate((x, y))
    )
    same = b.RESHAPE(equal(b, first, second), b.shape(lengths[0]), out=node.out.type)
    return [same if node.op == "EQUAL" else b.LOGICAL_NOT(same)]


def _measured(b: Builder, node: Node, text: Text) -> Results:
    return [b.like(node, text.lengths)]


def _distinct(b: Builder, node: Node, text: Text) -> Results:
    strings, places = distinct(b, text)
    return [strings, b.cast(places, node.outputs[1].dtype)]


# The ops that take strings and do not just move them.
_USES: dict[str, Callable[..., Results]] = {
    "EQUAL": _compared,
    "NOT_EQUAL": _compared,
    "RANK": _measured,
    "SHAPE": _measured,
    "TO_SPANS": lambda b, node, text: text[:3],
    "UNIQUE": _distinct,
}
