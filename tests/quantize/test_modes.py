"""Each mode's size and accuracy on LiteRT, and the forms that it gives to weights."""

import dataclasses
import json

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from converter import ConverterError
from converter.accuracy.noise import Noise
from converter.ir import Type, Value
from converter.ir.types import F32, I8
from converter.options import QUANTIZE_MODES, Options
from converter.tflite.versions import oldest_runtime
from converter.validation.floors import sqnr_floor
from tests.support.quantized import Net, Quantized, run_real, several_signatures, two_layers

# By mode: the least SQNR of two layers in dB, and the largest share of the float file's size.
EXPECTED = {
    "float16": (65, 0.55),
    "dynamic": (36, 0.35),
    "int8": (32, 0.4),
    "int16x8": (40, 0.4),
    "weights-int8": (40, 0.35),
    "weights-int4": (17, 0.22),
}


@pytest.mark.parametrize("per_tensor", [False, True])
@pytest.mark.parametrize("mode", QUANTIZE_MODES)
def test_a_mode_shrinks_the_file_and_reports_the_sqnr_that_litert_gives(mode, per_tensor):
    b = Net()
    result = b.quantized(two_layers(b), mode, per_tensor=per_tensor)
    sqnr, share = EXPECTED[mode]
    assert result.sqnr() > sqnr - 3 * per_tensor
    assert len(result.model) < share * len(result.float_model)
    assert result.report.outputs[0].sqnr_db == pytest.approx(result.sqnr(), abs=0.5)
    assert sqnr_floor(result.program) < result.sqnr()
    assert not result.report.float_ops
    assert not result.program.warnings
    assert json.loads(json.dumps(dataclasses.asdict(result.report)))["mode"] == mode


@pytest.mark.parametrize("mode", QUANTIZE_MODES)
@pytest.mark.parametrize("ids", [[[3, 499], [0, 3]], 7])
def test_embeddings_are_quantized(mode, ids):
    b = Net()
    rows = b.GATHER(b.normal(500, 64), b.given(np.array(ids, np.int64)))
    result = b.quantized(b.ADD(rows, b.normal(64)), mode)
    assert result.sqnr() > EXPECTED[mode][0]
    assert len(result.model) < EXPECTED[mode][1] * len(result.float_model)


def test_each_row_of_an_embedding_has_its_own_scale():
    b = Net()
    table = b.normal(50, 64)
    table[0] *= 1000
    assert b.quantized(b.GATHER(table, b.given([1, 2])), "dynamic").sqnr() > 40


def test_int4_weights_are_in_blocks():
    b = Net()
    result = b.quantized(two_layers(b), "weights-int4")
    for node in result.nodes("FULLY_CONNECTED"):
        assert node.operands[1].type.quantization[3:] == (4, 32)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
@pytest.mark.parametrize(
    ("window", "stride", "dilation"), [(1, 1, 1), (1, 2, 1), (3, 1, 1), (3, 2, 1), (2, 1, 2)]
)
def test_a_convolution_gets_int4_blocks(window, stride, dilation, padding):
    b = Net()
    y = b.CONV_2D(
        b.input(2, 6, 7, 64),
        b.normal(32, window, window, 64),
        b.normal(32),
        padding=padding,
        stride_w=stride,
        stride_h=stride,
        dilation_w_factor=dilation,
        fused_activation_function="RELU",
    )
    result = b.quantized(y, "weights-int4")
    stored = [x.type.quantization for node in result.program.nodes for x in node.operands]
    assert [each[3:] for each in stored if each] == [(4, 32)]
    assert min(result.sqnr(), result.sqnr(xnnpack=False)) > 18


def test_float16_leaves_what_it_cannot_hold():
    b = Net()
    result = b.quantized(b.dense(b.input(4, 32), 32, weights=b.normal(32, 32) * 1e6), "float16")
    assert "beyond the range of float16" in result.reasons["FULLY_CONNECTED"]
    assert result.sqnr() > 100


@pytest.mark.parametrize("mode", QUANTIZE_MODES)
def test_signatures_keep_sharing_their_weights(mode):
    b = Net()
    weights = b.normal(128, 256)
    several_signatures(
        b,
        loud=lambda b: b.dense(b.given(b.normal(8, 256, scale=100)), 128, weights=weights),
        quiet=lambda b: b.dense(b.given(b.normal(8, 256, scale=0.01)), 128, weights=weights),
    )
    sources = {"loud": lambda: [b.samples[:1]], "quiet": lambda: [b.samples[1:]]}
    result = Quantized(b.program, Options(quantize=mode, calibration=sources), None)
    assert len(result.model) < EXPECTED[mode][1] * len(result.float_model)
    assert result.sqnr(b.samples[:1], "loud") > EXPECTED[mode][0]
    assert result.sqnr(b.samples[1:], "quiet") > EXPECTED[mode][0]


