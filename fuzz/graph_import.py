"""Fuzz the whole conversion with edited graphs: `python -m fuzz.graph_import DIR`.

An input's first byte picks a model of testdata/ or a small frozen graph. Each further record is one
edit of one node, since changing the file's bytes at random would seldom get past the parser.
"""

import functools
import struct

from google.protobuf import text_format

from converter.frontends.tensorflow.format.folder import find_graph_file, read_meta_graphs
from converter.frontends.tensorflow.format.protos import message_class
from converter.frontends.tensorflow.lowering.registry import all_lowerings
from fuzz import harness
from fuzz.frozen_graph import GRAPHS
from fuzz.harness import pick
from tests.support.models import saved_model

# One for each kind of structure. Larger models would only repeat ops, which an edit renames anyway.
_NAMES = ("counter", "keras_on_jax", "lstm", "module", "sharded", "v1_text", "vocabulary")
MODELS = [*map(saved_model, _NAMES)]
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


def _edit(graph, records):
    library = graph.library.function
    functions = [message_class("FunctionDef").FromString(data) for data in library]
    read = (x.node_def for x in functions if "_traced_save" not in x.signature.name)
    places = [(node, nodes) for nodes in map(list, [graph.node, *read]) for node in nodes]
    for kind, place, *numbers in EDIT.iter_unpack(records[: len(records) // EDIT.size * EDIT.size]):
        pick(_EDITS, kind)(*pick(places, place), *numbers)
    library[:] = [function.SerializeToString() for function in functions]


@functools.cache
def _saved(model):
    meta_graphs = read_meta_graphs(find_graph_file(model))[:1]
    return message_class("SavedModel")(meta_graphs=meta_graphs).SerializeToString()


def seeds():
    return [bytes([number]) + EDIT.pack(0, 0, 0, 0) for number in range(len(MODELS) + len(GRAPHS))]


def check(data):
    number, records = sum(data[:1]), data[1:]
    if number < len(MODELS):
        saved = message_class("SavedModel").FromString(_saved(MODELS[number]))
        _edit(saved.meta_graphs[0].graph_def, records)
        stored = harness.refusable_model(saved.SerializeToString(), MODELS[number])
    else:
        graph = message_class("GraphDef").FromString(pick(GRAPHS, number))
        _edit(graph, records)
        stored = harness.refusable_file(graph.SerializeToString(), "graph.pb")
    with stored as path:
        harness.convert(path)


if __name__ == "__main__":
    harness.run(check, seeds(), "frontends.tensorflow.lowering")
