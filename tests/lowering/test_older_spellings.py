"""Ops that TensorFlow no longer writes give the answers of those that replaced them."""

import shutil

import pytest

import converter
from converter.frontends.tensorflow.format.protos import message_class
from tests.support.models import assert_answers, calls, saved_model


@pytest.mark.parametrize(
    ("op", "older"),
    [
        ("Const", "HostConst"),
        ("Placeholder", "PlaceholderV2"),
        ("InitializeTableFromTextFileV2", "InitializeTableFromTextFile"),
    ],
)
def test_answers_are_tensorflows(op, older, tmp_path, out):
    folder = shutil.copytree(saved_model("vocabulary"), tmp_path / "model")
    saved = message_class("SavedModel").FromString((folder / "saved_model.pb").read_bytes())
    graph = saved.meta_graphs[0].graph_def
    functions = [message_class("FunctionDef").FromString(each) for each in graph.library.function]
    # The saver is left as it is.
    used = [f for f in functions if "_traced_" not in f.signature.name]
    nodes = [node for body in (graph.node, *(f.node_def for f in used)) for node in body]
    assert op in {node.op for node in nodes}
    for node in nodes:
        node.op = older if node.op == op else node.op
    graph.library.function[:] = [each.SerializeToString() for each in functions]
    (folder / "saved_model.pb").write_bytes(saved.SerializeToString())
    converter.convert(folder, out)
    assert_answers(out, calls("vocabulary"))
