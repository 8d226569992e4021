"""Models that would write files, print, or never end if they were simply run."""

import json
import sys

import pytest

import converter
from converter.cli.main import execute
from converter.validation import loops
from tests.support.models import node, save, write_graph

pytestmark = pytest.mark.tensorflow


def saved_with_print(folder, stream):
    import tensorflow as tf

    def function(x):
        tf.print("printed", output_stream=stream)
        return x + 1

    save(folder, function, tf.TensorSpec([2]))
    return folder


def test_a_function_that_prints_to_a_file_is_kept_from_tensorflow(tmp_path, out):
    model = saved_with_print(tmp_path / "model", f"file://{tmp_path}/written")
    report = converter.convert(model, out, validate=True).validation
    assert (report.verdict, report.reference) == ("passed", "unoptimized")
    assert "(PrintV2) could write files" in str(report)
    assert not converter.validate(out, model, against="tensorflow").ok
    assert not (tmp_path / "written").exists()


@pytest.mark.parametrize(("controls", "reference"), [(["^w"], "unoptimized"), ([], "tensorflow")])
def test_only_nodes_that_would_run_count(tmp_path, out, controls, reference):
    text = f'tensor {{ dtype: DT_STRING tensor_shape {{}} string_val: "{tmp_path}/written" }}'
    name = node("name", "Const", T=None, dtype="type: DT_STRING", value=text)
    writer = node("w", "WriteFile", "name", "name", T=None)
    converter.convert(write_graph(tmp_path / "plain", node("y", "Sin", "x")), out)
    model = write_graph(tmp_path / "model", name, writer, node("y", "Sin", "x", *controls))
    assert converter.validate(out, model).reference == reference
    assert not (tmp_path / "written").exists()


def test_what_a_model_prints_stays_out_of_the_json(tmp_path, out, capfd):
    model = saved_with_print(tmp_path / "model", sys.stdout)
    assert execute(["--saved-model", str(model), "--out", str(out), "--validate", "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["validation"]["reference"] == "tensorflow"


def test_an_endless_loop_is_given_to_no_runtime(tmp_path, out, monkeypatch):
    import tensorflow as tf

    def function(x):
        return tf.while_loop(lambda x: tf.abs(x) >= 0, lambda x: [tf.sin(x)], [x])

    save(tmp_path / "model", function, tf.TensorSpec([]))
    converter.convert(tmp_path / "model", out)
    monkeypatch.setattr(loops, "MOST_OPS", 100)
    report = converter.validate(out, tmp_path / "model", runtime="litert", inputs=lambda: [[1.0]])
    assert not report.ok
    assert "a loop has not ended after 100 ops" in str(report)
