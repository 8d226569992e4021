"""Functions that were saved on the model's objects."""

import numpy as np
import pytest

from converter.errors import ConverterError
from converter.frontends.tensorflow.format import load
from converter.ir.types import F32, I32


def call_of(model, entry):
    return model.graph.nodes[next(iter(entry.outputs.values())).ref.node]


def test_names_and_traces(copy_of):
    names = load(copy_of("module")).exported_names
    assert list(names) == ["double", "encode", "score", "decoder.step"]
    assert [str(trace) for trace in names["double"]] == ["(x=float32[3])", "(x=int32[3])"]


def test_an_exported_function_shares_the_signatures_variables(copy_of):
    model = load(copy_of("module"))
    exported, signature = model.exported("encode"), model.signature("encode")
    assert call_of(model, exported).inputs[1:] == call_of(model, signature).inputs[1:]
    assert call_of(model, exported).inputs[0] != call_of(model, signature).inputs[0]


def test_structures_are_flattened_and_the_inference_trace_is_taken(copy_of):
    model = load(copy_of("module"))
    entry = model.exported("decoder.step")
    assert {key: (each.dtype, each.shape) for key, each in entry.inputs.items()} == {
        "state_extra_0": (F32, (-1, 4)),
        "state_extra_1": (I32, ()),
        "state_hidden": (F32, (-1, 4)),
    }
    assert list(entry.outputs) == ["hidden", "sums_0", "sums_1"]
    call = call_of(model, entry)
    [trace] = [t for t in model.exported_names["decoder.step"] if "training=False" in str(t)]
    assert call.attrs["f"].name == trace.function
    assert [model.graph.nodes[ref.node].op for ref in call.inputs[3:]] == ["VarHandleOp", "Const"]
    assert model.variable(call.inputs[3].node).shape == (4, 4)


def test_a_trace_is_picked_by_number(copy_of):
    model = load(copy_of("module"))
    entry = model.exported("double@1")
    assert (entry.key, entry.inputs["x"].dtype) == ("double", I32)
    assert list(entry.outputs) == ["output_0", "output_1"]
    for request in ("double", "double@2", "double@x"):
        with pytest.raises(ConverterError, match=r"double@1 \(x=int32\[3\]\)"):
            model.exported(request)


@pytest.mark.parametrize(("name", "choices"), [("module", "double, encode"), ("v1_text", "none")])
def test_a_wrong_name_lists_the_choices(copy_of, name, choices):
    with pytest.raises(ConverterError, match=f"Exported names: {choices}"):
        load(copy_of(name)).exported("decoder")


@pytest.mark.tensorflow
def test_captures_and_keys_without_any_signature(tmp_path):
    import tensorflow as tf

    (tmp_path / "words.txt").write_text("a\n")
    root = tf.Module()
    root.asset = tf.saved_model.Asset(str(tmp_path / "words.txt"))
    root.fixed = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [2]), -1)
    root.mutable = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, 0.0)
    root.mutable.insert(np.array([7]), [0.5])

    pair = tf.TensorSpec([], tf.int32), tf.TensorSpec([2], tf.int32)

    @tf.function(input_signature=[pair, tf.TensorSpec([1], tf.int64, "Wide")])
    def find(pair, wide):
        return root.asset.asset_path, root.fixed.lookup(pair[1]), root.mutable.lookup(wide)

    root.find = find
    tf.saved_model.save(root, tmp_path / "plain", signatures={})
    tf.saved_model.save(tf.saved_model.load(tmp_path / "plain"), tmp_path / "resaved", {})
    tf.saved_model.save(root, tmp_path / "signed", find)
    expected = load(tmp_path / "signed").signature("serving_default")

    for name in ("plain", "resaved"):
        model = load(tmp_path / name)
        entry = model.exported("find")
        if name == "plain":
            assert list(entry.inputs) == list(expected.inputs)
        assert list(entry.outputs) == list(expected.outputs)
        captures = [ref.node for ref in call_of(model, entry).inputs[3:]]
        [(keys, values)] = filter(None, map(model.table, captures))
        assert (keys.load().tolist(), values.load().tolist()) == ([7], [0.5])
        assert [path.name for path in map(model.asset, captures) if path] == ["words.txt"]
        initializers = [model.graph.nodes[n] for n in model.graph.nodes["NoOp"].controls]
        assert any(ref.node in captures for node in initializers for ref in node.inputs[:1])
