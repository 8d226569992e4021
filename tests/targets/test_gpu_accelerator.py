"""Graphs that LiteRT's GPU accelerator gets wrong or leaves to the CPU, unless they are respelled.

NumPy judges each on the CPU. Where `VK_ICD_FILENAMES` names a driver, it also runs on the GPU.
"""

import functools
import os

import numpy as np
import pytest

from converter import convert
from converter.cli.main import execute
from converter.ir.types import BOOL, F32, I8, I32, I64, U8
from tests.differential.gpu import on_gpu
from tests.differential.isolation import run_isolated
from tests.support.conformed import check, conformed, on_litert, ops_of
from tests.support.formulas import evaluate
from tests.support.models import calls, saved_model
from tests.support.quantized import Net
from tests.support.single_ops import Sketch
from tests.support.small_programs import file_of

HAS_DRIVER = "VK_ICD_FILENAMES" in os.environ


def ints(b, *shape, low=-9, high=10):
    return b.x(shape, I32, low, high)


def dense(b, x):
    return b.FULLY_CONNECTED(x, b.draw((3, x.shape[-1])), None, keep_num_dims=True)


def read_twice(b):
    scaled = b.MUL(b.x(), 0.5)
    return [scaled, dense(b, scaled)]


GRAPHS = {
    "vector times constant": lambda b: b.MUL(b.x((6,)), b.draw((6,))),
    "constant with a batch": lambda b: b.ADD(b.x((2, 5, 3)), b.draw((2, 5, 3))),
    "batch stretched to a constant": lambda b: b.SUB(b.x((1, 2, 3, 4)), b.draw((2, 2, 3, 4))),
    "integers times constant": lambda b: b.MUL(ints(b, 1, 4), b.draw((4,), I32)),
    "constant minus integers": lambda b: b.SUB(b.draw((1, 4), I32), ints(b, 3, 4)),
    "large integer": lambda b: b.ADD(ints(b, 2, 3), 2**30 + 1),
    "halves swapped": lambda b: b.concat(
        b.emit_all("SPLIT", 1, b.x((3, 8)), num_splits=2)[::-1], 1
    ),
    "stretching factor ahead of a layer": lambda b: dense(b, b.MUL(b.x((2, 3, 1)), b.draw((5,)))),
    "output that a layer reads": read_twice,
    "running sum": lambda b: b.CUMSUM(b.x(), 0, exclusive=True, reverse=True),
    "argmin of channels": lambda b: b.ARG_MIN(b.x((1, 2, 3, 5)), 3, output_type=I32),
    "argmax that is compared": lambda b: b.NOT_EQUAL(
        b.expand(b.ARG_MAX(b.x((4, 3)), 1, output_type=I64), 1), np.int64([0, 2])
    ),
    "few largest, with ties": lambda b: b.emit_all("TOPK_V2", ints(b, 2, 3, 40), 3),
    "sorting": lambda b: b.emit_all("TOPK_V2", b.FLOOR(b.x((2, 30))), 30),
    "power of negatives": lambda b: b.POW(b.x(), b.FLOOR(b.x(low=1, high=4))),
    "falling leak": lambda b: b.LEAKY_RELU(b.x(), alpha=-0.5),
    "padded integers": lambda b: b.PADV2(ints(b, 2, 3), [[1, 0], [0, 2]], 7),
    "padded batch of one": lambda b: b.PAD(b.x((1, 2, 2, 3)), [[1, 1], [0, 1], [0, 0], [0, 0]]),
    "constant matrices for a batch": lambda b: b.BATCH_MATMUL(b.x((2, 3, 4, 5)), b.draw((3, 5, 2))),
    "one tensor packed twice": lambda b: b.stack([b.x()] * 2, 1),
    "mean of large integers": lambda b: b.MEAN(ints(b, 4, 7, low=-(2**31), high=2**31), [1]),
    "bytes that wrap around": lambda b: b.ADD(b.x(dtype=U8), b.x(dtype=U8)),
    "cast that wraps around": lambda b: b.cast(ints(b, 9, low=-999, high=999), I8),
    "bytes joined to a constant": lambda b: b.concat([b.x((5,), U8), b.const([7], U8)], 0),
    "booleans under a constant mask": lambda b: b.where(
        b.const(b.draw((2, 3), BOOL)), b.x((1, 2, 3), BOOL), b.x((1, 2, 3), BOOL)
    ),
    "xor": lambda b: b.BITWISE_XOR(*(ints(b, 5, low=-(2**31), high=2**31) for _ in range(2))),
    "segments": lambda b: b.UNSORTED_SEGMENT_SUM(b.x((5, 2)), b.given([2, 0, 2, 3, 0]), 4),
    "scatter": lambda b: b.SCATTER_ND(b.given([[1, 0], [0, 2], [1, 0]]), b.x((3,)), [2, 3]),
}


