"""Custom ops, Select TF ops, and functions that stand for one op."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter as LiteRT
from flatbuffers import flexbuffers

import converter
from converter.tflite.reader import read
from tests.support.models import call, function, node, save, write_graph

X = np.array([1, 2], np.float32)
WARP = """op {
    name: "Warp"
    input_arg { name: "x" type_attr: "T" }
    output_arg { name: "y" type_attr: "T" }
    attr { name: "T" type: "type" }
    attr { name: "gain" type: "float" default_value { f: 0.5 } }
    attr { name: "taps" type: "list(int)" }
    attr { name: "weights" type: "list(float)" }
    attr { name: "mode" type: "string" }
    attr { name: "names" type: "list(string)" }
    attr { name: "flags" type: "list(bool)" }
    attr { name: "kinds" type: "list(type)" }
    attr { name: "wraps" type: "bool" }
}"""
ATTRIBUTES = {
    "taps": "list { i: 3 i: -70000 }",
    "weights": "list { f: 0.25 }",
    "mode": 's: "near"',
    "names": 'list { s: "a" s: "bc" }',
    "flags": "list { b: true b: false }",
    "kinds": "list { type: DT_INT32 type: DT_INT8 }",
    "wraps": "b: true",
    "_output_shapes": "list { shape { dim { size: 2 } } }",
}


@pytest.fixture
def warp(tmp_path):
    return write_graph(
        tmp_path, node("w", "Warp", "x", **ATTRIBUTES), node("y", "Neg", "w"), ops=WARP
    )


def custom_node(source):
    nodes = [node for node in read(source).program.nodes if node.op == "CUSTOM"]
    # TensorFlow's converter may leave these in.
    [found] = [node for node in nodes if node.options["custom_code"] != "FlexIdentity"]
    return found


def test_attributes_become_a_map_with_their_defaults(warp, out):
    report = converter.convert(warp, out, allow_custom_ops=True, allow_flex=True)
    assert (report.custom_ops, report.signatures[0].outputs[0].shape) == (["Warp"], [2])
    assert flexbuffers.Loads(custom_node(out).options["custom_options"]) == {
        "T": 0,
        "gain": 0.5,
        "taps": [3, -70000],
        "weights": [0.25],
        "mode": "near",
        "names": ["a", "bc"],
        "flags": [True, False],
        "kinds": [2, 9],
        "wraps": True,
    }


def test_the_users_kernel_runs_and_a_missing_one_is_named(warp, out):
    converter.convert(warp, out, allow_custom_ops=True)
    kernels = {"Warp": lambda x, gain, **_: x * gain}
    run = converter.Interpreter(model_path=out, custom_ops=kernels).get_signature_runner()
    assert run(x=X)["y"].tolist() == [-0.5, -1]
    with pytest.raises(converter.ConverterError, match="Warp"):
        converter.Interpreter(model_path=out).get_signature_runner()(x=X)


@pytest.mark.parametrize("options", [{}, {"allow_flex": True}])
def test_a_foreign_op_needs_its_flag(warp, out, options):
    with pytest.raises(converter.ConverterError, match=r"(?s)Warp.*--allow-custom-ops"):
        converter.convert(warp, out, **options)


def test_a_write_to_a_reference_is_not_handed_to_a_foreign_kernel(tmp_path, out):
    """The kernel would change a copy, and the variable would stay as it is."""
    pair = "shape { dim { size: 2 } }"
    variable = node("v", "VariableV2", T=None, dtype="type: DT_FLOAT", shape=pair)
    first = node("first", "Assign", "v", "x")
    update = node("y", "ApplyProximalGradientDescent", "first", "x", "x", "x", "x")
    model = write_graph(tmp_path, variable, first, update)
    with pytest.raises(converter.ConverterError, match="ApplyProximalGradientDescent"):
        converter.convert(model, out, allow_flex=True)


@pytest.mark.parametrize(("is_fusable", "ops"), [("true", {"Fancy": 1}), ("false", {"SIN": 1})])
def test_a_function_becomes_an_op_only_if_it_says_so(is_fusable, ops, tmp_path, out):
    claim = f"""attr {{ key: "_implements" value {{ func {{
        name: "Fancy"
        attr {{ key: "tfl_fusable_op" value {{ b: {is_fusable} }} }}
        attr {{ key: "order" value {{ i: 3 }} }}
    }} }} }}"""
    library = [function("f", "s:y:0", node("s", "Sin", "x"), attr=claim)]
    assert (
        converter.convert(write_graph(tmp_path, call("y", "f", "x"), functions=library), out).ops
        == ops
    )
    if "Fancy" in ops:
        assert flexbuffers.Loads(custom_node(out).options["custom_options"]) == {"order": 3}


@pytest.mark.tensorflow
@pytest.mark.parametrize("flag", ["allow_custom_ops", "allow_flex"])
def test_the_layout_is_that_of_tensorflows_converter(flag, tmp_path, out):
    import tensorflow as tf
    from tensorflow.core.framework.node_def_pb2 import NodeDef

    def ngrams(x):
        texts = {"separator": " ", "left_pad": "<", "right_pad": ">"}
        options = {"ngram_widths": [1, 2], "pad_width": 1, "preserve_short_sequences": True}
        return tf.raw_ops.StringNGrams(data=x, data_splits=[0, 3], **texts, **options)[0]

    # TensorFlow's converter takes only some of its ops as Select TF ops.
    function = (
        ngrams if flag == "allow_custom_ops" else lambda x: tf.strings.to_hash_bucket_fast(x, 7)
    )
    save(tmp_path, function, tf.TensorSpec([3], tf.string, "x"))
    reference = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path))
    reference.allow_custom_ops = flag == "allow_custom_ops"
    if flag == "allow_flex":
        reference.target_spec.supported_ops = [tf.lite.OpsSet.SELECT_TF_OPS]
    converter.convert(tmp_path, out, **{flag: True})
    ours, theirs = (custom_node(source).options for source in (out, reference.convert()))
    assert ours["custom_code"] == theirs["custom_code"]
    roots = [flexbuffers.GetRoot(each["custom_options"]) for each in (ours, theirs)]
    if flag == "allow_flex":
        first, second = (
            NodeDef.FromString(bytes(root.AsVector[1].AsStringBytes)) for root in roots
        )
        assert (first.op, first.input, first.attr) == (second.op, second.input, second.attr)
    else:
        assert roots[0].Value == roots[1].Value
        assert all(root.AsMap["ngram_widths"].IsTypedVector for root in roots)


@pytest.mark.tensorflow
def test_detection_post_processing_runs_on_both_runtimes(tmp_path, out):
    import tensorflow as tf

    whole = {"max_detections": 3, "max_classes_per_detection": 1, "num_classes": 2}
    real = {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.5}
    real |= {"y_scale": 10, "x_scale": 10, "h_scale": 5, "w_scale": 5}
    attrs = [f'attr {{ key: "{key}" value {{ i: {value} }} }}' for key, value in whole.items()]
    attrs += [f'attr {{ key: "{key}" value {{ f: {value} }} }}' for key, value in real.items()]

    @tf.function(experimental_implements=f'name: "TFLite_Detection_PostProcess" {" ".join(attrs)}')
    def dummy(boxes, scores, anchors):
        return [tf.constant(0.0) for _ in range(4)]

    rng = np.random.default_rng(0)
    anchors = rng.uniform(0.2, 0.8, (8, 4)).astype(np.float32)
    inputs = {
        "boxes": rng.random((1, 8, 4), np.float32),
        "scores": rng.random((1, 8, 3), np.float32),
    }
    specs = [tf.TensorSpec(x.shape, name=name) for name, x in inputs.items()]
    save(tmp_path, lambda boxes, scores: dummy(boxes, scores, tf.constant(anchors)), *specs)
    assert converter.convert(tmp_path, out).custom_ops == ["TFLite_Detection_PostProcess"]
    want, got = (
        runtime(model_path=str(out)).get_signature_runner()(**inputs)
        for runtime in (LiteRT, converter.Interpreter)
    )
    assert want["output_0"].shape == (1, 3, 4)
    for name in want:
        np.testing.assert_allclose(got[name], want[name], 1e-5, strict=True)


def test_a_custom_op_without_results_is_kept_for_its_effect(tmp_path, out):
    declared = 'op { name: "Log1" input_arg { name: "x" type: DT_FLOAT } is_stateful: true }'
    nodes = node("log", "Log1", "x", T=None), node("y", "Neg", "x", "^log")
    model = write_graph(tmp_path, *nodes, ops=declared)
    assert converter.convert(model, out, allow_custom_ops=True).ops == {"Log1": 1, "NEG": 1}
