"""Stored exports give JAX's answers on both runtimes."""

import numpy as np
import pytest

import converter
from converter.frontends.stablehlo.source import JaxSource
from converter.options import Options
from converter.quantize.schemes.stored_integers import comes_from_bytes
from tests.differential.comparison import wrong_answer
from tests.differential.runtimes import on_bundled, on_xnnpack
from tests.stablehlo.exports import trial, trial_names
from tests.support.models import saved_model

FUSED = "UNIDIRECTIONAL_SEQUENCE_LSTM"


@pytest.mark.parametrize("name", trial_names())
def test_answers_are_those_of_jax(name, file_of, out):
    stored = trial(name)
    converter.convert(file_of(stored.export), out)
    for runtime in (on_xnnpack, on_bundled):
        assert wrong_answer(runtime(out, stored.calls), stored.answers, stored) is None


def test_an_encoder_is_raised_to_the_ops_of_its_layers(out):
    ops = converter.convert(saved_model("flax_encoder"), out, signature="serving_default").ops
    counts = [ops[op] for op in ("FULLY_CONNECTED", "SOFTMAX", "GELU", "MEAN", "TRANSPOSE")]
    assert counts == [6, 1, 1, 2, 4]
    assert not ops.keys() & {"BROADCAST_TO", "DIV", "EXP", "FILL", "SUM"}


def test_a_keras_model_keeps_no_state_and_no_arithmetic(out):
    assert converter.convert(saved_model("keras_on_jax"), out).ops.keys() == {
        *("CONV_2D", "DEPTHWISE_CONV_2D", "HARD_SWISH", "AVERAGE_POOL_2D", "MEAN"),
        *("FULLY_CONNECTED", "SOFTMAX"),
    }


@pytest.mark.parametrize(
    ("name", "op", "words"),
    [
        ("foreign_call", "custom call my_kernel", "outside the exported function"),
        ("eigenvalues", "custom call lapack_sgeev_ffi", "no TFLite builtin"),
        ("for_tpu", "custom call Eigh", "platforms=['cpu']"),
        ("rbg", "stablehlo.rng_bit_generator", "threefry2x32"),
    ],
)
def test_a_refusal_has_the_op_its_line_and_a_remedy(name, op, words, file_of, out):
    with pytest.raises(converter.ConverterError, match=r"at make_exports\.py:\d+") as caught:
        converter.convert(file_of(name), out)
    assert caught.value.op == op
    assert words in str(caught.value)
    assert not out.exists()


@pytest.mark.parametrize(
    ("name", "ops"),
    [
        ("upsampled", {"RESIZE_BILINEAR": 1}),
        ("attention", {"BATCH_MATMUL": 2, "SOFTMAX": 1, "TRANSPOSE": 4}),
    ],
)
def test_a_layer_of_jax_becomes_its_builtins(name, ops, file_of, out):
    found = converter.convert(file_of(name), out).ops
    assert {op: found.get(op) for op in ops} == ops
    assert "FULLY_CONNECTED" not in found


def test_a_scan_takes_each_form_of_a_recurrent_layer(file_of, out):
    call = {"x": np.random.default_rng(0).standard_normal((2, 9, 6), np.float32)}
    answers = []
    for rnn, op in {"loop": "WHILE", "unroll": "CONCATENATION", "fused": FUSED}.items():
        ops = converter.convert(file_of("lstm"), out, rnn=rnn, batch_size=2).ops
        assert ops.keys() & {"WHILE", "CONCATENATION", FUSED} == {op}
        # The row that a step reads needs no clamp.
        assert "MINIMUM" not in ops
        answers += on_xnnpack(out, [call])[0].values()
    np.testing.assert_allclose(answers[1:], [answers[0]] * 2, atol=1e-5)


def test_float_weights_are_not_taken_for_stored_integers(file_of):
    program = JaxSource(file_of("dense")).lower(Options())
    (layer,) = (node for node in program.nodes if node.op == "FULLY_CONNECTED")
    assert not comes_from_bytes(layer.operands[1].constant)
