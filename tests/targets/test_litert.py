"""The faults of LiteRT that conforming steps around."""

import numpy as np
import pytest

from converter.ir import Graph
from converter.ir.types import I64, STRING
from converter.rewrite.control import close_condition, while_loop
from tests.differential.runtimes import on_compiled_model
from tests.support.conformed import check, conformed, ops_of
from tests.support.single_ops import Sketch


def test_a_graph_that_fits_is_left_alone():
    b = Sketch()
    program = b.finish(b.SOFTMAX(b.ADD(b.RESHAPE(b.x(), [3, 2]), 1), beta=1.0))
    nodes = b.graph.nodes
    assert check(b, b.graph.outputs).graphs[0].nodes == nodes
    assert not program.warnings


def test_dead_nodes_are_dropped_and_not_refused():
    b = Sketch("object")
    x = b.x()
    b.concat([x, b.x()], 0)
    assert ops_of(check(b, b.EQUAL(x, b"1"))) == ["EQUAL"]


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_a_reshaped_tensor_is_not_overwritten_while_it_is_needed(dtype):
    b = Sketch(dtype)
    shared = b.ADD(b.NEG(b.x()), 1)
    outputs = [b.NEG(b.SUB(b.reshape(shared, [6]), 5)), b.NEG(shared)]
    (x,) = b.samples
    check(b, outputs, [x.ravel() + 4, x - 1])


def test_a_loop_swaps_its_state():
    b = Sketch()
    state = [b.given(3), b.NEG(b.x()), b.NEG(b.x())]
    _, *results = while_loop(
        b, lambda c, n, x, y: c.GREATER(n, 0), lambda c, n, x, y: [c.SUB(n, 1), y, x], state
    )
    check(b, results, [-b.samples[2], -b.samples[1]])


def test_a_branch_returns_one_tensor_twice():
    b = Sketch()
    x, branches = b.x(), [Graph("then"), Graph("else")]
    for branch, factor in zip(branches, (2, 3), strict=True):
        branch.outputs = [b.inside(branch).MUL(x, factor)] * 2
    check(b, close_condition(b, b.given(np.array(True)), *branches), [b.samples[0] * 2] * 2)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda b, x: b.emit_all("TOPK_V2", x, 2)[0], [4, 3]),
        (lambda b, x: b.SLICE(b.cast(x, I64), [3], [-1]), [4]),
        (lambda b, x: b.SEGMENT_SUM(x, [0, 0, 1, 1]), [3, 7]),
        (lambda b, x: b.RANGE(b.REDUCE_MIN(x, [0]), 2.0, 1.0), [1]),
    ],
)
def test_compiled_model_returns_a_result_that_is_sized_late(build, expected, out):
    b = Sketch()
    x = b.given(np.float32([1, 2, 3, 4]), dynamic=True)
    out.write_bytes(conformed(b.finish(build(b, x))))
    (result,) = on_compiled_model(out, [{"x0": b.samples[0]}])
    assert result["y0"].tolist() == expected


def test_a_branch_returns_a_constant_string():
    b = Sketch()
    branches = [Graph("then"), Graph("else")]
    for branch, text in zip(branches, (b"a", b"bc"), strict=True):
        branch.outputs = [b.const([text])]
    check(b, close_condition(b, b.given(np.array(False)), *branches), [np.array([b"bc"], STRING)])


def test_a_result_that_turns_out_empty_can_be_unpacked_and_read():
    b = Sketch()
    found = b.WHERE(b.GREATER(b.x(), 100))
    outputs = [found, *b.emit_all("UNPACK", b.cast(found, b.dtype), num=2, axis=1)]
    check(b, outputs, [np.empty((0, 2), I64), *[np.empty(0, b.dtype)] * 2])


def test_tensors_that_are_always_empty():
    b = Sketch(shape=(2, 0))
    outputs = [b.SOFTMAX(b.x(), beta=1.0), b.BATCH_MATMUL(b.x(), b.x(), adj_y=True)]
    check(b, outputs, [np.empty((2, 0), b.dtype), np.zeros((2, 2), b.dtype)])


def test_atan2_broadcasts_tensors_of_unknown_rank():
    b = Sketch()
    y, x = b.x((2, 1)), b.x((3,))
    y.type = x.type = x.type.with_shape(None)
    check(b, b.ATAN2(y, x), [np.arctan2(*b.samples)])


def test_constant_strings_are_selected():
    b = Sketch()
    labels = b.where(b.given(np.array([True, False])), b.const(b"yes"), b.const(b"no"))
    check(b, labels, [np.array([b"yes", b"no"], STRING)])


def test_pools_of_one_element_still_write_the_output():
    b = Sketch(shape=(1, 4, 4, 2))
    window = {"stride_w": 1, "stride_h": 1}
    y = b.CONV_2D(b.x(), b.draw((3, 1, 1, 2)), **window)
    for _ in range(2):
        y = b.MAX_POOL_2D(y, filter_width=1, filter_height=1, **window)
    assert ops_of(check(b, y)) == ["CONV_2D"]
