"""For each rule, graphs that it rewrites and near misses that it must leave alone."""

import math

import numpy as np
import pytest

from converter.compose import elementary, special
from converter.ir.types import F32, I8, I32, I64
from converter.optimize import _phases
from converter.targets.cpu import TARGET
from tests.support.rewrites import optimized

FIRES, DECLINES = [], []
QUANTIZED = {"quantize": "int8"}
PAD_ROWS = [[0, 0], [1, 0], [2, 1], [0, 3]]


def fires(rule, *builds, **options):
    FIRES.extend(pytest.param(rule, build, options, id=rule) for build in builds)


def declines(rule, *builds, **options):
    DECLINES.extend(pytest.param(rule, build, options, id=rule) for build in builds)


def image(b, size=6, channels=4, dynamic=(0,)):
    return b.input(2, size, size, channels, dynamic=dynamic)


def rows(b):
    return b.input(4, 4, dynamic=[0])


def large(b):
    return b.input(2, 8, 8, 32, dynamic=[0])


def grouped(b, count, channels):
    steps = dict.fromkeys(["stride_h", "stride_w"], 2)
    return b.CONV_2D(image(b), b.weights(count, 3, 2, channels), b.weights(count), **steps)


def stack(b):
    return b.stack([rows(b), rows(b)], 2)


def of(make, build):
    """For graphs that use one value several times."""
    return lambda b: build(b, make(b))


def second_user(make, build):
    return lambda b: [y := make(b), build(b, y)]


# Identities

fires("fold_constants", lambda b: b.ADD(rows(b), b.EXP(late_constant(b, 4))))
declines("fold_constants", lambda b: b.ADD(b.input(1), b.TILE(b.weights(4), [2**15])))


def late_constant(b, *shape):
    """A constant that only the optimizer can tell is one."""
    node = b.NEG(b.input(*shape)).producer
    b.graph.set_inputs(node, [b.weights(*shape)])
    return node.out


fires(
    "drop_identity",
    lambda b: b.TANH(b.pad(image(b), 0, 0)),
    lambda b: b.TANH(b.TILE(rows(b), [1, 1])),
    lambda b: b.TANH(b.SUM(b.input(3, 1), [1], keep_dims=True)),
)
declines(
    "drop_identity",
    lambda b: b.TILE(rows(b), [2, 1]),
    lambda b: b.SLICE(rows(b), [1, 0], [-1, -1]),
    lambda b: b.PAD(rows(b), [[1, 0], [0, 0]]),
    lambda b: b.SUM(rows(b), [0], keep_dims=True),
)
fires(
    "drop_neutral_operand", lambda b: b.TANH(b.MUL(1, rows(b))), lambda b: b.ADD(rows(b), [0] * 4)
)
declines(
    "drop_neutral_operand",
    lambda b: b.SUB(0, rows(b)),
    lambda b: b.MUL(b.input(4, 1), [1, 1, 1]),
    lambda b: b.ADD(b.input(4), [[0]]),
)
fires("drop_double_negation", lambda b: b.TANH(b.NEG(b.NEG(rows(b)))))
declines("drop_double_negation", lambda b: b.NEG(b.ABS(b.NEG(rows(b)))))
fires("merge_casts", lambda b: b.cast(b.cast(b.input(5, dtype=I8), I32), F32))
declines(
    "merge_casts",
    lambda b: b.cast(b.cast(rows(b), I32), F32),
    lambda b: b.cast(b.cast(b.input(5, dtype=I32, low=2**25, high=2**26), F32), I64),
)
fires(
    "drop_explicit_broadcast",
    of(rows, lambda b, x: b.SUB(b.fill_like(x, 2), x)),
    lambda b: b.ADD(b.input(3, 4), b.broadcast_to(b.input(4), [3, 4])),
)
declines("drop_explicit_broadcast", lambda b: b.ADD(b.input(4), b.broadcast_to(b.input(4), [3, 4])))

# Arithmetic

fires("subtract_by_adding", lambda b: b.SUB(rows(b), b.weights(4)))
declines("subtract_by_adding", lambda b: b.SUB(b.weights(4), rows(b)))
fires("divide_by_multiplying", lambda b: b.DIV(rows(b), 3), lambda b: b.FLOOR(b.DIV(rows(b), 4)))
declines(
    "divide_by_multiplying",
    lambda b: b.FLOOR(b.DIV(b.given(np.arange(0, 4100, 41, dtype=F32)), 41)),
    lambda b: b.DIV(b.input(4, dtype=I32, low=-9, high=9), 2),
    lambda b: b.DIV(b.input(4, low=1e37, high=1e38), 3e38),
)
fires("square", of(rows, lambda b, x: b.MUL(x, x)))
declines("square", of(lambda b: b.input(4, dtype=I32), lambda b, x: b.MUL(x, x)))
fires("square_difference", lambda b: b.SQUARE(b.SUB(rows(b), b.input(4))))
declines(
    "square_difference", second_user(lambda b: b.SUB(rows(b), b.input(4)), lambda b, y: b.SQUARE(y))
)
fires("expand_power", lambda b: b.POW(rows(b), 2), lambda b: b.POW(rows(b), 3))
declines("expand_power", lambda b: b.POW(rows(b), 4), lambda b: b.POW(b.input(4), [[2]]))
fires("reciprocal_square_root", lambda b: b.DIV(1, b.SQRT(b.ABS(rows(b)))))
declines("reciprocal_square_root", lambda b: b.DIV(2, b.SQRT(b.ABS(rows(b)))))
fires(
    "merge_constants",
    lambda b: b.MUL(3, b.MUL(rows(b), b.weights(4))),
    lambda b: b.ADD(b.ADD(b.input(4), 2), b.weights(3, 4)),
)
declines(
    "merge_constants",
    lambda b: b.SUB(b.ADD(rows(b), 1.5 * 2**23), 1.5 * 2**23),
    lambda b: b.MUL(b.MUL(b.input(4, low=1e-30, high=2e-30), 1e25), 1e25),
    lambda b: b.MUL(b.MUL(b.input(4, 4), b.weights(4)), b.weights(4, 1)),
)

