"""Meta graphs, signatures, functions and nodes."""

import pytest
from google.protobuf.json_format import ParseDict

from converter.errors import ConverterError
from converter.frontends.tensorflow.format import Endpoint, Ref, TfNode, load
from converter.ir.types import F32, I32, I64


def test_signature(copy_of):
    model = load(copy_of("mlp"))
    assert model.signature_keys == ["serve", "serving_default"]
    entry = model.signature("serving_default")
    x = Endpoint(Ref("serving_default_x", 0), "serving_default_x:0", F32, (-1, 12))
    assert entry.inputs == {"x": x}
    assert entry.outputs["output_0"].shape == (-1, 4)
    with pytest.raises(ConverterError, match="Signatures: serve, serving_default"):
        model.signature("__saved_model_init_op")


def test_a_signature_may_omit_types_and_hold_sparse_tensors(copy_of, editing):
    folder = copy_of("mlp")
    with editing(folder) as meta:
        signature = meta.signature_def["odd"]
        signature.inputs["x"].name = "serve_x"
        sparse = signature.outputs["s"].coo_sparse
        sparse.values_tensor_name = sparse.indices_tensor_name = "serve_x:0"
        sparse.dense_shape_tensor_name = "serve_x:0"
    entry = load(folder).signature("odd")
    assert entry.inputs["x"] == Endpoint(Ref("serve_x", 0), "serve_x", None, None)
    assert list(entry.outputs) == ["s_indices", "s_values", "s_dense_shape"]


def test_tags(copy_of):
    folder = copy_of("v1_text")
    model = load(folder)
    assert (model.tags, model.all_tags) == (["serve"], [["serve"], ["gpu", "train"]])
    assert load(folder, ["train", "gpu"]).signature_keys == []
    with pytest.raises(ConverterError, match="--tags serve, --tags gpu,train"):
        load(folder, ["train"])


def test_init_ops_and_assets_in_both_conventions(copy_of):
    old, new = load(copy_of("v1_text")), load(copy_of("vocabulary"))
    assert (old.init_nodes, new.init_nodes) == (["init_1"], ["NoOp"])
    assert old.assets == [old.asset("notes")] == [old.path / "assets/notes.txt"]
    assert new.assets == [new.asset("asset_path_initializer")] == [new.path / "assets/words.txt"]
    assert old.asset("x") is None


def add_function(meta, nodes, result):
    signature = {
        "name": "f",
        "input_arg": [{"name": "x", "type": "DT_FLOAT"}],
        "output_arg": [{"name": "y", "type": "DT_FLOAT"}],
    }
    fields = {"signature": signature, "node_def": nodes, "ret": {"y": result}}
    ParseDict(fields, meta.graph_def.library.function.add())


def test_named_outputs_become_flat_positions(copy_of, editing):
    folder = copy_of("counter")
    nodes = [
        {"name": "top", "op": "TopKV2", "input": ["x", "x"], "attr": {"T": {"type": "DT_FLOAT"}}},
        {"name": "rows", "op": "Unpack", "input": ["x"], "attr": {"num": {"i": 3}}},
        {"name": "own", "op": "Own", "input": ["top:indices:0", "rows:output:2", "^top"]},
    ]
    outputs = [{"name": "a", "type": "DT_INT64", "number_attr": "N"}, {"name": "b", "type": 1}]
    count = {"name": "N", "type": "int", "default_value": {"i": 2}}
    with editing(folder) as meta:
        meta.meta_info_def.stripped_op_list.op.add(name="Own", output_arg=outputs, attr=[count])
        add_function(meta, nodes, "own:b:0")
    function = load(folder).function("f")
    own, top = function.nodes["own"], function.nodes["top"]
    assert (own.inputs, own.controls) == ((Ref("top", 1), Ref("rows", 2)), ("top",))
    assert function.results == [Ref("own", 2)]
    assert (own.output_dtypes, own.is_tensorflow_op) == ([I64, I64, F32], False)
    assert (top.output_dtypes, top.is_tensorflow_op) == ([F32, I32], True)
    assert top.to_proto().attr["sorted"].b is True
    assert function.nodes["x"].output_dtypes == [F32]


@pytest.mark.parametrize("result", ["gone:y:0", "n:z:0", "n:y:1", "n:y:0:0", ""])
def test_a_dangling_reference_matters_only_where_it_is_needed(copy_of, editing, result):
    folder = copy_of("counter")
    with editing(folder) as meta:
        add_function(meta, [{"name": "n", "op": "Neg", "input": ["x"]}], result)
    model = load(folder)
    with pytest.raises(ConverterError, match="damaged"):
        model.function("f")


def test_attributes_of_the_wrong_kind_and_wrong_input_counts_are_refused(copy_of, editing):
    folder = copy_of("counter")
    attr = {"transpose_a": {"s": "AA=="}, "transpose_b": {"list": {}}, "T": {"type": "DT_QINT8"}}
    with editing(folder) as meta:
        ParseDict({"name": "m", "op": "MatMul", "attr": attr}, meta.graph_def.node.add())
    node = load(folder).graph.nodes["m"]
    assert (node.type_name("T"), node.attrs["T"].name) == ("qint8", "int8")
    for name in ("transpose_a", "transpose_b"):
        with pytest.raises(ConverterError, match="not a bool"):
            node.attrs[name]
    with pytest.raises(ConverterError, match="0 inputs, and takes 2"):
        node.check_inputs()


@pytest.mark.parametrize(("producer", "shape"), [(21, None), (22, ())])
def test_an_early_placeholder_without_dimensions_has_any_shape(copy_of, editing, producer, shape):
    folder = copy_of("counter")
    with editing(folder) as meta:
        meta.graph_def.versions.producer = producer
        meta.graph_def.node.add(name="p", op="Placeholder").attr["shape"].shape.SetInParent()
    assert load(folder).graph.nodes["p"].attrs["shape"] == shape


def test_a_node_made_by_hand_has_its_defaults():
    node = TfNode("c", "Conv2D", [], attrs={"T": F32})
    assert (node.attrs["dilations"], node.attrs["data_format"]) == ([1, 1, 1, 1], "NHWC")
    assert (node.type_name("T"), node.is_stateful) == ("float32", False)
    assert TfNode("r", "RandomUniform", []).is_stateful
    assert "padding" not in node.attrs
    assert node.attrs.get("padding") is None
    with pytest.raises(ConverterError, match="padding is missing"):
        node.attrs["padding"]
