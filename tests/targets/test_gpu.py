"""Spelling a model for the GPU delegate, and naming what stays on the CPU."""

import re

import numpy as np
import pytest

from converter import ConverterError
from converter.ir.types import F32, I64
from converter.targets.repairs.kernels import rank_of
from tests.support.conformed import check, conformed, ops_of
from tests.support.single_ops import OPS, Sketch


@pytest.mark.parametrize(
    "name",
    [
        *("ADD_N", "CEIL", "ROUND", "ERF", "LOG_SOFTMAX", "L2_NORMALIZATION", "SOFTMAX", "UNPACK"),
        *("SQUEEZE", "BROADCAST_TO", "REVERSE_V2", "MIRROR_PAD/SYMMETRIC", "STRIDED_SLICE/index"),
        *("SELECT", "SELECT_V2", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND", "TRANSPOSE_CONV/RELU"),
    ],
)
def test_nothing_stays_on_the_cpu(name):
    b = Sketch()
    assert not check(b, OPS[name][2](b), target="gpu").warnings


def test_high_ranks_inside_a_model_disappear():
    b = Sketch(shape=(1, 8, 8, 4))
    windows = b.transpose(b.reshape(b.x(), [1, 2, 4, 2, 4, 4]), [0, 1, 3, 2, 4, 5])
    centred = b.SUB(windows, b.MEAN(windows, [3, 4], keep_dims=True))
    program = check(b, b.reshape(centred, [4, 16, 4]), target="gpu")
    assert max(map(rank_of, program.nodes)) == 4
    assert not program.warnings


def test_matmuls_neither_transpose_nor_broadcast():
    b = Sketch()
    program = check(b, b.BATCH_MATMUL(b.x((3, 2, 4)), b.x((1, 5, 4)), adj_y=True), target="gpu")
    (matmul,) = (node for node in program.nodes if node.op == "BATCH_MATMUL")
    assert [x.shape for x in matmul.operands] == [(3, 2, 4), (3, 4, 5)]
    assert not matmul.options["adj_y"]


def test_logic_and_constant_masks_become_arithmetic():
    b = Sketch()
    x = b.given(np.array([[np.nan, 1, -np.inf], [4, np.inf, 2]], F32))
    is_large = b.GREATER(x, 1.5)
    inside = b.LOGICAL_AND(is_large, b.LOGICAL_NOT(b.GREATER(x, 3)))
    causal = b.const(np.array([True, False, True]))
    outputs = [b.where(inside, x, 0), b.where(causal, x, -1e9), b.cast(is_large, F32)]
    program = check(b, outputs, target="gpu")
    assert not any(op.startswith("LOGICAL") for op in ops_of(program))
    assert not program.warnings


def test_what_stays_on_the_cpu_is_named():
    b = Sketch()
    program = check(b, b.ADD(b.ARG_MAX(b.x(), 1, output_type=I64), 1), target="gpu")
    assert program.warnings == [
        f'{op} stays on the CPU at "the_node", since the GPU delegate does not take it on int64. '
        "Use float32 or int32 there in the model, or cut it off with --input-tensor or "
        "--output-tensor and compute it in the app."
        for op in ("CAST", "ADD")
    ]


def test_what_lies_outside_the_longest_stretch_is_named():
    b = Sketch()
    b.source = "ahead"
    x = b.ABS(b.x())
    b.source = "behind"
    program = check(b, b.EXP(b.NEG(b.cast(b.cast(x, I64), F32))), target="gpu")
    assert re.fullmatch('1 more run on the CPU, .*: "ahead".', program.warnings[-1])


def test_a_shape_that_depends_on_the_data_is_named():
    b = Sketch()
    (warning,) = check(b, b.WHERE(b.x()), target="gpu").warnings
    assert "will refuse signature serving_default, since the shape of the_node (WHERE)" in warning


def test_an_empty_result_is_named():
    b = Sketch()
    (warning,) = check(b, b.slice(b.x(), 1, 0, 0), target="gpu").warnings
    assert re.search("will refuse signature serving_default, .* is empty", warning)


def test_dynamic_inputs_are_refused():
    b = Sketch(dynamic=True)
    with pytest.raises(ConverterError, match=r"x0 is float32\[\?,\?\]\nPin it with --input-shape"):
        conformed(b.finish(b.NEG(b.x())), target="gpu")
