"""`convert inspect`."""

import json

import numpy as np
import pytest

import converter
from converter.cli.main import execute
from converter.ir import Constant, Type
from converter.ir.types import F32, I32
from converter.report.text import size_text
from tests.support.models import calls, node, saved_model, write_graph
from tests.support.small_programs import WEIGHTS, dense, edited, file_of, graph_of, program_of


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


@pytest.mark.parametrize("mode", [None, "float16"])
def test_work_is_that_of_one_call(mode, out):
    converter.convert(saved_model("convnet"), out, quantize=mode)
    description = converter.inspect(out)
    assert description.to_json()["multiply_adds"] == 115_352
    assert "115.4 k multiply-adds" in str(description)


def test_signatures_do_not_add_up(stored):
    program = program_of(
        lambda b, x: b.FULLY_CONNECTED(x, WEIGHTS, None), key="b", into=dense(), x=(F32, [3, 64])
    )
    description = converter.inspect(stored(program))
    assert [x.multiply_adds for x in description.graphs] == [WEIGHTS.size, 3 * WEIGHTS.size]
    assert description.multiply_adds == 3 * WEIGHTS.size


@pytest.mark.parametrize("rnn", ["loop", "fused"])
def test_a_recurrent_layer_counts_for_each_step(rnn, out):
    converter.convert(saved_model("lstm"), out, rnn=rnn, batch_size=1)
    description = converter.inspect(out)
    assert description.multiply_adds == 6 * (4 + 8) * 4 * 8 + 8 * 3
    assert description.multiply_adds == sum(x.multiply_adds for x in description.layers)


@pytest.mark.parametrize(
    ("start", "test", "step", "rounds"),
    [
        (0, lambda b, i, n: b.LESS(i, 7), 2, 4),
        (1, lambda b, i, n: b.GREATER_EQUAL(np.int32(5), i), 1, 5),
        (9, lambda b, i, n: b.LOGICAL_AND(b.GREATER(i, 0), b.GREATER(i, 6)), -1, 3),
        (3, lambda b, i, n: b.LESS(i, 2), 1, 0),
        (0, lambda b, i, n: b.LOGICAL_AND(b.LESS(i, 99), b.LESS(i, n)), 1, None),
    ],
)
def test_a_loop_counts_for_each_round_that_is_known(start, test, step, rounds, stored):
    square = np.ones((4, 4), F32)

    def body(b, x, n):
        types = [Type(I32, ()), n.type, x.type]
        graphs = {
            "cond_subgraph_index": lambda b, i, n, x: test(b, i, n),
            "body_subgraph_index": lambda b, i, n, x: [
                *(b.ADD(i, step), n),
                b.FULLY_CONNECTED(x, square, None),
            ],
        }
        graphs = {role: graph_of(b.program, each, *types) for role, each in graphs.items()}
        return b.emit_all("WHILE", np.int32(start), n, x, out=types, **graphs)[2]

    description = converter.inspect(stored(program_of(body, x=(F32, [1, 4]), n=(I32, []))))
    expected = "at least 16" if rounds is None else 16 * rounds
    assert f", {expected} multiply-adds" in str(description)


@pytest.mark.parametrize("is_flatbuffer", [False, True])
def test_whether_it_converts_for_a_target(is_flatbuffer, tmp_path, out, capsys):
    model = write_graph(tmp_path, node("y", "Unique", "x"))
    if is_flatbuffer:
        model = converter.convert(model, out).out
    assert converter.inspect(model, target="cpu").converts
    assert execute(["inspect", str(model), "--target", "micro"]) == 0
    assert "converts for micro: no\n  node y" in capsys.readouterr().out
    assert "will refuse" in converter.inspect(model, target="gpu").warnings[0]


def test_the_arena_is_that_of_a_conversion(out):
    arena = converter.inspect(saved_model("mlp"), target="micro").arena
    assert arena == converter.convert(saved_model("mlp"), out, target="micro").arena


def test_sizes_read_well():
    assert [*map(size_text, (1, 2, 1000, 999_990))] == ["1 byte", "2 bytes", "1.0 kB", "1.0 MB"]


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


def test_a_small_constant_in_another_file_is_described_without_its_elements(out):
    data = file_of(program_of(lambda b, x: b.TRANSPOSE(x, [1, 0]), x=(F32, [2, 3])))
    out.write_bytes(data)
    assert converter.inspect(out).layers[0].constants == [None, "1, 0"]
    out.write_bytes(edited(data, subgraphs_0_tensors_1_externalBuffer=1))
    assert converter.inspect(out).layers[0].constants == [None, None]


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
