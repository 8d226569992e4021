"""Older spellings for older runtimes."""

import math

import numpy as np
import pytest

from converter import ConverterError
from converter.ir.types import F32, I8
from converter.tflite.versions import oldest_runtime
from tests.support.conformed import check, conformed, ops_of
from tests.support.quantized import Net
from tests.support.single_ops import OPS, Sketch


@pytest.mark.parametrize(
    ("name", "rank"),
    [
        *((name, 2) for name in ("GELU/tanh", "RELU_0_TO_1", "BROADCAST_TO", "REDUCE_ALL")),
        *((name, 2) for name in ("CONV_2D/grouped", "TRANSPOSE_CONV/RELU", "GATHER/batched")),
        *((name, 5) for name in ("FULLY_CONNECTED", "TRANSPOSE", "PAD", "SLICE", "SUB")),
    ],
)
def test_an_older_spelling_is_chosen(name, rank):
    b = Sketch("bool" if name == "REDUCE_ALL" else "float32", (2, 3, 2, 2, 3)[:rank])
    assert oldest_runtime(check(b, OPS[name][2](b), runtime_version=(1, 15))) <= (1, 15, 0)


@pytest.mark.parametrize("start", [(0, 1), (1, 2), (9, -9)])
def test_lists_in_loops_are_written_without_dynamic_update_slice(start):
    b = Sketch(dynamic=True)
    updated = b.DYNAMIC_UPDATE_SLICE(b.x((3, 4)), b.x((1, 2)), b.given(start))
    assert oldest_runtime(check(b, updated, runtime_version=(2, 8))) <= (2, 8, 0)


@pytest.mark.parametrize(("release", "is_whole"), [((2, 8), False), ((2, 9), True)])
def test_gelu_is_decomposed_only_where_it_must_be(release, is_whole):
    x = np.array([-1e9, *np.linspace(-7, 7, 999), 1e9], np.float32)
    exact = np.array([n * math.erfc(-n / math.sqrt(2)) / 2 for n in x.tolist()], np.float32)
    b = Sketch()
    inner = slice(1, -1) if is_whole else slice(None)
    program = check(
        b, b.GELU(b.given(x[inner])), [exact[inner]], tolerance=3e-6, runtime_version=release
    )
    assert (ops_of(program) == ["GELU"]) == is_whole


def test_a_softmax_has_four_axes_at_most():
    """tflite-runtime 2.14 fails on more in int16."""
    b = Sketch(shape=(2, 3, 2, 2, 3))
    program = check(b, b.SOFTMAX(b.x(), beta=1.0), runtime_version=(2, 14))
    assert [node.out.rank <= 4 for node in program.nodes if node.op == "SOFTMAX"] == [True]


def test_int64_is_split_by_the_op_that_always_took_it():
    b = Sketch("int64")
    assert ops_of(check(b, OPS["SPLIT"][2](b))) == ["SPLIT_V"]


def test_the_op_that_prevents_it_is_named():
    b = Sketch()
    message = r"the_node \(CUMSUM\): version 1 of CUMSUM needs runtime 2.4.0, .* newer than 2.3"
    with pytest.raises(ConverterError, match=message):
        conformed(b.finish(b.CUMSUM(b.x(), 0)), runtime_version=(2, 3))


def test_int16_kernels_that_came_without_a_version_are_avoided():
    """tflite-runtime 2.14 loads each of them, and then fails."""
    b = Net()
    rows = b.GATHER(b.normal(300, 16), b.given([3, 7, 250]))
    y = b.SUM(b.TILE(b.GELU(b.dense(rows, 64)), [1, 2]), [1])
    result = b.quantized(y, "int16x8", runtime_version=(2, 14), all_integer=True)
    assert {each.out.dtype for op in ("SUM", "TILE", "GELU") for each in result.nodes(op)} == {F32}
    assert all(node.operands[0].dtype != I8 for node in result.nodes("QUANTIZE"))
    assert result.sqnr() > 30