# Reshapes

fires(
    "spell_as_reshape",
    lambda b: b.expand(rows(b), 1),
    lambda b: b.index(b.input(2, 1, 3, dynamic=[0]), 1, 0),
)
declines(
    "spell_as_reshape",
    lambda b: b.expand(b.input(2, 3, dynamic=[0, 1]), 1),
    lambda b: b.slice(b.input(4, 4), 1, None, None, -1),
    lambda b: b.slice(rows(b), 0, 1, None),
)
fires("fix_reshape_target", of(rows, lambda b, x: b.RESHAPE(x, b.vector([b.dim(x, 0), 2, 2]))))
declines(
    "fix_reshape_target",
    of(lambda b: image(b, dynamic=[0, 1]), lambda b, x: b.reshape(x, [*b.dims(x)[:2], 24])),
)
fires("merge_reshapes", lambda b: b.reshape(b.reshape(image(b), [-1, 4]), [-1, 12, 12]))
declines(
    "merge_reshapes", lambda b: b.reshape(b.SOFTMAX(b.reshape(rows(b), [-1, 2]), beta=1), [-1])
)
fires(
    "sink_reshape",
    lambda b: b.ADD(b.reshape(b.conv(image(b)), [-1, 36, 4]), b.weights(4)),
    lambda b: b.ADD(b.reshape(b.dense(rows(b), 6), [-1, 2, 3]), b.weights(2, 3)),
    lambda b: b.SUB(b.weights(1, 1, 1), b.reshape(rows(b), [-1, 2, 2])),
)
declines(
    "sink_reshape",
    lambda b: b.ADD(b.reshape(rows(b), [-1, 2]), b.weights(2)),
    lambda b: b.ADD(b.reshape(b.input(4, 4), [1, 4, 4]), b.weights(2, 1, 4)),
)
fires("keep_leading_axes", lambda b: b.dense(b.reshape(image(b), [-1, 4])))
declines("keep_leading_axes", lambda b: b.dense(b.reshape(image(b), [-1, 24])))

# Transposes

fires("merge_transposes", lambda b: b.first(b.first(image(b))), lambda b: b.last(b.first(image(b))))
declines("merge_transposes", lambda b: b.last(b.SOFTMAX(b.first(image(b)), beta=1)))
fires("transpose_by_reshaping", lambda b: b.first(image(b, size=1)))
declines("transpose_by_reshaping", lambda b: b.first(b.input(2, 1, 3, 4, dynamic=[2])))
fires(
    "sink_transpose_through_elementwise",
    lambda b: b.SUB(b.weights(4, 1, 1), b.first(image(b))),
    lambda b: b.MUL(b.first(image(b, size=4)), b.weights(4)),
    lambda b: b.MUL(b.first(b.input(2, 3, 5, 4)), b.input(2, 4, 1, 1)),
    lambda b: b.concat([b.first(image(b, dynamic=())), b.first(b.input(2, 6, 6, 3))], 1),
    of(image, lambda b, x: b.ADD(x, b.first(b.conv(b.last(x), filters=6)))),
)
declines(
    "sink_transpose_through_elementwise",
    lambda b: b.ADD(b.first(image(b, size=4)), b.last(image(b, size=4))),
    lambda b: b.ADD(b.transpose(b.input(3, 4), [1, 0]), b.weights(2, 4, 3)),
    second_user(lambda b: b.first(image(b)), lambda b, y: b.TANH(y)),
)
fires(
    "sink_transpose_through_pad_or_slice",
    lambda b: b.PAD(b.first(image(b)), PAD_ROWS),
    lambda b: b.PADV2(b.first(image(b)), PAD_ROWS, np.float32(3)),
    lambda b: b.slice(b.first(image(b)), 1, 1, None, 2),
    lambda b: b.SLICE(b.first(image(b)), [0, 1, 2, 3], [-1, 2, 3, 1]),
)
declines("sink_transpose_through_pad_or_slice", lambda b: b.index(b.first(image(b)), 1, 2))
fires(
    "sink_transpose_through_reduction",
    lambda b: b.MEAN(b.first(image(b)), [2, -1]),
    lambda b: b.SUM(b.first(image(b)), [2]),
    lambda b: b.REDUCE_MAX(b.first(image(b)), [1], keep_dims=True),
)
declines(
    "sink_transpose_through_reduction",
    second_user(lambda b: b.first(image(b)), lambda b, y: b.SUM(y, [1])),
)


def halves(b):
    return b.emit_all("SPLIT", 1, b.first(image(b)), num_splits=2)


fires("sink_transpose_through_split", lambda b: b.MUL(*halves(b)))
declines("sink_transpose_through_split", halves)
fires("pad_after_transpose", lambda b: b.conv(b.last(b.PAD(image(b), PAD_ROWS))))
declines("pad_after_transpose", lambda b: b.last(b.PAD(image(b), PAD_ROWS)))

# Layers


def transposed_conv(b):
    options = {"padding": "SAME", "stride_h": 2, "stride_w": 2}
    return b.TRANSPOSE_CONV([1, 4, 4, 4], b.weights(4, 3, 3, 4), b.input(1, 2, 2, 4), **options)


def conv_3d(b):
    strides = {"stride_d": 1, "stride_h": 1, "stride_w": 1}
    return b.CONV_3D(b.input(1, 4, 4, 4, 4), b.weights(*[4] * 5), None, padding="SAME", **strides)


