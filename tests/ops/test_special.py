"""The ops that take more than one node or one call to show, against stock LiteRT."""

import math

import numpy as np
import pytest
from flatbuffers import flexbuffers

from converter.ir import Graph, Quantization, Type
from converter.ir.types import F32, I8, I32, I64, STRING
from converter.ops import SPECS, Quant
from converter.rewrite.builder import Builder
from converter.rewrite.control import close_condition, while_loop
from converter.runtime.quantized.affine import dequantize
from tests.ops.rows import X, assert_same, on_kernels, on_litert, rows
from tests.ops.table import FIRST_ROWS
from tests.support.single_ops import Sketch


def check(b, outputs, calls=1):
    b.finish(outputs)
    results = on_kernels(b, calls=calls)
    assert_same(results, on_litert(b, calls=calls))
    return results


def initialize(b, build):
    graph = Graph("initializer")
    build(Builder(b.program, graph))
    b.emit_all("CALL_ONCE", init_subgraph_index=graph)


def test_while():
    b = Sketch()
    state = [b.given(0), b.x()]
    check(
        b,
        while_loop(
            b, lambda b, i, x: b.LESS(i, 3), lambda b, i, x: [b.ADD(i, 1), b.MUL(x, 2)], state
        ),
    )


@pytest.mark.parametrize("condition", [np.True_, np.False_])
def test_if(condition):
    b = Sketch()
    x, branches = b.x(), [Graph("then"), Graph("else")]
    for graph, op in zip(branches, ("NEG", "SQUARE"), strict=True):
        graph.outputs = [b.inside(graph).emit(op, x)]
    check(b, close_condition(b, b.given(condition), *branches))


def test_variables_are_initialized_once_and_kept_apart():
    def fill(b):
        for name, start in (("a", 1), ("b", 20)):
            b.emit_all("ASSIGN_VARIABLE", b.VAR_HANDLE(shared_name=name), np.float32([start]))

    b = Sketch()
    initialize(b, fill)
    handles = [b.VAR_HANDLE(shared_name=name) for name in "ba"]
    total = b.ADD(*(b.READ_VARIABLE(handle, out=Type(F32, (1,))) for handle in handles))
    b.emit_all("ASSIGN_VARIABLE", handles[1], total)
    assert check(b, total, calls=3)[0] == 61


@pytest.mark.parametrize("inverted", [False, True])
def test_tables(inverted):
    words, numbers = np.array([b"a", b"b", b"a", b"c"], STRING), np.array([4, 5, 6, 5], I64)
    keys, values = (numbers, words) if inverted else (words, numbers)

    def table(b):
        return b.HASHTABLE(table_id=3, key_dtype=keys.dtype, value_dtype=values.dtype)

    b = Sketch()
    initialize(b, lambda b: b.emit_all("HASHTABLE_IMPORT", table(b), keys[:3], values[:3]))
    wanted = b.given(np.append(keys, keys[:2] * 2).reshape(2, 3))
    check(b, [b.HASHTABLE_FIND(table(b), wanted, values[3:]), b.HASHTABLE_SIZE(table(b))])


@pytest.mark.parametrize(
    "row",
    [
        *rows("RANDOM_UNIFORM RANDOM_STANDARD_NORMAL", [2, 20000], seed=1, seed2=2),
        *rows("MULTINOMIAL", X(2, 4, low=-1, high=1), 20000, seed=1, seed2=2),
    ],
    ids=lambda row: row.op,
)
def test_random_ops_have_litert_s_distribution(row):
    b = row.build()
    (got,), (expected,) = on_kernels(b), on_litert(b)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    for moment in (np.mean, np.std):
        np.testing.assert_allclose(moment(got, 1), moment(expected, 1), atol=0.05)
    np.testing.assert_array_equal(got, on_kernels(b)[0])
    assert (got != on_kernels(b, calls=2)[0]).any()


@pytest.mark.parametrize(
    ("regular", "classes", "threshold"),
    [(False, 1, 0.3), (False, 2, 0.3), (True, 1, 0.3), (True, 1, 0.98)],
)
def test_detection_postprocess(regular, classes, threshold):
    attributes = {
        "max_detections": 12,
        "max_classes_per_detection": classes,
        "num_classes": 3,
        "use_regular_nms": regular,
        "detections_per_class": 5,
        "nms_score_threshold": threshold,
        "nms_iou_threshold": 0.4,
        "y_scale": 10.0,
        "x_scale": 9.0,
        "h_scale": 5.0,
        "w_scale": 4.0,
    }
    b, count = Sketch(), 12 * classes
    outputs = b.emit_all(
        "CUSTOM",
        *(b.x((1, 60, 4), low=-2, high=2), b.x((1, 60, 4), low=0, high=1)),
        b.draw((60, 4), low=0.1, high=0.9),
        out=[Type(F32, shape) for shape in [(1, count, 4), (1, count), (1, count), (1,)]],
        custom_code="TFLite_Detection_PostProcess",
        custom_options=bytes(flexbuffers.Dumps(attributes)),
    )
    assert check(b, outputs)[3] > 0


def test_error_functions_fold():
    b = Sketch()
    assert b.ERF(np.float32(0.5)).array() == np.float32(math.erf(0.5))
    assert b.ERFC(np.float32(5)).array() == np.float32(math.erfc(5))


def test_densify_passes_on_what_the_reader_made_dense():
    b = Sketch()
    assert_same(on_kernels(rows("DENSIFY", X(2, 3))[0].build()), [b.draw((2, 3))])


def test_integer_matrices_multiply_into_int32():
    b = Sketch(I8)
    check(b, b.BATCH_MATMUL(b.x((2, 50), high=99), b.x((50, 3), high=99), out=Type(I32, (2, 3))))


def _grid(low, high):
    scale = (high - low) / 256
    return Quantization((scale,), (round(-128 - low / scale),))


@pytest.mark.parametrize(
    "row",
    [
        row
        for op, row in FIRST_ROWS.items()
        if SPECS[op].quant != Quant.FLOAT_ONLY
        and SPECS[op].channel_axis is None
        and not SPECS[op].contents
    ],
    ids=lambda row: row.op,
)
def test_litert_has_the_int8_kernel_that_the_quantization_class_promises(row):
    spec, b, grid = SPECS[row.op], row.build(), _grid(-10, 10)
    (node,) = b.graph.nodes
    for position in spec.data_positions(node):
        stored = b.QUANTIZE(node.inputs[position], out=Type(I8, node.inputs[position].shape, grid))
        b.graph.set_input(node, position, stored)
    b.graph.remove(node)
    b.graph.insert(node)
    expected = on_litert(row.build())
    reach = max(abs(expected[0]).max() * 1.1, 1)
    if spec.quant != Quant.SAME_SCALE:
        grid = _grid(*spec.fixed_range or (-reach, reach))
    if spec.name == "LOG_SOFTMAX":
        grid = grid._replace(zero_points=(127,))
    for output in node.outputs:
        if output.dtype == F32:
            output.type = Type(I8, output.shape, grid)
    got = on_litert(b)[0]
    if got.dtype == I8:
        real = np.clip(expected[0], *spec.fixed_range or (-np.inf, np.inf))
        np.testing.assert_allclose(dequantize(got, grid), real, atol=0.05 * reach)
    else:
        assert np.mean(got == expected[0]) > 0.6
