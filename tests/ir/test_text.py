"""The text dump."""

from converter.ir.text import dump
from tests.support.single_ops import Sketch


def test_dump_numbers_values_and_unknown_sizes():
    b = Sketch(dynamic=True)
    x = b.x()
    y = b.MAXIMUM(b.concat([x, x], 0), 2)
    assert dump(b.finish(y)).splitlines() == [
        "signature serving_default(x0) -> (y0) = @0",
        "",
        "graph @0 main(%0: float32[s0,s1])",
        "  %1: float32[2*s0,s1] = CONCATENATION(%0, %0, axis=0, fused_activation_function=NONE)"
        "  # the_node",
        "  %2: float32[2*s0,s1] = MAXIMUM(%1, float32(2.0))  # the_node",
        "  return %2",
    ]