LAYERS = (
    lambda b: b.dense(rows(b)),
    lambda b: b.conv(image(b), size=4),
    lambda b: b.depthwise(image(b, channels=2), multiplier=2),
    transposed_conv,
    conv_3d,
)
for name, op in {"fold_shift_into_bias": "ADD", "fold_scale_into_weights": "MUL"}.items():
    for layer in LAYERS:
        fires(name, of(layer, lambda b, y, op=op: b.emit(op, b.ADD(y, 1), b.weights(4))))
    declines(
        name,
        lambda b, op=op: b.emit(op, b.dense(b.input(4, 4)), b.weights(4, 1)),
        lambda b, op=op: b.emit(op, b.dense(rows(b)), b.weights(1, 1, 4)),
        lambda b, op=op: b.emit(op, b.dense(rows(b), units=1), b.weights(4)),
        lambda b, op=op: b.emit(op, b.RELU(b.dense(rows(b))), b.weights(4)),
        second_user(lambda b: b.dense(rows(b)), lambda b, y, op=op: b.emit(op, y, 3)),
    )


def shared(*scales, before=False):
    def build(b):
        weights = b.weights(4, 4)
        if before:
            return [b.dense(b.MUL(rows(b), scale), weights=weights) for scale in scales]
        return [b.MUL(b.dense(rows(b), weights=weights), scale) for scale in scales]

    return build


fires("fold_scale_into_weights", shared(2, 2, 2))
declines("fold_scale_into_weights", shared(2, 2, 3))
fires("fold_input_scale", shared(2, 2, 2, before=True))
declines("fold_input_scale", shared(2, 2, 3, before=True))

for name, op in {"fold_input_scale": "MUL", "fold_input_shift": "ADD"}.items():
    fires(
        name,
        lambda b, op=op: b.dense(b.emit(op, rows(b), b.weights(1))),
        lambda b, op=op: b.conv(b.emit(op, image(b), b.weights(4)), padding="VALID"),
        lambda b, op=op: b.depthwise(b.emit(op, image(b), b.weights(4)), padding="VALID"),
    )
    declines(
        name,
        lambda b, op=op: b.dense(b.emit(op, b.input(2, 3, 1), b.weights(5))),
        lambda b, op=op: b.dense(b.emit(op, b.input(4, 4), b.weights(4, 1))),
        lambda b, op=op: b.depthwise(b.emit(op, image(b), b.weights(4)), multiplier=2),
    )
    declines(name, lambda b, op=op: b.dense(b.emit(op, rows(b), b.weights(4))), **QUANTIZED)
declines(
    "fold_input_shift",
    lambda b: b.conv(b.ADD(image(b), 1)),
    lambda b: b.dense(b.SUB(b.input(3, 4, low=1e6, high=1e6 + 2), 1e6)),
)


def standardized(mean, deviation):
    def build(b):
        x = b.input(3, 4, low=mean - deviation, high=mean + deviation)
        return b.dense(b.DIV(b.SUB(x, mean), deviation))

    return build


for name in ("shift_after_scaling", "fold_input_shift"):
    fires(name, standardized(120, 60))
    declines(name, standardized(10, 0.001))


def preactivated(low):
    return lambda b: b.conv(b.RELU(b.ADD(b.MUL(image(b), [low, 1, 2, 3]), b.weights(4))))


fires("fold_input_scale", preactivated(0.1))
fires("fold_input_scale", lambda b: b.conv(b.SUB(b.DIV(image(b), 127.5), 1)))
declines("fold_input_scale", preactivated(0), preactivated(-1))

# Windows

fires("drop_pool_of_one", lambda b: b.pool("MAX", b.TANH(image(b)), 1, 1))
declines("drop_pool_of_one", lambda b: b.pool("MAX", image(b), 1, 2))
fires(
    "fold_padding",
    lambda b: b.conv(b.pad(image(b, dynamic=[1, 2]), 1, 1), padding="VALID"),
    lambda b: b.conv(b.pad(image(b), 0, 1), padding="VALID", stride=2),
    lambda b: b.conv(b.pad(image(b, size=7), 1, 2), padding="VALID", stride=2),
    lambda b: b.pool("MAX", b.pad(b.RELU(image(b)), 0, 1), size=3),
)
declines(
    "fold_padding",
    lambda b: b.conv(b.pad(image(b), 1, 1), padding="VALID", stride=2),
    lambda b: b.conv(b.pad(image(b, dynamic=[1, 2]), 0, 1), padding="VALID", stride=2),
    lambda b: b.conv(b.pad(image(b), 1, 2), padding="VALID"),
    lambda b: b.pool("MAX", b.pad(image(b), 0, 1), size=3),
    lambda b: b.pool("AVERAGE", b.pad(image(b), 0, 1), size=3),
)


def atrous(crops, padding="VALID"):
    def build(b):
        batched = b.SPACE_TO_BATCH_ND(image(b, size=7), [3, 2], [[3, 5], [2, 3]])
        result = b.ADD(b.conv(batched, padding=padding), b.weights(4))
        return b.BATCH_TO_SPACE_ND(result, [3, 2], crops)

    return build


def atrous_1d(b):
    batched = b.expand(b.SPACE_TO_BATCH_ND(b.input(2, 7, 4, dynamic=[0]), [2], [[4, 1]]), 1)
    options = {"padding": "VALID", "stride_h": 1, "stride_w": 1}
    result = b.CONV_2D(batched, b.weights(5, 1, 3, 4), None, **options)
    return b.BATCH_TO_SPACE_ND(b.squeeze(result, 1), [2], [[0, 1]])


