"""Op versions. The expected ones follow TensorFlow's op_version.cc and runtime_version.cc."""

import pytest

from converter._schema.tflite import FIRST_RELEASES, option_defaults
from converter.ir import Node, Quantization, Type, Value
from converter.ir.types import F16, F32, I8, I16, I32, I64, U8
from converter.ops import SPECS, Trait
from converter.tflite.versions import oldest_runtime, runtime_for, version_of
from tests.support import small_programs as small
from tests.support.single_ops import OPS, Sketch

SCALE, SCALES = Quantization((0.5,), (0,)), Quantization((0.5, 1.0), (0, 0))
# By the versions for int8 and int16 with a scale.
QUANTIZED = {
    (1, 1): "RESHAPE EXPAND_DIMS SQUEEZE PRELU HARD_SWISH RELU_N1_TO_1 RELU_0_TO_1",
    (1, 2): "LEAKY_RELU",
    (1, 3): "GATHER_ND",
    (2, 1): "SPLIT_V SUM LOG_SOFTMAX GREATER LESS_EQUAL SQUARED_DIFFERENCE ARG_MAX ARG_MIN GELU",
    (2, 2): "EXP LOG SQRT REDUCE_PROD",
    (2, 3): """ABS RELU RELU6 RSQRT TANH LOGISTIC SOFTMAX MEAN REDUCE_MAX REDUCE_MIN TOPK_V2 PACK
        CONCATENATION PAD PADV2 MIRROR_PAD MAX_POOL_2D AVERAGE_POOL_2D BATCH_MATMUL LESS""",
    (2, 4): """MUL MAXIMUM MINIMUM GATHER SLICE SPLIT UNPACK NOT_EQUAL SPACE_TO_BATCH_ND
        BATCH_TO_SPACE_ND""",
    (2, 5): "TRANSPOSE EQUAL",
    (3, 1): "TILE REVERSE_V2",
    (3, 3): "FILL BROADCAST_TO",
}


def version(op, *operands, out=None, **options):
    outputs = [Value(out or operands[-1])]
    inputs = [Value(type) for type in operands]
    return version_of(Node(op, inputs, outputs, {**option_defaults(op), **options}))


@pytest.mark.parametrize(
    ("op", "expected"), [(op, pair) for pair, ops in QUANTIZED.items() for op in ops.split()]
)
def test_versions_for_int8_and_int16(op, expected):
    b = Sketch(shape=(2, 4, 4, 2))
    _, _, build = next(case for name, case in OPS.items() if name.split("/")[0] == op)
    b.finish(build(b))
    (node,) = (node for node in b.graph.nodes if node.op == op)
    floats = [value for value in (*node.operands, *node.outputs) if value.dtype == F32]
    for dtype, wanted in zip((I8, I16), expected, strict=True):
        for value in floats:
            value.type = Type(dtype, value.type.dims, SCALE)
        assert version_of(node) == wanted <= len(FIRST_RELEASES[op])


@pytest.mark.parametrize(("op", "expected"), [("ADD", 3), ("SUB", 5)])
def test_int16_sums_with_any_scale(op, expected):
    x = Type(I16, (2,), SCALE)
    assert version(op, x, x, pot_scale_int16=False) == expected


@pytest.mark.parametrize(
    ("op", "plain", "with_bias_type"),
    [("CONV_2D", 4, 8), ("DEPTHWISE_CONV_2D", 5, 5), ("FULLY_CONNECTED", 7, 11)],
)
def test_int16_layers(op, plain, with_bias_type):
    """TensorFlow looks for int16 weights, so it misses the versions that its comments name."""
    x, weights, bias = Type(I16, (1,) * 4, SCALE), Type(I8, (1,) * 4, SCALE), Type(I64, (1,))
    assert version(op, x, weights, bias, out=x) == plain
    assert version(op, x, weights, bias, out=x, quantized_bias_type=I32) == with_bias_type


@pytest.mark.parametrize(
    ("dtype", "quantization", "expected"),
    [(U8, SCALES, 1), (I8, SCALE, 2), (I16, SCALE, 3), (F16, None, 3), (I8, SCALES, 5)],
)
def test_dequantize(dtype, quantization, expected):
    assert version("DEQUANTIZE", Type(dtype, (2,), quantization), out=Type(F32, (2,))) == expected


@pytest.mark.parametrize(("op", "wide"), [("SUB", 3), ("DIV", 2), ("MAXIMUM", 3), ("MINIMUM", 3)])
def test_a_high_rank_counts_only_where_it_broadcasts(op, wide):
    x = Type(F32, (2,) * 5)
    assert (version(op, x, x), version(op, Type(F32, (2,)), x)) == (1, wide)


@pytest.mark.parametrize(("op", "expected"), [("SELECT", 4), ("SELECT_V2", 2)])
def test_selecting_uint32(op, expected):
    b = Sketch("uint32")
    assert version_of(b.emit(op, b.x(dtype=bool), b.x(), b.x()).producer) == expected


def test_first_releases():
    assert runtime_for("FULLY_CONNECTED", 12) == (2, 17, 0)
    assert runtime_for("TILE", 1) == (1, 10, 1)
    assert runtime_for("STABLEHLO_COMPOSITE", 1) == (2, 17, 0)
    assert oldest_runtime(small.doubling()) == (1, 15, 0)
    builtins = {name for name, spec in SPECS.items() if not spec.has(Trait.PSEUDO)}
    assert builtins - FIRST_RELEASES.keys() == {"CUSTOM", "SEALED"}
