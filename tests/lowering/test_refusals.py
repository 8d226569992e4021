"""What cannot be converted is refused quickly, with the node, the cause and a remedy."""

import resource
import subprocess
import sys

import pytest

import converter
from converter import limits
from tests.support.models import call, function, node, saved_model, write_graph


def refusal(model, out, **options):
    with pytest.raises(converter.ConverterError) as caught:
        converter.convert(model, out, **options)
    assert not out.exists()
    return caught.value


def test_all_unsupported_ops_are_in_one_message(tmp_path, out):
    nodes = (
        node("a", "MatrixExponential", "x"),
        node("b", "Sin", "a"),
        node("y", "MatrixLogarithm", "b"),
    )
    error = refusal(write_graph(tmp_path, *nodes), out)
    assert (error.model, error.node, error.op) == (str(tmp_path), "a", "MatrixExponential")
    assert "MatrixLogarithm (node y)" in error.cause
    assert "--allow-flex" in error.remedy


def test_an_unsupported_op_that_nothing_needs_is_no_obstacle(tmp_path, out):
    unneeded = node("a", "MatrixLogarithm", "x"), node("check", "NoOp", "^a", T=None)
    model = write_graph(tmp_path, *unneeded, node("y", "Sin", "x", "^check"))
    assert converter.convert(model, out).ops == {"SIN": 1}


def test_an_effect_that_cannot_be_lowered_is_not_dropped(tmp_path, out):
    variable = node("v", "VarHandleOp", T=None, dtype="type: DT_FLOAT", shape="shape {}")
    update = node("update", "ResourceApplyProximalGradientDescent", "v", "x", "x", "x", "x")
    model = write_graph(tmp_path, variable, update, node("y", "Sin", "x", "^update"))
    assert refusal(model, out).node == "update"


def test_an_attribute_from_a_newer_tensorflow_is_not_ignored(tmp_path, out):
    model = write_graph(tmp_path, node("y", "Sin", "x", in_degrees="b: true", _hint="i: 1"))
    assert "attribute in_degrees is" in refusal(model, out).cause


def test_a_cycle(tmp_path, out):
    model = write_graph(tmp_path, node("a", "Sin", "y"), node("y", "AddV2", "a", "x"))
    assert "cycle" in refusal(model, out).cause


def test_recursion(tmp_path, out):
    library = [function(a, "c:output:0", call("c", b, "x")) for a, b in ("fg", "gf")]
    model = write_graph(tmp_path, call("y", "f", "x"), functions=library)
    assert "calls itself" in refusal(model, out).cause


def chain(folder, depth, twice=False):
    """Functions that each call the next."""
    library = [function(f"f{depth}", "s:y:0", node("s", "Sin", "x"))]
    for level in range(depth):
        first = [call("a", f"f{level + 1}", "x")] * twice
        last = call("b", f"f{level + 1}", "a:output:0" if twice else "x")
        library.append(function(f"f{level}", "b:output:0", *first, last))
    return write_graph(folder, call("y", "f0", "x"), functions=library)


def test_nesting_up_to_the_limit_converts_and_beyond_it_is_refused(tmp_path, out):
    assert "nested deeper" in refusal(chain(tmp_path, 2000), out).cause
    assert converter.convert(chain(tmp_path, limits.MAX_NESTING - 1), out).ops == {"SIN": 1}


def test_functions_that_each_call_the_next_twice_are_refused_under_a_cap(tmp_path, out):
    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))

    words = ["--saved-model", chain(tmp_path, 40, twice=True), "--out", out]
    done = subprocess.run(
        [sys.executable, "-m", "converter", *words], capture_output=True, text=True, preexec_fn=cap
    )
    assert done.returncode == 1
    assert "exceeds the limit" in done.stderr


def test_a_deep_graph_needs_no_recursion(tmp_path, out):
    names = ["x", *(f"n{at}" for at in range(1499)), "y"]
    nodes = [node(name, "Sin", names[at]) for at, name in enumerate(names[1:])]
    assert converter.convert(write_graph(tmp_path, *nodes), out).ops == {"SIN": 1500}


@pytest.mark.parametrize("op", ["AddV2", "Switch"])
def test_operands_that_the_op_does_not_take(op, tmp_path, out):
    model = write_graph(tmp_path, node("y", op, "x"))
    assert refusal(model, out).node == "y"


def test_an_empty_input_with_a_vast_axis(tmp_path, out):
    shape = f"shape {{ dim {{ size: {2**62} }} dim {{ size: 0 }} }}"
    nodes = (
        node("x", "Placeholder", T=None, dtype="type: DT_FLOAT", shape=shape),
        node("y", "Sin", "x"),
    )
    (graph := tmp_path / "graph.pbtxt").write_text("".join(f"node {each}\n" for each in nodes))
    assert "more elements than a runtime can count" in refusal(graph, out).cause


def test_a_merge_whose_input_waits_for_both_branches(tmp_path, out):
    nodes = (
        node("p", "Const", T=None, dtype="type: DT_BOOL", value="tensor { dtype: DT_BOOL }"),
        node("s", "Switch", "x", "p"),
        *(node("n", "Neg", "s", "^q"), node("q", "Square", "s:1")),
        node("y", "Merge", "n", "x", N="i: 2"),
    )
    assert "does not join the two branches" in refusal(write_graph(tmp_path, *nodes), out).cause


@pytest.mark.parametrize("side", ["s:0", "s:1"])
def test_a_cut_inside_one_branch_of_a_condition(side, tmp_path, out):
    nodes = (
        node("p", "Placeholder", T=None, dtype="type: DT_BOOL", shape="shape {}"),
        node("s", "Switch", "x", "p"),
        *(node("n", "Neg", "s"), node("q", "Square", "s:1")),
        node("y", "Merge", "n", "q", N="i: 2"),
    )
    error = refusal(write_graph(tmp_path, *nodes), out, input_tensor=[side, "x", "p"])
    assert "is cut at one output" in error.cause


@pytest.mark.parametrize(
    ("name", "options", "choices"),
    [
        ("module", {"signature": "predict"}, "encode, score"),
        ("module", {"exported_name": "step"}, "decoder.step"),
        ("module", {"exported_name": "double"}, "double@1"),
        ("mlp", {"tags": "train"}, "serve"),
        ("mlp", {"input_shape": "image=1,12"}, "Choose from: x"),
        ("mlp", {"input_shape": "x=1,13"}, "float32[?,12]"),
        ("mlp", {"output_order": "y"}, "Choose from: output_0"),
        ("module", {"exported_name": "decoder.step", "output_order": "hidden"}, "sums_0, sums_1"),
        ("mlp", {"output_tensor": "dense/Rellu"}, "functional/dense/Relu"),
        ("mlp", {"output_tensor": "BiasAdd"}, "names 3 nodes"),
        ("mlp", {"output_tensor": "Relu:1"}, "1 outputs"),
        ("lstm", {"output_tensor": "while/lstm_cell/Sigmoid"}, "inside a loop"),
        ("module", {"output_tensor": "Relu"}, "--signature"),
    ],
)
def test_a_wrong_name_lists_the_right_ones(name, options, choices, out):
    assert choices in str(refusal(saved_model(name), out, **options))