def dynamic_atrous(cropped):
    def build(b):
        x = b.input(2, 7, 5, 4, dynamic=[1, 2])
        extra = b.FLOOR_MOD(b.slice(b.shape(x), 0, 1, 3), 2)

        def amounts(before, after):
            return b.stack([b.stack([before, b.index(after, 0, axis)]) for axis in (0, 1)])

        batched = b.SPACE_TO_BATCH_ND(x, [2, 2], amounts(2, b.ADD([2, 4], extra)))
        crops = amounts(0, cropped(b, extra))
        return b.BATCH_TO_SPACE_ND(b.conv(batched, padding="VALID"), [2, 2], crops)

    return build


fires("fold_dilation", dynamic_atrous(lambda b, extra: extra))
declines("fold_dilation", dynamic_atrous(lambda b, extra: b.MUL(extra, 2)))
fires("fold_dilation", atrous([[0, 2], [0, 1]]), atrous([[1, 0], [2, 3]]), atrous_1d)
declines("fold_dilation", atrous([[4, 2], [0, 1]]), atrous([[0, 2], [0, 1]], "SAME"))
fires(
    "pool_before_pointwise",
    lambda b: b.pool("AVERAGE", b.ADD(b.conv(image(b, size=7), size=1), 2), 3, padding="SAME"),
)
declines(
    "pool_before_pointwise",
    lambda b: b.pool("AVERAGE", b.conv(image(b))),
    lambda b: b.pool("AVERAGE", b.RELU(b.conv(image(b), size=1))),
    lambda b: b.pool("MAX", b.conv(image(b), size=1)),
)

# Activations


def tanh_gelu(cubic=0.044715, half=0.5):
    def build(b, x):
        inner = b.MUL(math.sqrt(2 / math.pi), b.ADD(x, b.MUL(cubic, b.POW(x, 3))))
        return b.MUL(b.MUL(half, x), b.ADD(1, b.TANH(inner)))

    return of(rows, build)


def nested_gelu(b, x):
    inner = b.MUL(b.MUL(x, 0.7978845608), b.ADD(1, b.MUL(b.MUL(0.044715, x), x)))
    return b.MUL(x, b.MUL(0.5, b.ADD(b.TANH(inner), 1)))


fires(
    "fuse_gated_activation",
    tanh_gelu(),
    tanh_gelu(half=2),
    of(rows, nested_gelu),
    of(rows, lambda b, x: b.MUL(b.MUL(0.5, x), b.ADD(1, b.ERF(b.DIV(x, math.sqrt(2)))))),
    of(rows, lambda b, x: b.MUL(b.MUL(0.5, x), b.ERFC(b.MUL(b.NEG(x), math.sqrt(0.5))))),
    of(rows, lambda b, x: b.MUL(x, b.DIV(b.RELU6(b.ADD(x, 3)), 6))),
    of(rows, lambda b, x: b.MUL(x, b.MAXIMUM(b.MINIMUM(b.ADD(b.DIV(x, 6), 0.5), 1), 0))),
)
declines(
    "fuse_gated_activation",
    tanh_gelu(cubic=0.05),
    tanh_gelu(half=[[[0.5]]]),
    of(rows, lambda b, x: b.MUL(x, b.RELU6(b.ADD(x, 2)))),
    of(rows, lambda b, x: b.MUL(b.TANH(x), b.RELU6(b.ADD(x, 3)))),
    of(rows, lambda b, x: b.MUL(x, b.ADD(2, b.ERF(b.DIV(x, math.sqrt(2)))))),
)
fires(
    "recognize_clamp",
    lambda b: b.MAXIMUM(0, rows(b)),
    lambda b: b.MINIMUM(b.RELU(b.MUL(rows(b), 9)), 6),
    lambda b: b.MAXIMUM(b.MINIMUM(rows(b), 1), -1),
)
declines(
    "recognize_clamp",
    lambda b: b.MAXIMUM(b.MINIMUM(rows(b), -1), 1),
    lambda b: b.MAXIMUM(b.input(4), [[0]]),
    lambda b: b.MAXIMUM(b.input(4, dtype=I32), 0),
)
fires("recognize_leaky_relu", of(rows, lambda b, x: b.MAXIMUM(b.MUL(x, 0.2), x)))
declines("recognize_leaky_relu", of(rows, lambda b, x: b.MAXIMUM(b.MUL(x, 2), x)))


def prelu(make, op, *slope):
    return of(make, lambda b, x: b.emit(op, b.RELU(x), b.MUL(b.weights(*slope), b.RELU(b.NEG(x)))))


fires(
    "recognize_prelu",
    prelu(image, "ADD", 1, 1, 4),
    prelu(image, "ADD", 6, 6, 4),
    prelu(image, "ADD", 6, 1, 1),
    prelu(rows, "SUB", 1),
    of(rows, lambda b, x: b.ADD(b.MUL(b.MINIMUM(x, 0), b.weights(4)), b.RELU(x))),
)
declines("recognize_prelu", prelu(rows, "ADD", 2, 1, 4), prelu(lambda b: b.input(3, 1), "ADD", 4))


def l2(axes, epsilon=1e-12):
    def build(b, x):
        return b.MUL(x, b.RSQRT(b.MAXIMUM(b.SUM(b.SQUARE(x), axes, keep_dims=True), epsilon)))

    return of(rows, build)


fires("recognize_l2_normalization", l2([-1]))
declines("recognize_l2_normalization", l2([0]), l2([0, 1]), l2([1], epsilon=5))
fires(
    "fuse_activation",
    *(of(layer, lambda b, y: b.RELU(y)) for layer in LAYERS),
    lambda b: b.RELU_N1_TO_1(b.SUB(rows(b), b.input(4))),
    lambda b: b.RELU6(b.pool("AVERAGE", image(b))),
)
declines(
    "fuse_activation",
    second_user(lambda b: b.dense(rows(b)), lambda b, y: b.RELU(y)),
    lambda b: b.RELU(b.concat([b.input(2), b.input(3)], 0)),
)


