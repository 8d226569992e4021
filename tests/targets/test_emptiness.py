"""Ops on what a search found, which may be nothing."""

import numpy as np
import pytest

from converter.ir.types import I32
from tests.support.conformed import check, ops_of
from tests.support.single_ops import Sketch

WINDOW = {"stride_h": 1, "stride_w": 1}
POOL = {"filter_height": 2, "filter_width": 2, **WINDOW}
USES = {
    "softmax": lambda b, x: b.SOFTMAX(b.move_axis(x, 0, 3), beta=0.5),
    "log_softmax": lambda b, x: b.LOG_SOFTMAX(b.move_axis(x, 0, 3)),
    "outer": lambda b, x: b.BATCH_MATMUL(*[b.move_axis(x, 0, 2)] * 2, adj_y=True),
    "inner": lambda b, x: b.BATCH_MATMUL(*[b.move_axis(x, 0, 2)] * 2, adj_x=True),
    "rows": lambda b, x: b.BATCH_MATMUL(b.move_axis(x, 0, 3), b.x((2, 4)), adj_x=True),
    "conv": lambda b, x: b.CONV_2D(x, b.draw((4, 2, 2, 2)), None, **WINDOW),
    "depthwise": lambda b, x: b.DEPTHWISE_CONV_2D(
        x, b.draw((1, 2, 2, 2)), b.draw((2,)), depth_multiplier=1, **WINDOW
    ),
    "pools": lambda b, x: b.AVERAGE_POOL_2D(b.MAX_POOL_2D(x, **POOL), **POOL),
    "top_k": lambda b, x: b.emit_all("TOPK_V2", x, 1),
}


def found_rows(b, mask):
    positions = b.reshape(b.WHERE(b.given(np.array(mask, bool))), [-1])
    return b.GATHER(b.x((3, 3, 2, 2)), b.cast(positions, I32))


@pytest.mark.parametrize("mask", [(0, 0, 0), (1, 0, 1)])
@pytest.mark.parametrize("use", USES)
def test_litert_computes_on_what_was_found(use, mask):
    b = Sketch()
    check(b, USES[use](b, found_rows(b, mask)))


def test_the_sizes_of_inputs_are_not_guarded():
    b = Sketch(dynamic=True)
    x = b.x()
    masked = b.MUL(x, b.SUM(b.cast(b.WHERE(x), b.dtype), [0, 1]))
    assert "PADV2" not in ops_of(check(b, b.SOFTMAX(masked, beta=1.0)))
