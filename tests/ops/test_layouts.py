"""The paths that kernels take only for large tensors or on some processors, against LiteRT."""

import numpy as np
import pytest

from converter.ops import convolution, matrix
from tests.ops.rows import Given, W, X, assert_same, on_kernels, on_litert, rows
from tests.support.single_ops import Sketch

SLIDES = [
    {"stride_h": down, "stride_w": across, "dilation_h_factor": gap, "padding": padding}
    for down, across, gap in [(1, 1, 1), (2, 3, 1), (1, 2, 3)]
    for padding in ("SAME", "VALID")
]
LOGITS = np.linspace(-1, 1, 40).reshape(4, 10)
LINES = [(6, 1), (1, 3)]


def _shared(height, width):
    """The same taps for each of 20 channels."""
    return np.linspace(-1, 2, height * width, dtype="f").reshape(1, height, width, 1).repeat(20, 3)


ROWS = [
    *(rows("FULLY_CONNECTED", X(n, 1300), W(200, 1300), W(200))[0] for n in (1, 7, 101, 320)),
    *rows("FULLY_CONNECTED", X(900, 40), W(130, 40), W(130)),
    *(rows("CONV_2D", X(2, 75, 41, 48), W(20, 4, 3, 48), W(20), **x)[0] for x in SLIDES),
    *(rows("DEPTHWISE_CONV_2D", X(2, 151, 48, 40), W(1, 4, 3, 40), W(40), **x)[0] for x in SLIDES),
    *(rows("CONV_2D", X(2, 75, 41, 48), W(20, *size, 48), W(20), **SLIDES[0])[0] for size in LINES),
    *(
        rows("DEPTHWISE_CONV_2D", X(2, 75, 48, 20), _shared(*size), W(20), **x, **gap)[0]
        for x in SLIDES[:4]
        for size, gap in zip(LINES, ({}, {"dilation_w_factor": 16}), strict=True)
    ),
    *rows("DEPTHWISE_CONV_2D", X(2, 75, 48, 10), W(1, 1, 1, 20), W(20), **SLIDES[0]),
    *rows("ADD SUB MUL", X(3, 101, 8, 24), X(1, 1, 24)),
    *rows("SUB", X(1709, 24), W(1, 1, 24)),
    *(
        rows("SOFTMAX", Given(x, None), beta=1.0)[0]
        for x in (LOGITS * 31, LOGITS * 400, LOGITS - 99)
    ),
]


@pytest.mark.parametrize("has_small_products", [False, True])
@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.op)
def test_agrees_with_litert(row, has_small_products, monkeypatch):
    for module in (convolution, matrix):
        monkeypatch.setattr(module, "has_small_products", lambda: has_small_products)
    b = row.build()
    assert_same(on_kernels(b, calls=2), on_litert(b))


@pytest.mark.parametrize("count", [0, 1, 5, 400])
def test_packed_weights_take_any_number_of_rows_later(count, monkeypatch):
    monkeypatch.setattr(matrix, "has_small_products", lambda: True)
    weights, x = (np.arange(n * 500, dtype=np.float32).reshape(n, 500) % 7 for n in (500, count))
    packed = matrix.PackedMatrix(weights)
    packed.multiply(weights[:3])
    np.testing.assert_array_equal(packed.multiply(x), x @ weights)


@pytest.mark.parametrize("use", ["swish", "other factor", "gate kept", "activated"])
def test_only_a_plain_swish_is_fused(use):
    b = Sketch("float32")
    x, other = (X(3, 5).value(b) for _ in range(2))
    gate = b.LOGISTIC(x)
    options = {"fused_activation_function": "RELU"} if use == "activated" else {}
    y = b.MUL(gate, other if use == "other factor" else x, **options)
    b.finish([y, gate] if use == "gate kept" else [y])
    assert_same(on_kernels(b), on_litert(b))