def layer_norm(*gain, shift=True):
    def build(b, x):
        mean = b.MEAN(x, [-1], keep_dims=True)
        variance = b.MEAN(b.SQUARED_DIFFERENCE(x, mean), [-1], keep_dims=True)
        factor = b.MUL(b.RSQRT(b.ADD(variance, 1e-5)), b.weights(*gain))
        rest = b.SUB(b.weights(4), b.MUL(mean, factor)) if shift else b.MUL(b.NEG(mean), factor)
        return b.ADD(b.MUL(x, factor), rest)

    return of(rows, build)


fires("centre_before_scaling", layer_norm(4), layer_norm(4, shift=False))
declines("centre_before_scaling", layer_norm(3, 1, 4))
fires("apply_gain_last", layer_norm(4))
declines("apply_gain_last", lambda b: b.MUL(b.input(4), b.MUL(b.RSQRT(b.input(3, 1, low=1)), 2)))


def as_batch_norm(*image):
    def build(b, x):
        y = b.reshape(x, image)
        centred = b.SUB(y, b.MEAN(y, [0, 2, 3], keep_dims=True))
        variance = b.MEAN(b.SQUARE(centred), [0, 2, 3], keep_dims=True)
        return b.reshape(b.MUL(centred, b.RSQRT(b.ADD(variance, 0.1))), b.shape(x))

    return of(lambda b: b.input(2, 3, 4, dynamic=[0, 1]), build)


fires("normalize_without_reshaping", as_batch_norm(1, -1, 4, 1))
declines("normalize_without_reshaping", as_batch_norm(1, -1, 12, 1), as_batch_norm(1, 4, -1, 1))
fires("drop_shift_before_softmax", lambda b: b.SOFTMAX(b.ADD(rows(b), 3), beta=2))
declines(
    "drop_shift_before_softmax",
    lambda b: b.SOFTMAX(b.ADD(rows(b), b.weights(4)), beta=1),
    lambda b: b.SOFTMAX(b.ADD(rows(b), -1e9), beta=1),
)

# Reductions and formulas in small ops


def restored(b, op, x, axis=-1):
    """A reduction as StableHLO has it: the axis goes, and a reshape brings it back."""
    return b.expand(b.emit(op, x, [axis]), axis)


def inverse_deviation(b, x, other=None):
    mean = b.MUL(b.SUM(x, [1]), 0.25)
    variance = b.SUB(b.MUL(b.SUM(b.SQUARE(other or x), [1]), 0.25), b.SQUARE(mean))
    return b.expand(b.RSQRT(b.ADD(b.MAXIMUM(variance, 0), 9)), 1)


fires("keep_reduced_axes", of(image, lambda b, x: b.SUB(x, restored(b, "REDUCE_MAX", x, 1))))
declines("keep_reduced_axes", lambda b: b.expand(b.SUM(image(b), [1]), 2))
fires("sink_squeeze", of(rows, inverse_deviation))
declines(
    "sink_squeeze",
    lambda b: b.expand(b.ADD(b.SUM(b.input(4, 4), [1]), b.weights(4)), 1),
    of(lambda b: b.input(1, 1), lambda b, x: b.expand(b.ADD(b.SUM(x, [1]), x), 1)),
)
fires(
    "recognize_mean",
    lambda b: b.DIV(b.SUM(image(b), [1, -2]), 36),
    lambda b: b.MUL(1 / 6, b.SUM(image(b), [2], keep_dims=True)),
    of(rows, lambda b, x: b.DIV(b.SUM(x, [0]), b.cast(b.dim(x, 0), F32))),
)
declines(
    "recognize_mean",
    lambda b: b.DIV(b.SUM(image(b), [1, 2]), 35),
    lambda b: b.DIV(36, b.SUM(image(b), [1, 2])),
    lambda b: b.FLOOR(b.DIV(b.SUM(image(b), [1]), 6)),
    lambda b: b.DIV(b.SUM(rows(b), [0]), 4),
    of(rows, lambda b, x: b.DIV(b.SUM(x, [1]), b.cast(b.dim(x, 0), F32))),
)
for _rule in ("centre_variance", "drop_clamp_of_variance"):
    fires(_rule, of(rows, inverse_deviation))
    declines(_rule, lambda b: inverse_deviation(b, b.input(4, 4), b.input(4, 4)))


def softmax(axis=-1, total_axis=-1, log=False):
    def build(b, x):
        shifted = b.SUB(x, restored(b, "REDUCE_MAX", x, axis))
        powers = b.EXP(shifted)
        total = restored(b, "SUM", powers, total_axis)
        return b.SUB(shifted, b.LOG(total)) if log else b.DIV(powers, total)

    return of(image, build)


fires("recognize_softmax", softmax(), softmax(log=True))
declines("recognize_softmax", softmax(1, 1), softmax(-1, 1), softmax(1, -1, log=True))


def peak_in_view(b, x):
    return b.SUB(b.reshape(x, [1, 6, 4]), b.reshape(b.REDUCE_MAX(x, [2]), [1, 6, 1]))


fires("reduce_the_same_view", of(lambda b: b.input(2, 3, 4), peak_in_view))
declines(
    "reduce_the_same_view",
    of(lambda b: b.input(4, 4), lambda b, x: b.SUB(x, b.reshape(b.REDUCE_MAX(x, [1]), [1, 4]))),
)
fires("recognize_sigmoid", lambda b: b.DIV(1, b.ADD(1, b.EXP(b.NEG(rows(b))))))
declines("recognize_sigmoid", lambda b: b.DIV(1, b.ADD(2, b.EXP(b.NEG(rows(b))))))


def selected(test, *slope):
    return of(image, lambda b, x: b.where(b.emit(test, x, 0), x, b.MUL(b.weights(*slope), x)))


