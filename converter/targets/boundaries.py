"""Giving each output of a graph a tensor of its own."""

from __future__ import annotations

from converter._schema.tflite import option_defaults
from converter.ir import Graph, Node, Program, Value
from converter.rewrite.builder import Builder


def separate_outputs(program: Program) -> None:
    """Copy a signature's outputs that are inputs, constants or repeats, since each has a name."""
    for graph in dict.fromkeys(signature.graph for signature in program.signatures):
        _separate(Builder(program, graph), graph)


def _separate(b: Builder, graph: Graph) -> None:
    outputs: dict[Value, None] = {}
    for value in graph.outputs:
        outputs[value if value.producer and value not in outputs else _copy(b, value)] = None
    graph.outputs = list(outputs)


def _copy(b: Builder, x: Value) -> Value:
    """A reshape that changes nothing, and that the builder would therefore fold or skip."""
    sizes = x.type.sizes
    is_known = sizes is not None and (-1 not in sizes or (sizes.count(-1) == 1 and 0 not in sizes))
    shape = b.vector(sizes or ()) if is_known else b.shape(x)
    node = Node("RESHAPE", [x, shape], [Value(x.type)], dict(option_defaults("RESHAPE")))
    b.graph.insert(node)
    return node.out
