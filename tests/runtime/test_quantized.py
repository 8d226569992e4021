"""The bundled interpreter's integer and hybrid kernels, against LiteRT's reference kernels."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import converter
from converter._schema.tflite import option_defaults
from converter.ir import Node, Quantization, Type, Value
from converter.ir.constant import Constant
from converter.ir.types import I8, I16, I32
from converter.ops import SPECS, Quant
from tests.support.quantized import Net, decibels, run_stored, two_layers
from tests.support.single_ops import OPS
from tests.support.small_programs import file_of

INTEGER_CASES = [
    name
    for name, (kinds, _, _) in OPS.items()
    if "f" in kinds and "/TANH" not in name
    if (spec := SPECS.get(name.split("/")[0])) and spec.quant is not Quant.FLOAT_ONLY
]


def runners(model, kernels=OpResolverType.BUILTIN_REF):
    return [
        converter.Interpreter(model_content=model).get_signature_runner(),
        Interpreter(
            model_content=model, experimental_op_resolver_type=kernels
        ).get_signature_runner(),
    ]


def assert_within_one_step(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name in theirs:
        assert ours[name].dtype == theirs[name].dtype
        np.testing.assert_allclose(ours[name].astype(int), theirs[name].astype(int), atol=1, rtol=0)


@pytest.mark.parametrize(("mode", "boundary"), [("int8", "int8"), ("int16x8", "int16")])
@pytest.mark.parametrize("name", INTEGER_CASES)
def test_an_integer_op_is_within_one_step(name, mode, boundary):
    b = Net(shape=(2, 3, 4, 8))
    options = {"input_type": boundary, "output_type": boundary, "no_optimize": True}
    result = b.quantized(OPS[name][2](b), mode, **options)
    assert_within_one_step(*(run_stored(runner, b.samples) for runner in runners(result.model)))


@pytest.mark.parametrize("centers", ["half_pixel_centers", "align_corners"])
def test_resizing_a_wide_image_drifts_as_the_reference_does(centers):
    b = Net()
    resized = b.RESIZE_BILINEAR(b.input(1, 3, 300, 2), [5, 701], **{centers: True})
    result = b.quantized(resized, input_type="uint8", output_type="uint8")
    assert_within_one_step(*(run_stored(runner, b.samples) for runner in runners(result.model)))


def _image_net(b):
    x = b.conv(b.input(2, 6, 6, 16), b.normal(16, 3, 3, 16), b.normal(16))
    return b.conv(x, b.normal(1, 5, 5, 16), b.normal(16), "DEPTHWISE_CONV_2D", depth_multiplier=1)


def _embedding(b):
    return b.GATHER(b.normal(50, 64), b.given([[3, 49], [0, 3]]))


@pytest.mark.parametrize("per_tensor", [False, True])
@pytest.mark.parametrize("mode", ["dynamic", "weights-int8", "weights-int4", "float16"])
@pytest.mark.parametrize("build", [two_layers, _image_net, _embedding])
def test_float_ops_with_small_weights_agree(build, mode, per_tensor):
    b = Net()
    result = b.quantized(build(b), mode, samples=None, per_tensor=per_tensor)
    both = runners(result.model, OpResolverType.AUTO)
    ours, theirs = (run_stored(runner, b.samples)["y0"] for runner in both)
    # Far closer than either is to the float model, so the input is rounded in the same way.
    assert decibels(theirs, ours) > 60


def _typed(dtype, shape, scale, zero_point=0):
    return Type(dtype, shape, Quantization((scale,), (zero_point,)))


def _stored(b, dtype, shape, scale, most=127):
    data = Constant.of(b.random.integers(-most, most, shape).astype(dtype))
    return b.program.constant(data, Quantization((scale,), (0,)))


def _state(type):
    value = Value(type)
    value.is_variable = True
    return value


def _svdf(b, x):
    features, times = _stored(b, I8, (8, 6), 0.01), _stored(b, I16, (8, 5), 1e-3, 600)
    bias, memory = _stored(b, I32, (4,), 2e-7, 10**6), _state(_typed(I16, (3, 40), 2e-4))
    options = {"rank": 2, "fused_activation_function": "RELU"}
    return "SVDF", [x, features, times, bias, memory], _typed(I8, (3, 4), 0.03, -128), options


def _lstm(b, x):
    hidden = _typed(I8, (3, 5), 2**-7, 3)
    inputs = [
        x,
        *(_stored(b, I8, (5, 6), 0.006) for _ in range(4)),
        *(_stored(b, I8, (5, 5), 0.005) for _ in range(4)),
        *[None] * 3,
        *(_stored(b, I32, (5,), 0.006 * 0.02, 4000) for _ in range(4)),
        *[None] * 2,
        _state(hidden),
        _state(_typed(I16, (3, 5), 2**-12)),
        *[None] * 4,
    ]
    options = {
        "fused_activation_function": "TANH",
        "cell_clip": 2.0,
        "intermediates": (hidden.with_shape((0,)),) * 5,
    }
    return "UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, hidden.with_shape((3, 7, 5)), options


@pytest.mark.parametrize(("build", "shape"), [(_svdf, (3, 6)), (_lstm, (3, 7, 6))])
def test_an_integer_recurrent_op_keeps_its_state_as_litert_does(build, shape):
    b = Net()
    x = Value(_typed(I8, shape, 0.02, -5))
    b.graph.inputs.append(x)
    op, inputs, result, options = build(b, x)
    node = Node(op, inputs, [Value(result)], {**option_defaults(op), **options})
    b.graph.insert(node)
    both = runners(file_of(b.finish(node.out)))
    for _ in range(4):
        sample = [b.normal(*shape)]
        ours, theirs = (run_stored(runner, sample) for runner in both)
        assert len(np.unique(theirs["y0"])) > 3
        assert_within_one_step(ours, theirs)
