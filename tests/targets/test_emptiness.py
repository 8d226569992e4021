"""Ops on an axis that is empty at run time: in an input, after a search, in a loop or branch."""

import numpy as np
import pytest

import converter
from converter.ir import Sym
from converter.ir.types import I32
from converter.options import Options
from converter.rewrite.control import choose, while_loop
from converter.targets.size_sources import SizeSources
from tests.differential.isolation import run_isolated
from tests.differential.runtimes import on_builtin_kernels, on_xnnpack
from tests.support.conformed import check, conformed, ops_of
from tests.support.pipeline import built
from tests.support.quantized import Net, run_real
from tests.support.single_ops import Sketch
from tests.support.small_programs import file_of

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
    "unpack": lambda b, x: b.emit_all("UNPACK", x, num=2, axis=3),
    "reverse": lambda b, x: b.REVERSE_V2(b.move_axis(x, 0, 3), [0]),
    "gather_nd": lambda b, x: b.GATHER_ND(b.move_axis(x, 0, 3), [[1, 0]]),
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


@pytest.mark.parametrize("count", [0, 2])
@pytest.mark.parametrize("use", sorted(USES.keys() - {"conv", "depthwise", "pools"}))
def test_litert_computes_on_an_empty_input(use, count):
    b = Sketch()
    x = b.x((count, 3, 2, 2))
    x.type = x.type.with_shape((Sym(), 3, 2, 2))
    check(b, USES[use](b, x))


@pytest.mark.parametrize("use", ["softmax", "inner", "conv", "pools"])
def test_what_was_found_is_guarded_inside_a_loop(use):
    b = Sketch()
    rows = found_rows(b, (0, 0, 0))

    def step(inner, count, total):
        inner.draw = b.draw
        return [
            inner.ADD(count, 1),
            inner.ADD(total, inner.SUM(USES[use](inner, rows), [0, 1, 2, 3])),
        ]

    _, total = while_loop(b, lambda b, count, _: b.LESS(count, 2), step, [b.given(0), b.const(1.0)])
    check(b, total, [np.ones((), np.float32)])


@pytest.mark.parametrize("count", [0, 2])
def test_an_empty_batch_of_sequences_is_reversed(count):
    b = Sketch(dynamic=True)
    x, lengths = b.x((count, 3)), b.given(np.full(count, 3, np.int32), dynamic=True)
    check(b, b.REVERSE_SEQUENCE(x, lengths, seq_dim=1), [b.samples[0][:, ::-1]])


def test_a_slice_up_to_zero_is_empty():
    b = Sketch(dynamic=True)
    check(b, b.slice(b.x(), 0, None, 0), [np.empty((0, 3), np.float32)])


def test_a_network_with_self_attention_pays_for_no_guard():
    b = Sketch()
    x = b.x((2, 5, 4, 3))
    x.type = x.type.with_shape((Sym(), Sym(), 4, 3))
    x = b.move_axis(b.CONV_2D(x, b.draw((3, 1, 1, 3)), b.draw((3,)), **WINDOW), 1, 2)
    weights = b.SOFTMAX(b.BATCH_MATMUL(x, x, adj_y=True), beta=1e-5)
    assert len(ops_of(check(b, b.BATCH_MATMUL(weights, x), tolerance=1e-2))) == 5


def test_quantized_reductions_of_what_was_found(tmp_path):
    b = Sketch()
    rows = b.TANH(found_rows(b, (1, 1, 1)))
    program = b.finish([b.SUM(rows, [0]), b.MEAN(rows, [1, 3])])
    masks, x = np.array([(0, 0, 0), (0, 1, 0), (0, 0, 0), (1, 1, 1)], bool), b.samples[1]
    calls = [{"x0": mask, "x1": x} for mask in masks]
    options = Options(quantize="int8", calibration={"serving_default": lambda: calls})
    (path := tmp_path / "model.tflite").write_bytes(file_of(built(program, options).program))
    runtimes = {"XNNPACK": on_xnnpack, "builtin kernels": on_builtin_kernels}
    for results in run_isolated(runtimes, path, calls).values():
        for mask, result in zip(masks, results, strict=True):
            np.testing.assert_allclose(result["y0"], np.tanh(x[mask]).sum(0), atol=0.1)
            np.testing.assert_allclose(result["y1"], np.tanh(x[mask]).mean((1, 3)), atol=0.1)


def test_a_lone_batch_normalization_in_int8_takes_an_empty_batch():
    b = Net()
    x = b.input(2, 3, 3, 4)
    x.type = x.type.with_shape((Sym(), 3, 3, 4))
    model = b.quantized(b.ADD(b.MUL(x, b.normal(4)), b.normal(4))).model
    assert run_real(model, [b.samples[0][:0]])["y0"].shape == (0, 3, 3, 4)