fires("recognize_selected_slope", selected("GREATER"), selected("GREATER_EQUAL", 4))
declines("recognize_selected_slope", selected("LESS"))


def elu(scale=1, exception=None):
    def build(b, x):
        below = b.MUL(elementary.expm1(b, b.MINIMUM(x, 0)), scale)
        if exception:
            below = b.where(b.EQUAL(x, exception), 0, below)
        return b.where(b.GREATER(x, 0), x, below)

    return of(rows, build)


fires("recognize_elu", elu())
declines("recognize_elu", elu(scale=1.001), elu(exception=-1.2345))


def erfc(limit=np.inf):
    def build(b, x):
        far = b.MINIMUM(special.erfc(b, x), limit)
        return b.where(b.LESS(b.ABS(x), 1), b.SUB(1, b.ERF(x)), far)

    return of(rows, build)


fires("recognize_erfc", erfc())
declines("recognize_erfc", erfc(limit=1.999))


def erf(limit):
    def build(b, x):
        clamped = b.MINIMUM(b.MAXIMUM(x, -limit), limit)
        size = b.MAXIMUM(b.ABS(clamped), 1e-10)
        return b.MINIMUM(b.MAXIMUM(b.DIV(b.MUL(clamped, b.ERF(size)), size), -1), 1)

    return of(rows, build)


fires("recognize_erf", erf(4))
declines("recognize_erf", erf(2))

# Matrix products


def product_of_flipped(adj_y):
    def build(b):
        product = b.BATCH_MATMUL(b.input(2, 3, 4), b.input(2, 3, 3), adj_x=True, adj_y=adj_y)
        return b.transpose(product, [2, 0, 1])

    return build


fires("swap_flipped_operands", product_of_flipped(True))
declines("swap_flipped_operands", product_of_flipped(False))

fires("multiply_as_dense_layer", lambda b: b.BATCH_MATMUL(image(b), b.weights(4, 3)))
declines("multiply_as_dense_layer", lambda b: b.BATCH_MATMUL(b.input(2, 3, 4), b.weights(2, 4, 3)))
fires(
    "fold_transpose_into_matmul",
    lambda b: b.BATCH_MATMUL(b.input(2, 3, 4), b.transpose(b.input(2, 5, 4), [0, 2, 1])),
)
declines(
    "fold_transpose_into_matmul",
    lambda b: b.BATCH_MATMUL(b.input(4, 4, 4), b.transpose(b.input(4, 4, 4), [1, 2, 0])),
)


def scores(*factor):
    def heads(b, x):
        return b.transpose(b.reshape(b.dense(x, 8), [-1, 3, 2, 4]), [0, 2, 1, 3])

    def build(b, x):
        return b.MUL(b.BATCH_MATMUL(heads(b, x), heads(b, x), adj_y=True), b.weights(*factor))

    return of(lambda b: b.input(2, 3, 5, dynamic=[0]), build)


fires("scale_before_matmul", scores())
declines("scale_before_matmul", scores(3), scores(1, 1, 1, 1, 1))
fires("fold_transpose_into_weights", lambda b: b.dense(b.reshape(b.first(image(b)), [-1, 144])))
declines("fold_transpose_into_weights", lambda b: b.dense(b.reshape(b.first(image(b)), [-1, 36])))


def tied(b):
    weights = b.weights(30, 40)
    code = b.RELU(b.ADD(b.dense(b.input(2, 40), weights=weights), 1))
    return b.RELU(b.dense(code, weights=b.transpose(weights, [1, 0])))


fires("share_transposed_weights", tied)
declines("share_transposed_weights", lambda b: b.dense(b.input(2, 40), units=30))


def tokens(b):
    x = b.input(2, 6, 4, dynamic=[0])
    y = b.ADD(x, b.dense(b.TANH(b.dense(x))))
    return b.MUL(b.SUB(y, b.MEAN(y, [2], keep_dims=True)), b.weights(6, 1))


def residual(size):
    def build(b):
        x = image(b, size=7)
        y = b.RELU(b.ADD(x, b.conv(b.RELU(b.conv(x, size)), size=1)))
        return [b.conv(y, size=1, stride=2), b.conv(y, size=1, stride=2, padding="VALID")]

    return build


fires(
    "compute_only_what_is_read",
    lambda b: b.index(tokens(b), 1, -1),
    lambda b: b.slice(tokens(b), 1, 1, 5, 2),
    residual(3),
    residual(4),
)
fires(
    "compute_only_what_is_read", lambda b: b.SLICE(b.dense(image(b)), [0, 1, 0, 0], [-1, 2, 6, -1])
)
declines(
    "compute_only_what_is_read",
    of(tokens, lambda b, y: [b.index(y, 1, 0), b.index(y, 1, 1)]),
    lambda b: b.index(b.dense(rows(b)), 1, 0),
    lambda b: b.index(b.conv(image(b)), 1, 2),
    lambda b: b.conv(b.conv(image(b, dynamic=[1])), size=1, stride=2),
)


def written(*places, width=4):
    def build(b):
        x = b.input(3, 4)
        for place in places:
            x = b.DYNAMIC_UPDATE_SLICE(x, b.input(1, width), b.const([place, 0]))
        return x

    return build


fires("join_written_rows", written(2, 0, 1), written(0, 1, 2, 1))
declines("join_written_rows", written(0, 1), written(0, 1, 2, width=3), written(0, 1, 2, 7))

# Spellings

