"""What inference keeps of symbolic dimensions, and what it refuses."""

import numpy as np
import pytest

from converter.errors import ConverterError
from converter.ir import Sym, Type, Value
from converter.ir.types import F32, I32, I64
from tests.ops.rows import W, X, on_kernels, rows
from tests.ops.table import LAYERS
from tests.support.single_ops import Sketch

N, M = Sym(), Sym()
STEPS = {"stride_h": 2, "stride_w": 1}


def tensor(*dims, dtype=F32):
    return Value(Type(dtype, dims))


def sizes(b, *dims):
    return b.shape(tensor(*dims))


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda b: b.RESHAPE(tensor(N, M, 6), [-1, 2]), (N * M * 3, 2)),
        (lambda b: b.RESHAPE(tensor(N * M, 6), b.stack([b.dim(tensor(N), 0), -1, 6])), (N, M, 6)),
        (lambda b: b.RESHAPE(tensor(12), sizes(b, N, 4)), (3, 4)),
        (lambda b: b.FILL(b.cast(sizes(b, N, 2), I64), 0.0), (N, 2)),
        (lambda b: b.FILL(b.FLOOR_DIV(b.MUL(sizes(b, N, 3), 4), 2), 0.0), (N * 2, 6)),
        (lambda b: b.FILL(b.REDUCE_PROD(sizes(b, N, M), [0], keep_dims=True), 0.0), (N * M,)),
        (lambda b: b.FILL(b.BROADCAST_ARGS(sizes(b, N, 1), sizes(b, M)), 0.0), (N, M)),
        (lambda b: b.BROADCAST_TO(tensor(1, 3), sizes(b, M, N, 3)), (M, N, 3)),
        (lambda b: b.iota(b.dim(tensor(N), 0)), (N,)),
        (lambda b: b.TILE(tensor(1, N), sizes(b, M, 2)), (M, N * 2)),
        (lambda b: b.PAD(tensor(N, M), [[0, 0], [1, 2]]), (N, M + 3)),
        (lambda b: b.SLICE(tensor(N, M + 3, 9), [0, 1, 0], [-1, -1, 4]), (N, M + 2, 4)),
        (lambda b: b.slice(tensor(N, 4), 0, None, None, -1), (N, 4)),
        (lambda b: b.slice(tensor(N, 4), 0, 0, b.dim(tensor(N), 0)), (N, 4)),
        (lambda b: b.concat([tensor(N, M), tensor(N, M)], 1), (N, M * 2)),
        (lambda b: b.CONV_2D(tensor(1, N * 2, M, 3), b.draw((5, 3, 3, 3)), **STEPS), (1, N, M, 5)),
        (lambda b: b.FULLY_CONNECTED(tensor(N, M, 3), b.draw((5, 3))), (N * M, 5)),
    ],
)
def test_keeps_symbols(build, shape):
    assert build(Sketch()).shape == shape


def test_equal_windows_give_equal_sizes():
    b, x = Sketch(), tensor(1, N, M, 3)
    pooled = b.MAX_POOL_2D(x, filter_height=2, filter_width=2, **STEPS)
    assert b.CONV_2D(x, b.draw((3, 3, 3, 3)), **STEPS).shape == pooled.shape


def test_a_slice_may_end_before_its_bound():
    b = Sketch()
    assert b.slice(tensor(N), 0, 0, 4).shape != (4,)
    assert b.slice(tensor(512), 0, 0, b.dim(tensor(N), 0)).shape not in [(N,), (512,)]


def test_unknown_rank_passes_through():
    b, x = Sketch(), Value(Type(F32, None))
    y = b.cast(b.ADD(b.TANH(x), 1), I32)
    assert b.RESHAPE(y, b.shape(x)).type == Type(I32, None)
    assert b.RESHAPE(y, [-1, 2]).type.sizes == (-1, 2)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (row, cause)
        for cause, table in {
            "one type": rows("ADD CONCATENATION", X(2), X(2, dtype=I32)),
            "2 and 3 must be equal": rows("MUL ADD_N BATCH_MATMUL", X(2, 2), X(3, 3)),
            "cannot be reshaped": rows("RESHAPE", X(2, 3), [4, -1]),
            "does not permute": rows("TRANSPOSE", X(2, 3), [0, 0]),
            "out of range": rows("SUM EXPAND_DIMS", X(2), 2),
            "outside an axis": rows("STRIDED_SLICE", X(2), [2], [3], [1], shrink_axis_mask=1),
            "must not be negative": rows("PAD", X(2), [[-1, 0]]),
            "groups of 2": rows("CONV_2D", X(1, 4, 4, 3), W(2, 1, 1, 2), **STEPS),
            "does not take": rows("SQRT", X(2), dtype=I32),
            "division by zero": rows("DIV FLOOR_DIV FLOOR_MOD", 1, 0),
            "is negative": rows("GATHER", [1, 2], -1),
        }.items()
        for row in table
    ],
)
def test_refuses(row, cause):
    with pytest.raises(ConverterError, match=cause):
        row.build()


@pytest.mark.parametrize(
    "row", {row.op: row for row in LAYERS if "TRANSPOSE" not in row.op}.values(), ids=lambda r: r.op
)
def test_layers_take_an_empty_batch(row):
    b = row.build(dynamic=True)
    (full,) = on_kernels(b)
    b.samples[0] = b.samples[0][:0]
    np.testing.assert_array_equal(on_kernels(b)[0], full[:0], strict=True)