def assert_on_gpu(program, samples, expected, out, *, is_half=False, tolerance=2e-3):
    assert not program.warnings
    if HAS_DRIVER:
        out.write_bytes(file_of(program))
        gpu = {"GPU": functools.partial(on_gpu, [], is_half=is_half)}
        (got,) = run_isolated(gpu, out, [{f"x{at}": x for at, x in enumerate(samples)}])["GPU"]
        for at, want in enumerate(expected):
            slack = tolerance * (want.dtype == F32)
            np.testing.assert_allclose(got[f"y{at}"], want, slack, slack)


@pytest.mark.parametrize("name", GRAPHS)
def test_it_runs_wholly_and_right(name, out):
    b = Sketch()
    outputs = GRAPHS[name](b)
    b.finish(outputs)
    expected = evaluate(b.graph, b.samples)
    assert_on_gpu(check(b, outputs, expected, target="gpu"), b.samples, expected, out)


@pytest.mark.parametrize(
    "ending",
    [dense, lambda b, x: dense(b, b.slice(x, 2, 0, 1)), lambda b, x: b.MEAN(b.NEG(x), [-1])],
)
@pytest.mark.parametrize("channels", [3, 4])
def test_spare_lanes_are_cleared_of_infinities(ending, channels, out):
    b = Sketch()
    y = ending(b, b.DIV(1, b.SQRT(b.x((2, 2, channels), low=1))))
    b.finish(y)
    expected = evaluate(b.graph, b.samples)
    program = check(b, y, expected, target="gpu")
    assert "PAD" in ops_of(program) or channels == 4
    assert_on_gpu(program, b.samples, expected, out)


WINDOW = {"stride_w": 1, "stride_h": 1, "padding": "VALID"}
BORDER = [[0, 0], [1, 1], [1, 1], [0, 0]]


def pool(b, x, op="AVERAGE_POOL_2D"):
    return b.emit(op, x, filter_width=2, filter_height=2, **WINDOW)


def depthwise(b, x, weights):
    return b.DEPTHWISE_CONV_2D(x, weights, b.draw((6,)), depth_multiplier=2, **WINDOW)


