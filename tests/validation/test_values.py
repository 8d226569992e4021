"""Sound files pass, and each kind of wrong one is caught and explained."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import converter
from converter.errors import ConverterError, UsageError
from converter.ir.types import F32, I32
from converter.validation.bounds import Bound, error_and_sqnr
from tests.support.small_programs import edited, file_of, program_of

STEP = "decoder.step"


def ops(model, graph, name):
    code = getattr(schema.BuiltinOperator, name)
    return [x for x in graph.operators if model.operatorCodes[x.opcodeIndex].builtinCode == code]


def weights(model, graph, op, dtype=np.float32):
    buffer = model.buffers[graph.tensors[op.inputs[1]].buffer]
    buffer.data = buffer.data.copy()
    return buffer.data.view(dtype)


def statuses(report):
    return {check.name: check.status for check in report.checks}


@pytest.mark.parametrize(
    "name", ["convnet", "transformer", "lstm", "counter", "vocabulary", "v1_text", "module"]
)
def test_a_sound_file_passes_against_the_lowering_and_tensorflows_answers(converted, name):
    model = converted(name)
    lowered = model.validate()
    assert (lowered.verdict, lowered.reference) == ("passed", "unoptimized")
    recorded = converter.validate(model.path, against=model.recording, runtime="litert")
    assert (recorded.verdict, recorded.reference) == ("passed", "recording")
    assert all(output.sqnr_db > 80 and output.max_error < 1e-4 for output in recorded.outputs)


@pytest.mark.parametrize("strip_names", [False, True])
@pytest.mark.parametrize("value", [3.0, np.nan])
def test_a_changed_weight_is_traced_to_its_op(converted, value, strip_names):
    def change(model, graph):
        weights(model, graph, ops(model, graph, "DEPTHWISE_CONV_2D")[0])[5] = value

    report = converted("convnet", strip_names=strip_names).edit(change).validate()
    assert (report.ok, report.verdict) == (False, "failed")
    assert report.first_divergence.op == "DEPTHWISE_CONV_2D"
    assert ("NaN" in report.outputs[0].detail) == np.isnan(value)
    if not strip_names:
        assert report.first_divergence.name == "model/depthwise_conv2d/depthwise"
        assert report.layers[0].sqnr_db > 80 > report.layers[1].sqnr_db


def test_a_dropped_activation_is_traced_to_its_op(converted):
    def change(model, graph):
        ops(model, graph, "CONV_2D")[1].builtinOptions.fusedActivationFunction = 0

    error = converted("convnet").edit(change).validate().error()
    assert (error.op, error.node) == ("CONV_2D", "model/conv2d_1/Conv2D")


def test_swapped_outputs_are_named(converted):
    def change(model, graph):
        first, second = model.signatureDefs[0].outputs
        first.tensorIndex, second.tensorIndex = second.tensorIndex, first.tensorIndex

    model = converted("module", exported_name="double@0").edit(change)
    report = model.validate(exported_name="double@0")
    details = {output.name: output.detail for output in report.outputs}
    assert details["output_0"] == "in call 0 it holds what output_1 should"


def test_state_that_leaks_shows_when_a_call_is_repeated(converted, tmp_path):
    model, x = converted("counter", signature="add"), np.ones(2, F32)
    stateless = {
        f"{n}/add/{key}": a
        for n in (0, 1)
        for key, a in [("in/x", x), ("out/total", np.add(x, [1, 2]))]
    }
    np.savez(tmp_path / "calls.npz", **{key: a.astype(F32) for key, a in stateless.items()})
    report = converter.validate(model.path, against=tmp_path / "calls.npz")
    assert "state is at fault" in report.outputs[0].detail


def test_made_up_calls_have_two_sizes_and_can_be_replayed(converted, tmp_path):
    model, recording = converted("transformer"), tmp_path / "calls.npz"
    assert model.validate(record=recording).calls == 3
    first, second, again = (np.load(recording)[f"{n}/serving_default/in/tokens"] for n in range(3))
    assert all(np.not_equal(first.shape, second.shape))
    assert np.array_equal(first, again)
    assert converter.validate(model.path, against=recording).verdict == "passed"


def test_samples_serve_the_signatures_that_they_fit(converted, tmp_path):
    model = converted("module", signature="encode", exported_name=STEP)
    np.savez(tmp_path / "x.npz", x=np.full((2, 80), 7.0))
    assert model.validate(inputs=tmp_path / "x.npz", record=tmp_path / "calls.npz").ok
    assert (np.load(tmp_path / "calls.npz")["2/encode/in/x"] == 7).all()
    np.savez(tmp_path / "x.npz", other=1)
    with pytest.raises(ConverterError, match="lacks the input"):
        model.validate(inputs=tmp_path / "x.npz")


@pytest.mark.parametrize(
    "options",
    [
        {"quantize": "float16"},
        {"quantize": "dynamic"},
        {"quantize": "int8"},
        {"quantize": "int8", "input_type": "uint8", "output_type": "int8"},
    ],
    ids=str,
)
def test_a_quantized_file_passes_and_a_wrong_one_does_not(converted, tmp_path, options):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).uniform(0, 255, (16, 16, 16, 3)))
    model = converted("convnet", calibration=tmp_path / "x.npy", **options)
    report = model.validate()
    assert report.verdict == "passed"
    assert report.outputs[0].sqnr_db > report.min_sqnr_db

    def change(model, graph):
        for op in ops(model, graph, "CONV_2D"):
            op.builtinOptions.fusedActivationFunction = schema.ActivationFunctionType.RELU_N1_TO_1

    assert model.edit(change).validate(inputs=tmp_path / "x.npy").verdict == "failed"


def test_a_given_bound_replaces_the_default(converted):
    model = converted("convnet", quantize="float16")
    assert [model.validate(tolerance=t).ok for t in (1e-6, 0.1)] == [False, True]
    assert [model.validate(min_sqnr=db).ok for db in (150, 20)] == [False, True]


def test_random_outputs_are_not_a_pass(out, tmp_path):
    def body(b, x):
        return [b.ADD(x, b.RANDOM_UNIFORM(np.array([2], I32))), b.ADD(x, x)]

    out.write_bytes(file_of(program_of(body, x=(F32, [2]))))
    arrays = {"in/x": [1, 2], "out/y0": [1.5, 2.5], "out/y1": [2, 4]}
    np.savez(
        tmp_path / "r.npz",
        **{f"0/serving_default/{k}": np.array(x, F32) for k, x in arrays.items()},
    )
    report = converter.validate(out, against=tmp_path / "r.npz")
    assert [output.status for output in report.outputs] == ["skipped", "passed"]
    assert (report.ok, report.verdict) == (True, "incomplete")


def test_an_op_without_a_kernel_is_not_a_pass(converted):
    def change(model, graph):
        code = model.operatorCodes[ops(model, graph, "SOFTMAX")[0].opcodeIndex]
        code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.CUSTOM
        code.customCode, code.version = "Mine", 1

    report = converted("mlp").edit(change).validate()
    assert (report.ok, statuses(report)["values"]) == (False, "could not run")
    assert "Mine" in str(report)


def test_without_a_reference_values_are_not_a_pass(converted):
    report = converter.validate(converted("mlp").path)
    assert statuses(report) == {"structure": "passed", "values": "skipped"}
    assert report.verdict == "incomplete"


def test_a_file_without_signatures_is_matched_by_its_tensors(converted):
    model = converted("v1_text")
    model.path.write_bytes(edited(model.path.read_bytes(), signatureDefs=[]))
    assert model.validate().verdict == "passed"


def test_a_cut_file_needs_its_flags(converted):
    cut = {"input_tensor": "a=re_lu/Relu", "output_tensor": "b=re_lu_1/Relu6"}
    model = converted("convnet", batch_size=2, **cut)
    assert statuses(model.validate())["signatures"] == "failed"
    assert model.validate(**cut).verdict == "passed"


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"operatorCodes_0_version": 9}, "its version is 9"),
        ({"subgraphs_0_operators_0_builtinOptions_strideW": 2}, "its operands give"),
        ({"subgraphs_0_operators_0_inputs": [0]}, "operands or options are invalid"),
        ({"signatureDefs_0_inputs_0_name": "other"}, "are other in the file, but x"),
        ({"signatureDefs_0_signatureKey": "other"}, "no signature or function other"),
    ],
)
def test_faults_of_structure_are_named(converted, change, fault):
    model = converted("convnet")
    model.path.write_bytes(edited(model.path.read_bytes(), **change))
    report = model.validate()
    assert fault in str(report)
    assert (report.verdict, statuses(report)["values"]) == ("failed", "could not run")


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({}, "no named arrays"),
        ({"x": 1}, "is not named like"),
        ({"1/serving_default/in/x": 1}, "not numbered"),
        ({"0/serving_default/in/x": np.array([{}])}, "pickled"),
        ({"0/serving_default/in/x": np.zeros(1, "M8[s]")}, "neither numbers nor strings"),
    ],
)
def test_a_damaged_recording_is_refused(converted, tmp_path, arrays, cause):
    np.savez(tmp_path / "r.npz", **arrays)
    with pytest.raises(ConverterError, match=cause):
        converter.validate(converted("v1_text").path, against=tmp_path / "r.npz")


@pytest.mark.parametrize(("other", "status"), [("counter", "could not run"), ("mlp", "failed")])
def test_another_models_recording_is_not_a_pass(converted, other, status):
    recording = converted(other).recording
    report = converter.validate(converted("v1_text").path, against=recording)
    assert (report.ok, statuses(report)["values"]) == (False, status)


@pytest.mark.parametrize(
    "options",
    [{"tolerance": -1}, {"runtime": "x"}, {"record": "r.npz"}, {"against": "tensorflow"}, {"x": 1}],
)
def test_wrong_usage(options):
    with pytest.raises(UsageError):
        converter.validate("model.tflite", **options)


def test_the_bound_grows_with_a_value_and_with_the_rms():
    expected = np.array([0, 3, 4, np.inf, np.nan], F32)  # the RMS of the finite ones is 2.887
    assert Bound(0.1).count_wrong(expected, expected + np.array([0.28, 0.58, 0, 0, 0], F32)) == 0
    assert Bound(0.1).count_wrong(expected, expected + np.array([0.30, 0.60, 0, 0, 0], F32)) == 2
    assert error_and_sqnr(np.array([3.0, 4.0]), np.array([3.0, 4.5])) == (0.5, 20.0)


def test_the_layers_of_a_sound_file_all_agree(converted):
    layers = converted("transformer").validate(by_layer=True).layers
    assert len(layers) > 10
    assert min(layer.sqnr_db for layer in layers) > 80


def test_a_fused_lstm_passes_only_if_it_was_asked_for(converted):
    model = converted("lstm", rnn="fused", batch_size=1)
    assert model.validate(rnn="fused").verdict == "passed"
    assert model.validate().first_divergence.op == "UNIDIRECTIONAL_SEQUENCE_LSTM"