fires("expand_add_n", lambda b: b.ADD_N(*(b.input(4) for _ in range(3))))
declines("expand_add_n", lambda b: b.ADD_N(*(b.input(4, dtype=I32) for _ in range(3))))
fires("expand_unit_clamp", lambda b: b.RELU_0_TO_1(rows(b)))
declines("expand_unit_clamp", lambda b: b.RELU_N1_TO_1(rows(b)))
fires("convolve_depthwise", lambda b: grouped(b, 8, 1))
declines("convolve_depthwise", lambda b: grouped(b, 8, 2))
fires("unpack_stack", lambda b: b.emit_all("UNPACK", stack(b), num=2, axis=-1))
declines("unpack_stack", lambda b: b.emit_all("UNPACK", stack(b), num=4, axis=1))
fires("index_stack", lambda b: b.TANH(b.index(stack(b), 2, 1)))
declines("index_stack", lambda b: b.index(stack(b), 1, 1), lambda b: b.slice(stack(b), 2, 1, 2))
fires(
    "slice_joined",
    lambda b: b.TANH(b.slice(b.concat([rows(b), b.EXP(rows(b)), rows(b)], 1), 1, 4, -4)),
    lambda b: b.TANH(b.SLICE(b.concat([b.input(3, 4), b.input(1, 4)], 0), [3, 0], [-1, -1])),
)
declines(
    "slice_joined",
    lambda b: b.slice(b.concat([rows(b), rows(b)], 1), 1, 1, 5),
    lambda b: b.index(b.concat([b.input(3, 4), b.input(1, 4)], 0), 0, 3),
)


def beams(b, *sizes):
    indices = b.given(np.array([[2, 0, 0], [1, 2, 1]], np.int32))
    grouped = b.reshape(b.input(6, 4, 2), [2, 3, *sizes])
    return b.reshape(b.GATHER(grouped, indices, axis=1, batch_dims=1), [6, 4, 2])


def reordered(b, axis, stop):
    joined = b.concat([b.input(3, 4), b.input(3, 1)], 1)
    return b.TANH(b.slice(b.GATHER(joined, b.given([2, 0, 0, 1, 1]), axis=axis), 1, 0, stop))


fires("gather_without_grouping", lambda b: beams(b, 4, 2))
declines("gather_without_grouping", lambda b: beams(b, 2, 4))
fires("gather_before_joining", lambda b: reordered(b, 0, 4))
declines("gather_before_joining", lambda b: reordered(b, 0, 3), lambda b: reordered(b, 1, 4))
fires("expand_log_softmax", lambda b: b.LOG_SOFTMAX(b.MUL(large(b), 90)))
declines("expand_log_softmax", lambda b: b.LOG_SOFTMAX(rows(b)))
fires("expand_l2_normalization", lambda b: b.L2_NORMALIZATION(large(b)))
declines("expand_l2_normalization", lambda b: b.L2_NORMALIZATION(large(b)), target="gpu")
fires("reuse_difference", layer_norm(4))
declines("reuse_difference", lambda b: b.SQUARED_DIFFERENCE(rows(b), b.input(4)))
fires(
    "split_large_depthwise",
    lambda b: b.RELU(b.ADD(b.depthwise(image(b, size=9), (7, 7)), b.weights(4))),
    lambda b: b.depthwise(image(b, size=2), (6, 9)),
    lambda b: b.depthwise(image(b, size=20), (7, 8), dilation_h_factor=2, dilation_w_factor=3),
    lambda b: b.depthwise(b.input(1, 1, 40, 3), (1, 31)),
    lambda b: b.depthwise(b.input(1, 1, 90, 3), (1, 32), padding="VALID"),
    lambda b: b.depthwise(image(b, size=30), (6, 7), padding="VALID", dilation_w_factor=2),
    lambda b: b.depthwise(b.input(2, 9, 10, 4, dynamic=[1, 2]), (7, 7), stride_h=2, stride_w=2),
)
declines(
    "split_large_depthwise",
    lambda b: b.depthwise(image(b), (5, 5)),
    lambda b: b.depthwise(image(b, size=14), (7, 7), stride_h=7, stride_w=7),
    lambda b: b.depthwise(image(b, size=30), (7, 7), stride_h=2, padding="VALID"),
    lambda b: b.depthwise(image(b, size=9), (7, 7), padding="VALID"),
    lambda b: b.depthwise(b.input(1, 1, 9, 3), (1, 26), dilation_w_factor=2000),
)
fires("split_large_depthwise", lambda b: b.depthwise(image(b), (7, 7)), **QUANTIZED)
declines("split_large_depthwise", lambda b: b.depthwise(image(b), (7, 7)), target="micro")


def picture(b, size=32, channels=64, dynamic=(0,)):
    return b.input(2, size, size + 3, channels, dynamic=dynamic)


def biased(b, layer):
    return b.ADD(layer, b.weights(layer.shape[-1]))


def differences(b, x):
    return b.dense(x, weights=b.const(np.diff(np.eye(x.shape[-1], dtype=F32), axis=0)))


def resized(b, x, kind="BILINEAR", factor=2, **options):
    return b.emit(f"RESIZE_{kind}", x, [factor * size for size in x.shape[1:3]], **options)


def repeated(b, x, down, across, axis=2):
    _, height, width, depth = x.shape
    rows = b.TILE(b.expand(x, axis), [down if each == axis else 1 for each in range(5)])
    columns = b.reshape(rows, [-1, height * down, width, 1, depth])
    return b.reshape(
        b.TILE(columns, [1, 1, 1, across, 1]), [-1, height * down, width * across, depth]
    )


def long_kernel(b, x, taps=(1, 7), count=192, **options):
    weights = b.weights(count, *taps, x.shape[-1])
    return b.CONV_2D(x, weights, b.weights(count), **({"stride_h": 1, "stride_w": 1} | options))