# Each with the op that its repair brings.
LAYERS = {
    "zeros ahead of an average": ("TRANSPOSE", lambda b, x: pool(b, b.PAD(x, BORDER))),
    "zeros ahead of a maximum": (
        "TRANSPOSE",
        lambda b, x: pool(b, b.PAD(x, BORDER), "MAX_POOL_2D"),
    ),
    "joined zeros": (
        "TRANSPOSE",
        lambda b, x: pool(b, b.concat([b.const(np.zeros((1, 1, 4, 3), F32)), x], 1)),
    ),
    "threes ahead of a convolution": (
        "TRANSPOSE",
        lambda b, x: depthwise(b, b.PADV2(x, BORDER, 3), b.draw((1, 3, 3, 6))),
    ),
    "added channels ahead of a sum": (
        "TRANSPOSE",
        lambda b, x: b.ADD(b.PAD(x, [[0, 0]] * 3 + [[0, 5]]), b.x((1, 1, 1, 8))),
    ),
    "groups of computed taps": (
        "CONCATENATION",
        lambda b, x: b.CONV_2D(x, b.x((6, 2, 2, 1)), b.draw((6,)), **WINDOW),
    ),
    "computed bias": (
        "ADD",
        lambda b, x: b.CONV_2D(x, b.draw((6, 2, 2, 3)), b.x((6,)), **WINDOW),
    ),
    "multiplier of one tap": ("GATHER", lambda b, x: depthwise(b, x, b.draw((1, 1, 1, 6)))),
    "multiplier of computed taps": ("GATHER", lambda b, x: depthwise(b, x, b.x((1, 2, 2, 6)))),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_that_it_would_misread(name, out):
    (guard, build), b = LAYERS[name], Sketch()
    y = build(b, b.x((1, 4, 4, 3)))
    expected = next(on_litert(conformed(b.finish(y)), b.samples))
    program = check(b, y, expected, target="gpu")
    assert guard in ops_of(program)
    assert_on_gpu(program, b.samples, expected, out)


@pytest.mark.parametrize(("taps", "stride", "size"), [(3, 2, 10), (3, 3, 14), (3, 4, 20)])
def test_a_transposed_convolution_of_an_odd_size(taps, stride, size, out):
    b = Sketch()
    operands = [1, size, size, 3], b.draw((3, taps, taps, 2)), b.x((1, 5, 5, 2)), b.draw((3,))
    y = b.TRANSPOSE_CONV(*operands, stride_w=stride, stride_h=stride, padding="SAME")
    expected = next(on_litert(conformed(b.finish(y)), b.samples))
    assert_on_gpu(check(b, y, expected, target="gpu"), b.samples, expected, out)


def pointwise(b, depth, stride=1):
    operands = b.input(1, 5, 4, 64), b.normal(40, 1, 1, depth, scale=0.1), b.normal(40)
    return b.CONV_2D(*operands, stride_w=stride, stride_h=stride, padding="SAME")


def merged_rows(b):
    return b.FULLY_CONNECTED(b.input(2, 3, 64), b.normal(40, 64, scale=0.1), b.normal(40))


def few_matrices(b):
    return b.BATCH_MATMUL(b.input(2, 3, 2, 64), b.normal(64, 40, scale=0.1))


@pytest.mark.parametrize(
    ("mode", "build", "op"),
    [
        ("weights-int8", lambda b: b.dense(b.input(2, 64), 65, activation="RELU"), "ADD"),
        ("int8", lambda b: b.dense(b.input(2, 8), 4, weights=b.input(4, 8)), "ADD"),
        ("weights-int8", few_matrices, "DEQUANTIZE"),
        ("dynamic", merged_rows, "RESHAPE"),
        ("dynamic", lambda b: pointwise(b, 64, stride=2), "STRIDED_SLICE"),
        ("int8", lambda b: pointwise(b, 64, stride=2), "STRIDED_SLICE"),
    ],
)
def test_a_layer_with_integer_weights(mode, build, op, out):
    b = Net()
    result = b.quantized(build(b), mode, target="gpu", no_optimize=True)
    assert result.sqnr() > 30
    assert result.nodes(op)
    expected = next(on_litert(result.model, b.samples))
    assert_on_gpu(result.program, b.samples, expected, out, tolerance=0.05)


@pytest.mark.parametrize("mode", ["dynamic", "weights-int8", "int8"])
def test_groups_that_it_would_ignore_stay_in_float(mode):
    b = Net()
    result = b.quantized(pointwise(b, 32), mode, target="gpu")
    assert "ignores the groups" in result.reasons["CONV_2D"]


def test_a_long_sort_is_kept_from_the_accelerator():
    b = Sketch()
    program = check(b, b.emit_all("TOPK_V2", b.x((1, 3000)), 100), target="gpu")
    assert any(each.startswith("TOPK_V2 stays on the CPU") for each in program.warnings)


def masked_softmax(b):
    hidden = b.given(np.float32([[0, 0, 1, 1], [1, 1, 1, 1], [0, 0, 0, 0]]))
    return b.SOFTMAX(b.ADD(b.x((3, 4)), b.MUL(hidden, -1e9)), beta=1.0), None


def layer_norm(b, by_moments=False):
    sample = b.draw((3, 64), low=-2000, high=3000) * np.float32([[1], [1e-4], [0]])
    x = b.given(sample)

    def mean(y):
        return b.MEAN(y, [1], keep_dims=True)

    centre = mean(x)
    variance = mean(b.SQUARED_DIFFERENCE(x, centre))
    if by_moments:
        variance = b.SUB(mean(b.SQUARE(x)), b.SQUARE(centre))
    expected = (sample - sample.mean(1, keepdims=True)) / np.sqrt(sample.var(1)[:, None] + 1e-12)
    return b.MUL(b.SUB(x, centre), b.RSQRT(b.ADD(variance, 1e-12))), expected


@pytest.mark.parametrize(
    "build", [masked_softmax, layer_norm, functools.partial(layer_norm, by_moments=True)]
)
def test_it_stays_within_float16(build, out):
    b = Sketch()
    y, expected = build(b)
    program = b.finish(y)
    if expected is None:
        (expected,) = next(on_litert(conformed(program), b.samples))
    check(b, y, [expected], target="gpu", calibration={None: lambda: [b.samples]})
    constants = [x.array() for node in program.nodes for x in node.operands if x.constant]
    assert max(np.abs(x).max() for x in constants) <= np.finfo(np.float16).max
    assert_on_gpu(program, b.samples, [expected], out, is_half=True, tolerance=2e-2)


def test_a_large_factor_that_is_no_mask_stays():
    b = Sketch()
    sharp = b.SOFTMAX(b.MUL(b.x(low=-1e-6, high=1e-6), 1e6), beta=1.0)
    assert "MAXIMUM" not in ops_of(check(b, sharp, target="gpu"))


def test_a_tensor_that_overflows_on_the_samples_is_named():
    b = Sketch()
    x = b.given(np.float32([[300, 1]]))
    b.source = "energy"
    squares = b.SQUARE(x)
    b.source = "later"
    program = check(b, b.NEG(squares), target="gpu", calibration={None: lambda: [b.samples]})
    (warning,) = program.warnings
    assert "float16: energy (SQUARE, 9e+04). Scale" in warning


@pytest.mark.skipif(not HAS_DRIVER, reason="needs a Vulkan driver")
def test_run_takes_the_gpu_as_its_runtime(out, tmp_path):
    _, inputs, outputs = calls("convnet")[0]
    shapes = {key: array.shape for key, array in inputs.items()}
    convert(saved_model("convnet"), out, target="gpu", input_shape=shapes)
    np.savez(tmp_path / "in.npz", **inputs)
    files = ["--inputs", str(tmp_path / "in.npz"), "--out", str(tmp_path / "out.npz")]
    assert execute(["run", str(out), "--runtime", "gpu", *files]) == 0
    for key, got in np.load(tmp_path / "out.npz").items():
        np.testing.assert_allclose(got, outputs[key], 2e-3, 2e-3)