@pytest.mark.parametrize("axes", [[0], [2], [0, 2], [2, 0, 1]])
def test_dynamically_quantized_convolutions_survive_an_empty_input(axes, out):
    b = Net()
    x = b.input(2, 3, 5, 32)
    x.type = x.type.with_shape(Sym() if at in axes else n for at, n in enumerate(x.shape))
    for _ in range(3):
        x = b.conv(x, b.normal(32, 1, 3, 32), b.normal(32))
    result = b.quantized(x, "dynamic", samples=None)
    assert result.sqnr() > 30
    assert len(result.nodes("DEPTHWISE_CONV_2D")) == 1
    out.with_name("first.tflite").write_bytes(result.model)
    assert converter.convert(out.with_name("first.tflite"), out).ops["DEPTHWISE_CONV_2D"] == 1
    runtimes = {"XNNPACK": on_xnnpack, "builtin kernels": on_builtin_kernels}
    for why in run_isolated(runtimes, out, [{"x0": b.samples[0].take([], axes[0])}]).values():
        assert why.startswith("RuntimeError")


def test_a_dense_layer_in_int4_takes_what_was_found():
    b = Net()
    found = b.reshape(b.WHERE(b.given(np.ones(3, bool))), [-1])
    result = b.quantized(b.dense(b.GATHER(b.input(3, 64), found), 32), "weights-int4")
    assert result.sqnr() > 15
    nothing = [np.zeros(3, bool), b.samples[1]]
    assert run_real(result.model, nothing, xnnpack=False)["y0"].shape == (0, 32)


def test_a_branch_that_is_not_taken_need_not_suit_the_sizes():
    b = Sketch(dynamic=True)
    x, mask = b.x((2, 3)), b.x((0, 3))
    (y,) = choose(b, b.given(np.False_), lambda b: [b.MUL(x, mask)], lambda b: [b.NEG(x)])
    check(b, y, [-b.samples[0]])


@pytest.mark.parametrize("op", ["ADD", "MUL"])
def test_positions_of_an_empty_sequence(op, out):
    b = Sketch()
    x = b.given(b.draw((3, 4, 2)), dynamic=True)
    positions = b.slice(b.const(np.ones((9, 2), np.float32)), 0, 0, b.dim(x, 1))
    out.write_bytes(conformed(b.finish(b.SUM(b.emit(op, x, positions), [1]))))
    calls = [{"x0": b.samples[0]}, {"x0": b.samples[0][:, :0]}]
    (results,) = run_isolated({"builtin kernels": on_builtin_kernels}, out, calls).values()
    assert isinstance(results, list), results
    np.testing.assert_array_equal(results[1]["y0"], np.zeros((3, 2), np.float32), strict=True)


@pytest.mark.parametrize("mask", [(0, 0, 0), (1, 0, 1)])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_transposed_convolution_of_what_was_found(axis, mask):
    b = Sketch()
    x = b.move_axis(found_rows(b, mask), 0, axis)
    doubling = 2 * np.eye(2, dtype=np.float32)[:, None, None]
    y = b.TRANSPOSE_CONV(b.shape(x), doubling, x, None, padding="SAME", stride_w=1, stride_h=1)
    check(b, y, [2 * np.moveaxis(b.samples[1][np.array(mask, bool)], 0, axis)])


def test_self_attention_over_an_empty_input():
    b = Sketch()
    x = b.x((2, 0, 3))
    x.type = x.type.with_shape((2, Sym(), 3))
    weights = b.SOFTMAX(b.BATCH_MATMUL(x, x, adj_y=True), beta=1.0)
    check(b, b.BATCH_MATMUL(weights, x), [np.empty((2, 0, 3), np.float32)])


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_the_extremes_of_no_small_integers(is_dynamic, dtype):
    b, limits = Sketch(), np.iinfo(dtype)
    x = b.given(np.empty((2, 0), dtype), dynamic=is_dynamic)
    expected = [np.full(2, limit, dtype) for limit in (limits.min, limits.max)]
    check(b, [b.REDUCE_MAX(x, [1]), b.REDUCE_MIN(x, [1])], expected)


def test_a_count_that_is_computed_from_data_may_be_zero():
    b = Sketch()
    count = b.SUM(b.cast(b.given(np.zeros(3, bool)), I32), [0])
    rows = b.GATHER(b.x((3, 3, 2, 2)), b.iota(count))
    assert rows.shape[0] in SizeSources(b.finish(rows)).by_data
