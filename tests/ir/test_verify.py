"""The verifier."""

import pytest

from converter.ir.verify import verify
from converter.ops import spec_of
from tests.support.single_ops import Sketch


def misorder(graph, first, second):
    graph.remove(first)
    graph.insert(first)


def bypass_edges(graph, first, second):
    second.inputs = first.inputs


def misstate(graph, first, second):
    second.out.type = second.out.type.with_shape([5])


@pytest.mark.parametrize(
    ("damage", "message"),
    [(misorder, "not defined before"), (bypass_edges, "stale use"), (misstate, "operands give")],
)
def test_damage_is_found(damage, message):
    def infer(node):
        return spec_of(node.op).output_types(node)

    b = Sketch()
    program = b.finish(b.SIN(b.EXP(b.x())))
    verify(program, infer)
    damage(b.graph, *b.graph.nodes)
    with pytest.raises(AssertionError, match=message):
        verify(program, infer)
