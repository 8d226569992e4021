"""Fuzz the whole conversion of a frozen graph. An input is a GraphDef, as text or binary."""

from converter.frontends.tensorflow.format.protos import text_to_binary
from fuzz import harness
from tests.support.models import node


def _shape(*sizes):
    return " ".join(f"dim {{ size: {size} }}" for size in sizes)


def _placeholder(name, dtype, *sizes):
    shape = f"shape {{ {_shape(*sizes)} }}"
    return node(name, "Placeholder", T=None, dtype=f"type: {dtype}", shape=shape)


def _constant(name, dtype, elements, *sizes):
    tensor = f"tensor {{ dtype: {dtype} tensor_shape {{ {_shape(*sizes)} }} {elements} }}"
    return node(name, "Const", T=None, dtype=f"type: {dtype}", value=tensor)


_WINDOW = {"strides": "list { i: [1, 2, 2, 1] }", "padding": 's: "SAME"'}
_NODES = [
    [
        _placeholder("x", "DT_FLOAT", -1, 4, 4, 1),
        _constant("w", "DT_FLOAT", "float_val: [1, 2]", 2, 2, 1, 2),
        node("c", "Conv2D", "x", "w", **_WINDOW),
        node("y", "MaxPool", "c", ksize=_WINDOW["strides"], **_WINDOW),
    ],
    [
        _placeholder("x", "DT_FLOAT", 2, 3),
        _constant("s", "DT_INT32", "int_val: [-1, 2]", 2),
        _constant("a", "DT_INT32", "int_val: 1"),
        node("r", "Reshape", "x", "s"),
        node("h", "Split", "a", "r", num_split="i: 2"),
        node("y", "Sum", "h:1", "a", "^r"),
    ],
    [
        _placeholder("x", "DT_FLOAT", 2),
        _placeholder("p", "DT_BOOL"),
        node("s", "Switch", "x", "p"),
        node("n", "Neg", "s"),
        node("q", "Square", "s:1"),
        node("m", "Merge", "n", "q", N="i: 2"),
        node("y", "Identity", "m"),
    ],
]
_TEXTS = ["".join(f"node {each}\n" for each in nodes).encode() for nodes in _NODES]
GRAPHS = [text_to_binary("GraphDef", text, "the seed") for text in _TEXTS]


def seeds():
    return [*_TEXTS, *GRAPHS]


def check(data):
    with harness.refusable_file(data, "graph.pb") as path:
        harness.convert(path)


if __name__ == "__main__":
    harness.run(check, seeds(), "frontends.tensorflow")
