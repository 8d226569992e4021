"""`convert validate` and `convert --validate`."""

import json

import numpy as np
import pytest

import converter
from converter.cli.main import execute
from converter.errors import ConverterError


def test_exit_status_and_json(converted, capsys):
    model = converted("convnet", quantize="float16")
    words = ["validate", str(model.path), "--against", str(model.recording)]
    assert execute(words) == 0
    assert "serving_default/output_0 passed: largest error" in capsys.readouterr().out
    assert execute([*words, "--tolerance", "1e-7", "--json"]) == 1
    document = json.loads(capsys.readouterr().out)
    assert (document["ok"], document["outputs"][0]["status"]) == (False, "failed")
    assert "values differ" in document["error"]["message"]
    assert execute([*words, "--inputs", "x.npz"]) == 2


def test_a_truncated_file_is_refused(converted, capsys):
    path = converted("v1_text").path
    path.write_bytes(path.read_bytes()[:300])
    assert execute(["validate", str(path)]) == 1
    assert "damaged" in capsys.readouterr().err


def test_a_conversion_is_checked_with_its_own_options(converted, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(5, 16, 16, 3)))
    options = {"quantize": "int8", "input_type": "int8", "calibration": tmp_path / "x.npy"}
    options |= {"output_tensor": "re_lu_1/Relu6", "batch_size": 1}
    report = converted("convnet", validate=True, against="unoptimized", **options).report
    assert (report.validation.verdict, report.validation.calls) == ("passed", 6)
    assert report.validation.model == report.out


def test_a_conversion_that_fails_it_keeps_the_earlier_file(converted, out):
    other = converted("mlp").recording
    earlier = out.read_bytes()
    with pytest.raises(ConverterError, match="validation failed"):
        converted("v1_text", validate=True, against=other)
    assert out.read_bytes() == earlier
    assert list(out.parent.iterdir()) == [out]


def test_damage_anywhere_gives_a_report_or_a_converter_error(converted):
    model = converted("v1_text")
    content, random = model.path.read_bytes(), np.random.default_rng(0)
    outcomes = set()
    for _ in range(150):
        damaged = bytearray(content)
        damaged[random.integers(len(content))] = random.choice([0, 1, 3, 127, 255])
        model.path.write_bytes(damaged)
        try:
            outcomes.add(converter.validate(model.path, against=model.recording).verdict)
        except ConverterError:
            outcomes.add("refused")
    assert {"failed", "refused"} <= outcomes