def test_samples_without_a_key_serve_the_signatures_that_they_fit():
    b = Net()
    several_signatures(b, narrow=lambda b: b.dense(b.input(4, 8), 8, "unfed"), wide=two_layers)
    sources = {None: lambda: [b.samples[1:]]}
    result = Quantized(b.program, Options(quantize="int8", calibration=sources), None)
    assert [output.signature for output in result.report.outputs] == ["wide"]
    assert "no range: unfed" in result.program.warnings[0]


@pytest.mark.parametrize("mode", ["dynamic", "int8", "weights-int8", "float16"])
def test_a_fused_lstm_stores_its_weights_in_fewer_bits(mode):
    b = Net()
    weights = [b.normal(48, 48, scale=0.15) for _ in range(8)]
    biases = [b.normal(48) for _ in range(4)]
    states = [Value(Type(F32, (2, 48))) for _ in range(2)]
    for state in states:
        state.is_variable = True
    operands = [b.input(2, 5, 48), *weights, *[None] * 3, *biases, None, None, *states, *[None] * 4]
    output = b.UNIDIRECTIONAL_SEQUENCE_LSTM(*operands, fused_activation_function="TANH")
    result = b.quantized(output, mode)
    assert len(result.model) < EXPECTED[mode][1] * len(result.float_model)
    assert result.sqnr() > 35


@pytest.mark.parametrize("name", ["int8", "uint8", "int16"])
def test_integer_inputs_and_outputs_leave_no_float_tensor(name):
    b = Net()
    probabilities = b.SOFTMAX(b.reshape(two_layers(b), [256, 8]), beta=1.0)
    mode = "int16x8" if name == "int16" else "int8"
    result = b.quantized(probabilities, mode, input_type=name, output_type=name)
    interpreter = Interpreter(model_content=result.model)
    assert F32 not in [tensor["dtype"] for tensor in interpreter.get_tensor_details()]
    ends = (*interpreter.get_input_details(), *interpreter.get_output_details())
    assert [tensor["dtype"] for tensor in ends] == [np.dtype(name)] * 2
    assert result.sqnr() > 30


def test_all_integer_names_what_has_no_integer_kernel():
    b = Net()
    result = b.quantized(b.ELU(two_layers(b)), all_integer=True)
    assert "stay in float: head (the op has no int8 kernel)" in result.program.warnings[0]
    assert result.sqnr() > 30


@pytest.mark.parametrize("mode", ["dynamic", "int8", "weights-int8", "weights-int4"])
def test_an_old_runtime_gets_forms_that_it_knows(mode):
    b = Net()
    result = b.quantized(two_layers(b), mode, runtime_version=(2, 5))
    assert oldest_runtime(result.program) <= (2, 5, 0)
    stored = [value for node in result.program.nodes for value in node.operands if value.constant]
    assert [len(each.type.quantization.scales) for each in stored if each.dtype == I8] == [1, 1]
    assert result.sqnr() > 29


@pytest.mark.parametrize(("samples", "mode"), [(True, "int8"), (None, "dynamic")])
def test_the_default_mode_depends_on_having_samples(samples, mode):
    b = Net()
    assert b.quantized(two_layers(b), "default", samples=samples).report.mode == mode


@pytest.mark.parametrize(
    ("mode", "options", "message"),
    [
        ("int8", {"samples": None}, "need samples"),
        ("dynamic", {"samples": None, "min_sqnr": 20}, "--min-sqnr needs samples"),
        ("dynamic", {"input_type": "int8"}, "--input-type int8 does not fit the mode dynamic"),
        ("dynamic", {"target": "micro"}, "does not fit --target micro"),
        ("dynamic", {"all_integer": True}, "--all-integer does not fit"),
        ("int8", {"output_type": "int16"}, "Use --quantize int16x8"),
        ("int8", {"samples": [[np.full((64, 64), np.nan, np.float32)]]}, "NaN"),
        ("int8", {"samples": [{"y": np.zeros((64, 64), np.float32)}]}, "x0"),
    ],
)
def test_what_cannot_be_done_is_refused(mode, options, message):
    b = Net()
    with pytest.raises(ConverterError, match=message):
        b.quantized(two_layers(b), mode, **options)


@pytest.mark.parametrize(
    ("mode", "factor"), [("weights-int4", -1), ("int8", 1.2), ("float16", 1.02)]
)
def test_the_floor_for_validating_rejects_a_wrong_scale(mode, factor):
    b, other = Net(), Net()
    right = b.quantized(two_layers(b), mode)
    wrong = other.quantized(other.MUL(two_layers(other), factor), mode)
    noise = Noise()
    noise.add(*(run_real(model, b.samples)["y0"] for model in (right.float_model, wrong.model)))
    assert noise.sqnr_db < sqnr_floor(wrong.program)