fires(
    "convolve_down_a_column",
    lambda b: b.RELU(long_kernel(b, b.input(2, 1, 21, 192), padding="SAME", stride_w=2)),
    lambda b: long_kernel(
        b, b.input(2, 1, 21, 192, dynamic=[0, 2]), padding="VALID", dilation_w_factor=2
    ),
)
declines("convolve_down_a_column", lambda b: long_kernel(b, b.input(2, 1, 21, 8), padding="SAME"))
fires(
    "normalize_in_one_pass",
    lambda b: b.conv(b.RELU(biased(b, b.MUL(picture(b), b.weights(64))))),
    lambda b: b.conv(b.RELU6(b.ADD(b.TANH(picture(b)), 5.5))),
)
declines(
    "normalize_in_one_pass",
    lambda b: b.RELU(biased(b, picture(b))),
    lambda b: b.conv(b.RELU(b.ADD(picture(b), b.weights(35, 1)))),
    lambda b: b.conv(b.FLOOR(b.RELU(b.ADD(b.MUL(b.ROUND(picture(b)), 0.7), 0.3)))),
)
fires(
    "merge_linear_layers",
    lambda b: b.RELU(biased(b, b.conv(biased(b, b.conv(picture(b), 3, 32, stride=2)), 1, 8))),
    lambda b: b.conv(
        b.reshape(biased(b, b.dense(b.input(1, 1024, 8), 64)), [1, 32, 32, 64]), 1, 64
    ),
)
declines(
    "merge_linear_layers",
    lambda b: b.dense(b.dense(picture(b), 8), 64),
    lambda b: b.dense(differences(b, b.input(4000, 64, low=1.7e6, high=1.7e6 + 9)), 8),
    lambda b: b.dense(b.RELU(b.dense(picture(b), 64)), 8),
    lambda b: b.conv(b.conv(picture(b), 1, 64), 3, 8),
    lambda b: b.FLOOR(b.MUL(b.dense(b.dense(picture(b), 64), 8), 1e-3)),
    lambda b: b.dense(b.reshape(b.dense(picture(b), 64), [-1, 32]), 8),
)
fires(
    "gate_the_weights",
    of(picture, lambda b, x: b.RELU(biased(b, b.conv(b.MUL(excited(b, x), x), 1, 8)))),
)
declines(
    "gate_the_weights",
    of(picture, lambda b, x: b.conv(b.MUL(x, excited(b, x)), 1, 64)),
    of(picture, lambda b, x: b.conv(b.MUL(x, excited(b, x, [1])), 1, 8)),
)


def excited(b, x, axes=(1, 2)):
    return b.LOGISTIC(b.MEAN(b.SQUARE(x), list(axes), keep_dims=True))


fires("recognize_upsampling", lambda b: repeated(b, picture(b, 5, 3), 2, 4))
declines(
    "recognize_upsampling",
    lambda b: repeated(b, picture(b, 5, 3), 2, 2, axis=1),
    lambda b: repeated(b, picture(b, 5, 3), 3, 2),
)


def pyramid(b):
    coarse = resized(b, b.input(2, 8, 8, 128), factor=4, half_pixel_centers=True)
    middle = resized(b, b.input(2, 16, 16, 96), "NEAREST_NEIGHBOR")
    return b.concat([b.input(2, 32, 32, 5), b.input(2, 32, 32, 3), coarse, middle], 3)


fires(
    "upsample_after_layer",
    lambda b: b.RELU(biased(b, b.conv(pyramid(b), 1, 16))),
    lambda b: biased(b, b.dense(resized(b, picture(b, 16), align_corners=True), 8)),
)
declines(
    "upsample_after_layer",
    lambda b: b.conv(pyramid(b), 3, 16),
    lambda b: b.conv(resized(b, picture(b, 16, 8)), 1, 64),
    lambda b: b.conv(b.concat([resized(b, picture(b, 16)), b.input(2, 3, 38, 64)], 1), 1),
)


def inverted_residual(b, x, **options):
    wide = b.conv(x, 1, 96)
    return b.conv(b.RELU6(b.depthwise(b.MUL(wide, b.LOGISTIC(wide)), **options)), 1, 4)


def photo(b, dynamic=(0,)):
    return b.input(1, 101, 90, 4, dynamic=dynamic)


fires(
    "compute_in_bands",
    of(photo, lambda b, x: b.ADD(x, inverted_residual(b, x, dilation_h_factor=2))),
    lambda b: inverted_residual(b, b.pad(photo(b), 3, 0), size=(4, 3), stride_h=2, stride_w=2),
    lambda b: inverted_residual(b, photo(b), padding="VALID"),
    lambda b: b.dense(b.GELU(b.L2_NORMALIZATION(b.dense(b.input(1, 9001, 4), 96)))),
)
declines(
    "compute_in_bands",
    lambda b: inverted_residual(b, photo(b, dynamic=[1])),
    lambda b: inverted_residual(b, picture(b, 16, 4)),
)
declines("compute_in_bands", lambda b: inverted_residual(b, photo(b)), **QUANTIZED)
fires("square_by_multiplying", lambda b: b.SQUARE(rows(b)), **QUANTIZED)
declines("square_by_multiplying", lambda b: b.SQUARE(rows(b)))


@pytest.mark.parametrize(("rule", "build", "options"), FIRES)
def test_rule_fires(rule, build, options):
    log = optimized(build, **options).log
    assert log.fired[rule], str(log)


@pytest.mark.parametrize(("rule", "build", "options"), DECLINES)
def test_rule_declines(rule, build, options):
    assert not optimized(build, **options).log.fired[rule]


@pytest.mark.parametrize("cases", [FIRES, DECLINES], ids=["fires", "declines"])
def test_every_rule_has_a_case(cases):
    phases = [*_phases(False, TARGET.speed_rules), *_phases(True, [])]
    rules = {rule.name for phase in phases for rule in phase}
    assert rules | {each.__name__ for each in TARGET.speed_passes} == {case.id for case in cases}
