"""`convert inspect`."""

import json

import pytest

import converter
from converter.cli.main import execute
from converter.ir import Constant
from tests.support.models import calls, node, saved_model, write_graph


def test_a_saved_model(capsys):
    assert execute(["inspect", str(saved_model("module")), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["kind"], found["tags"], found["converts"]) == ("saved_model", ["serve"], True)
    assert [signature["key"] for signature in found["signatures"]] == ["encode", "score"]
    assert found["exported_names"]["double"] == ["(x=float32[3])", "(x=int32[3])"]
    assert {"name": "weights", "type": "float32[80,4]"} in found["variables"]
    assert found["ops"]["MatMul"] == 2


def test_assets_and_ops_inside_loops_are_listed():
    assert converter.inspect(saved_model("vocabulary")).assets[0].startswith("assets/")
    assert converter.inspect(saved_model("lstm")).ops["TensorListGetItem"]


def test_a_model_that_does_not_convert_says_why(tmp_path):
    model = write_graph(tmp_path, node("y", "MatrixLogarithm", "x"))
    description = converter.inspect(model, html=tmp_path / "page.html")
    assert not description.converts
    assert "converts: no\n  node y (MatrixLogarithm)" in str(description)
    assert "It does not convert" in (tmp_path / "page.html").read_text()


def test_bytes_and_work_by_layer(out):
    converter.convert(saved_model("convnet"), out, signature="serving_default")
    layers = [x for x in converter.inspect(out).layers if x.multiply_adds]
    assert [(x.op, x.weight_bytes, x.multiply_adds) for x in layers] == [
        ("CONV_2D", 4 * (27 * 8 + 8), 16 * 16 * 27 * 8),
        ("DEPTHWISE_CONV_2D", 4 * (9 * 8 + 8), 7 * 7 * 9 * 8),
        ("CONV_2D", 4 * (72 * 16 + 16), 7 * 7 * 72 * 16),
        ("FULLY_CONNECTED", 4 * (16 * 5 + 5), 16 * 5),
    ]


def test_quantization_and_versions_without_loading_weights(out, monkeypatch):
    samples = [inputs for _, inputs, _ in calls("mlp")]
    report = converter.convert(
        saved_model("mlp"), out, quantize="int8", calibration=lambda: samples
    )
    monkeypatch.setattr(Constant, "load", lambda _: pytest.fail("a weight was loaded"))
    description = converter.inspect(out)
    assert description.min_runtime_version == report.min_runtime_version == "2.17.0"
    assert ("FULLY_CONNECTED", 12) in [(x.op, x.version) for x in description.ops]
    assert ("int8[32,12]", 32) in [(x.type, len(x.scales)) for x in description.quantized_tensors]


def test_a_custom_ops_attributes(tmp_path, out):
    model = write_graph(tmp_path, node("y", "AsString", "x", precision="i: 3"))
    converter.convert(model, out, allow_custom_ops=True)
    assert converter.inspect(out).layers[0].attributes["precision"] == 3


@pytest.mark.parametrize(("name", "cause"), [("cut.tflite", "damaged"), ("net.keras", "damaged")])
def test_other_files_are_refused(name, cause, tmp_path, out):
    converter.convert(saved_model("mlp"), out)
    (tmp_path / name).write_bytes(out.read_bytes()[:500])
    with pytest.raises(converter.ConverterError, match=cause):
        converter.inspect(tmp_path / name)
