"""The models in testdata/, the answers that TensorFlow gave for them, and small made-up graphs."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter as LiteRT

import converter

ROOT = Path(__file__).resolve().parents[2]
TESTDATA = ROOT / "testdata"
MODELS = sorted(path.parent.name for path in TESTDATA.glob("*/calls.npz"))


def saved_model(name):
    return TESTDATA / name / "saved_model"


def calls(name, file="calls.npz"):
    """Each call as (signature, inputs, TensorFlow's outputs)."""
    found = defaultdict(lambda: {"in": {}, "out": {}})
    for key, array in np.load(TESTDATA / name / file).items():
        index, signature, side, tensor = key.split("/")
        found[int(index), signature][side][tensor] = array
    return [(key[1], found[key]["in"], found[key]["out"]) for key in sorted(found)]


def assert_answers(path, expected, runtimes=(LiteRT, converter.Interpreter)):
    """The file gives these answers, called in order on one interpreter of each runtime."""
    for runtime in runtimes:
        interpreter = runtime(model_path=str(path))
        for signature, inputs, outputs in expected:
            got = interpreter.get_signature_runner(signature)(**inputs)
            assert got.keys() == outputs.keys()
            for name, want in outputs.items():
                if want.dtype.kind == "f":
                    np.testing.assert_allclose(got[name], want, 1e-4, 1e-5, strict=True)
                else:
                    np.testing.assert_array_equal(got[name], want)


def save(folder, function, *specs, **tracked):
    """Save a Python function with TensorFlow. Returns it as TensorFlow runs it."""
    import tensorflow as tf

    module = tf.Module()
    vars(module).update({name: module._track_trackable(x, name) for name, x in tracked.items()})
    concrete = tf.function(function, autograph=False).get_concrete_function(*specs)
    tf.saved_model.save(module, str(folder), concrete)
    return concrete


def node(name, op, *inputs, **attrs):
    """A NodeDef in text format. Each attribute is the text of an AttrValue."""
    attrs = {"T": "type: DT_FLOAT", **attrs}
    fields = [f'input: "{each}"' for each in inputs]
    fields += [f'attr {{ key: "{key}" value {{ {text} }} }}' for key, text in attrs.items() if text]
    return f'{{ name: "{name}" op: "{op}" {" ".join(fields)} }}'


def call(name, function, argument):
    one = "list { type: DT_FLOAT }"
    target = f'func {{ name: "{function}" }}'
    return node(name, "PartitionedCall", argument, T=None, Tin=one, Tout=one, f=target)


def function(name, result, *nodes, attr=""):
    """A FunctionDef from the float `x` to one float."""
    ends = 'input_arg { name: "x" type: DT_FLOAT } output_arg { name: "y" type: DT_FLOAT }'
    body = " ".join(f"node_def {each}" for each in nodes)
    returned = f'ret {{ key: "y" value: "{result}" }}'
    return f'function {{ signature {{ name: "{name}" {ends} }} {body} {attr} {returned} }}'


def write_graph(folder, *nodes, functions=(), ops=""):
    """A SavedModel from the placeholder `x`, of shape [2], to the node `y`."""
    x = node("x", "Placeholder", T=None, dtype="type: DT_FLOAT", shape="shape { dim { size: 2 } }")
    body = " ".join(f"node {each}" for each in (x, *nodes))
    ends = 'inputs { key: "x" value { name: "x:0" } } outputs { key: "y" value { name: "y:0" } }'
    folder.mkdir(exist_ok=True)
    (folder / "saved_model.pbtxt").write_text(
        f'meta_graphs {{ meta_info_def {{ tags: "serve" stripped_op_list {{ {ops} }} }} '
        f"graph_def {{ {body} library {{ {' '.join(functions)} }} versions {{ producer: 2000 }} }} "
        f'signature_def {{ key: "serving_default" value {{ {ends} }} }} }}'
    )
    return folder
