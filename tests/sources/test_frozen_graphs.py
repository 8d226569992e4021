"""Frozen GraphDefs, as text and binary."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter as LiteRT

import converter
from converter.cli.main import execute
from converter.frontends.tensorflow.format.protos import text_to_binary
from tests.support.models import node

FLOAT = "type: DT_FLOAT"
PAIR = "shape { dim { size: -1 } }"
NODES = [
    node("b", "Placeholder", T=None, dtype=FLOAT, shape=PAIR),
    node("a", "Placeholder", T=None, dtype=FLOAT, shape=PAIR),
    node("difference", "Sub", "b", "a"),
    node("square", "Square", "difference"),
    node("negated", "Neg", "difference"),
    node("init", "NoOp", T=None),
]
A, B = np.float32([1, 2]), np.float32([4, 0])


def text(nodes=NODES):
    return "".join(f"node {each}\n" for each in nodes) + "versions { producer: 27 }\n"


@pytest.fixture(params=["binary", "text", "text from Windows"])
def graph(request, tmp_path):
    data = {
        "binary": text_to_binary("GraphDef", text().encode(), "graph"),
        "text": text().encode(),
        "text from Windows": f"# A graph\n{text()}".replace("\n", "\r\n").encode("utf-8-sig"),
    }
    (tmp_path / "net.pb").write_bytes(data[request.param])
    return tmp_path / "net.pb"


def ends(path):
    interpreter = LiteRT(model_path=str(path))
    details = interpreter.get_input_details() + interpreter.get_output_details()
    return [(each["name"], each["shape_signature"].tolist()) for each in details]


def test_the_ends_are_the_placeholders_and_the_unread_nodes(graph, out):
    converter.convert(graph, out)
    assert [name for name, _ in ends(out)] == ["b", "a", "square", "negated"]
    got = LiteRT(model_path=str(out)).get_signature_runner()(a=A, b=B)
    assert {key: x.tolist() for key, x in got.items()} == {"square": [9, 4], "negated": [-3, 2]}
    assert converter.inspect(graph).kind == "graph_def"


def test_the_flags_of_tflite_convert(graph, out):
    flags = ["--input_arrays=a,b", "--output_arrays=difference", "--input_shapes=2:2"]
    flags += ["--enable_v1_converter", f"--graph_def_file={graph}", f"--output_file={out}"]
    assert execute(flags) == 0
    assert ends(out) == [("a", [2]), ("b", [2]), ("difference", [2])]


def test_the_stand_in(graph, out):
    job = converter.TFLiteConverter.from_frozen_graph(
        graph, ["difference"], ["square:0"], {"difference": [3]}
    )
    out.write_bytes(job.convert())
    assert ends(out) == [("difference", [3]), ("square", [3])]


def test_a_graph_with_variables_is_not_frozen(tmp_path, out):
    weights = node("w", "VariableV2", T=None, dtype=FLOAT, shape="shape { dim { size: 2 } }")
    (tmp_path / "graph.pbtxt").write_text(text([NODES[0], weights, node("y", "Mul", "b", "w")]))
    with pytest.raises(converter.ConverterError, match="not frozen"):
        converter.convert(tmp_path / "graph.pbtxt", out)


@pytest.mark.tensorflow
def test_tensorflow_is_the_reference(graph, out):
    assert converter.convert(graph, out, validate=True).validation.reference == "tensorflow"


def test_the_stand_in_keeps_a_placeholder_that_nothing_needs(tmp_path, out):
    (tmp_path / "graph.pbtxt").write_text(text([*NODES[:2], node("y", "Neg", "a")]))
    job = converter.TFLiteConverter.from_frozen_graph(tmp_path / "graph.pbtxt", ["b", "a"], ["y"])
    out.write_bytes(job.convert())
    assert [name for name, _ in ends(out)] == ["b", "a", "y"]


def test_a_lone_placeholder_with_a_default_is_the_input(tmp_path, out):
    pair = "tensor { dtype: DT_FLOAT tensor_shape { dim { size: 2 } } }"
    nodes = [
        node("zeros", "Const", T=None, dtype=FLOAT, value=pair),
        node("x", "PlaceholderWithDefault", "zeros", T=None, dtype=FLOAT, shape=PAIR),
        node("y", "Neg", "x"),
    ]
    (tmp_path / "graph.pbtxt").write_text(text(nodes))
    converter.convert(tmp_path / "graph.pbtxt", out)
    assert LiteRT(model_path=str(out)).get_signature_runner()(x=A)["y"].tolist() == [-1, -2]


def test_a_switch_of_tflite_convert_may_be_off(tmp_path, out, capsys):
    (graph := tmp_path / "graph.pbtxt").write_text(text())
    flags = [f"--graph_def_file={graph}", f"--output_file={out}", "--post_training_quantize=False"]
    assert execute([*flags, "--output_format=TFLITE", "--dump_graphviz_dir=drawings"]) == 0
    assert "quantized:" not in capsys.readouterr().out
    assert execute([*flags, "--output_format=GRAPHVIZ_DOT"]) == 2
