"""Fuzz the whole conversion with edited graphs: `python -m fuzz.graph_import DIR`.

An input's first byte picks a model of testdata/. Each further record is one edit of one of its
nodes, since changing the file's bytes at random would seldom get past the parser.
"""

import functools
import shutil
import struct
from pathlib import Path

from google.protobuf import text_format

import converter
from converter.frontends.tensorflow.format.folder import find_graph_file, read_meta_graphs
from converter.frontends.tensorflow.format.protos import message_class
from converter.frontends.tensorflow.lowering.registry import all_lowerings
from fuzz import harness
from fuzz.harness import pick

MODELS = sorted((Path(__file__).parents[1] / "testdata").glob("*/saved_model"))
# The kind of edit, the node, and two numbers that the edit uses as it likes.
EDIT = struct.Struct("<BHHB")
_OPS = [*sorted(all_lowerings()), "Enter", "Exit", "LoopCond", "Merge", "NextIteration", "Switch"]
_NUMBERS = [0, 1, 2, 3, 7, -1, -2, -9, 1000, 2**20, 2**31 - 1, -(2**31)]
_ATTRIBUTES = [
    *(f"i: {number}" for number in _NUMBERS),
    *(f"type: {name}" for name in ("DT_INT32", "DT_BOOL", "DT_STRING", "DT_VARIANT")),
    *("b: true", "f: -1", 's: "SAME"', 's: "NCHW"', "list {}", "list { i: [0, 1, 2, 3] }"),
    *("shape {}", "shape { unknown_rank: true }", "shape { dim { size: 0 } }"),
    *("shape { dim { size: -1 } dim { size: 2147483647 } }", "list { shape {} }"),
]


def _rename_op(node, nodes, first, second):
    node.op = pick(_OPS, first)


def _rewire(node, nodes, first, second):
    """Read what another node reads. One time in a few, that is one input more."""
    if sources := pick(nodes, first).input:
        at = second % (len(node.input) + 1)
        node.input[at : at + 1] = [pick(sources, second)]


def _drop_input(node, nodes, first, second):
    del node.input[first % 4 : first % 4 + 1]


def _wait_for(node, nodes, first, second):
    node.input.append(f"^{pick(nodes, first).name}")


def _set_attribute(node, nodes, first, second):
    value = node.attr[pick(sorted(node.attr) or ["T"], first)]
    value.Clear()
    text_format.Parse(pick(_ATTRIBUTES, second), value)


def _borrow_attributes(node, nodes, first, second):
    other = pick(nodes, first)
    for name in sorted(set(node.attr) & set(other.attr))[second % 2 :] if other is not node else ():
        node.attr[name].CopyFrom(other.attr[name])


def _set_constant(node, nodes, first, second):
    """Sizes, axes and indices are where most arithmetic starts."""
    if "value" in node.attr:
        tensor = node.attr["value"].tensor
        tensor.ClearField("tensor_content")
        tensor.int_val[:] = [pick(_NUMBERS, number) for number in (first, second)][: 1 + first % 2]


_EDITS = [_rename_op, _rewire, _drop_input, _wait_for]
_EDITS += [_set_attribute, _borrow_attributes, _set_constant]


@functools.cache
def _meta_graph(model):
    return read_meta_graphs(find_graph_file(model))[0].SerializeToString()


def _edited(model, records):
    saved = message_class("SavedModel")()
    graph = saved.meta_graphs.add()
    graph.ParseFromString(_meta_graph(model))
    library = graph.graph_def.library.function
    functions = [message_class("FunctionDef").FromString(data) for data in library]
    bodies = [graph.graph_def.node, *(function.node_def for function in functions)]
    places = [(node, nodes) for nodes in map(list, bodies) for node in nodes]
    for kind, place, *numbers in EDIT.iter_unpack(records[: len(records) // EDIT.size * EDIT.size]):
        pick(_EDITS, kind)(*pick(places, place), *numbers)
    library[:] = [function.SerializeToString() for function in functions]
    return saved.SerializeToString()


def seeds():
    return [bytes([number]) + EDIT.pack(0, 0, 0, 0) for number in range(len(MODELS))]


def check(data):
    model = pick(MODELS, data[0] if data else 0)
    with harness.refusable_file(_edited(model, data[1:]), "saved_model.pb") as path:
        for part in filter(Path.is_dir, model.iterdir()):
            shutil.copytree(part, path.parent / part.name)
        converter.convert(path.parent, path.with_name("model.tflite"))


if __name__ == "__main__":
    harness.run(check, seeds())
