"""The bundled interpreter, side by side with LiteRT's."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter as LiteRT
from ai_edge_litert.interpreter import OpResolverType
from flatbuffers import flexbuffers

from converter import ConverterError, Interpreter
from converter.ir import Quantization, Type, Value
from converter.ir.types import F32, I8, I32
from tests.support import small_programs as small
from tests.support.small_programs import file_of, program_of

X = np.random.default_rng(1).normal(size=(3, 64)).astype(F32)
DENSE = file_of(small.dense())


def both(content, **options):
    return Interpreter(model_content=content, **options), LiteRT(model_content=content, **options)


def described(details):
    """Its repr shows the type of every part. Older releases of LiteRT lack block_size."""
    parameters = {**details["quantization_parameters"], "block_size": 0}
    return repr({**details, "quantization_parameters": parameters})


def quantizing():
    out = Type(I8, (2,), Quantization((0.25,), (-3,)))
    return program_of(lambda b, x: b.QUANTIZE(x, out=out), x=(F32, [2]))


@pytest.mark.parametrize("program", [small.dense, small.doubling, small.words, quantizing])
def test_details(program):
    ours, theirs = both(file_of(program()))
    assert ours.get_signature_list() == theirs.get_signature_list()
    for name in ("get_input_details", "get_output_details", "get_tensor_details"):
        mine, expected = getattr(ours, name)(), getattr(theirs, name)()
        assert [*map(described, mine)] == [*map(described, expected)]
    for name in ("get_input_details", "get_output_details"):
        mine, expected = (getattr(each.get_signature_runner(), name)() for each in (ours, theirs))
        assert [*mine] == [*expected]
        assert [*map(described, mine.values())] == [*map(described, expected.values())]


@pytest.mark.parametrize(
    ("program", "inputs"),
    [
        (small.doubling, {"x": X[0], "n": np.array(4, I32)}),
        (small.words, {"text": np.array(["two", "é"]), "ids": np.array([2, 1], I32)}),
    ],
)
def test_signature_runners(program, inputs):
    ours, theirs = (each.get_signature_runner()(**inputs) for each in both(file_of(program())))
    assert repr(ours) == repr(theirs)


def test_calls_by_index_with_a_resized_input():
    results = []
    for interpreter in both(DENSE):
        interpreter.resize_tensor_input(0, [3, 64], strict=True)
        interpreter.allocate_tensors()
        (output,) = interpreter.get_output_details()
        assert output["shape"].tolist() == [3, 10]
        interpreter.set_tensor(0, X)
        interpreter.tensor(0)()[1] = 1
        interpreter.invoke()
        interpreter.get_tensor(output["index"]).fill(7)
        results.append(interpreter.get_tensor(output["index"]))
    np.testing.assert_allclose(*results, atol=1e-5)


@pytest.mark.parametrize(
    ("is_allocated", "misuse"),
    [
        (False, lambda i: i.invoke()),
        (False, lambda i: i.set_tensor(0, X[:1])),
        (False, lambda i: i.get_tensor(0)),
        (True, lambda i: i.set_tensor(0, X[:1].astype("float64"))),
        (True, lambda i: i.set_tensor(0, X)),
        (True, lambda i: i.set_tensor(0, X[0])),
        (True, lambda i: i.set_tensor(99, X)),
        (True, lambda i: i.resize_tensor_input(0, [1, 32], strict=True)),
        (True, lambda i: (i.resize_tensor_input(0, [2, 64]), i.invoke())),
        (True, lambda i: i.get_tensor_details(1)),
        (True, lambda i: i.get_signature_runner("other")),
        (True, lambda i: i.get_signature_runner()(z=X)),
        (True, lambda i: i.get_signature_runner()(x=X[:, :5])),
        (True, lambda i: type(i)()),
        (True, lambda i: type(i)(model_content=b"no model at all")),
        (True, lambda i: type(i)(model_content=DENSE, num_threads=0)),
    ],
)
def test_misuse_raises_what_litert_raises(is_allocated, misuse):
    errors = []
    for interpreter in both(DENSE):
        if is_allocated:
            interpreter.allocate_tensors()
        with pytest.raises((ValueError, RuntimeError)) as raised:
            misuse(interpreter)
        errors.append(raised.value)
    assert isinstance(errors[0], type(errors[1]))
    assert isinstance(errors[0], ConverterError)


def test_inner_tensors_are_kept_on_request():
    content = file_of(program_of(lambda b, x: b.ABS(b.NEG(x)), x=(F32, [3, 64])))
    interpreter = Interpreter(model_content=content, experimental_preserve_all_tensors=True)
    interpreter.get_signature_runner()(x=X)
    np.testing.assert_array_equal(interpreter.get_tensor(1), -X)


def test_a_fused_cell_keeps_its_state_until_reset():
    def body(b, x):
        state = Value(Type(F32, (3, 10)))
        state.is_variable = True
        weights = small.WEIGHTS / 8
        cell = (weights, weights[:, :10], weights[:, 0], state)
        return b.RNN(x, *cell, fused_activation_function="TANH")

    results = []
    for interpreter in both(file_of(program_of(body, x=(F32, [3, 64])))):
        run = interpreter.get_signature_runner()
        calls = [run(x=X)["y0"], run(x=X)["y0"]]
        interpreter.reset_all_variables()
        results.append([*calls, run(x=X)["y0"]])
    np.testing.assert_allclose(*results, atol=1e-5)
    assert not np.allclose(*results[0][:2])


def test_custom_ops():
    def body(b, x):
        options = bytes(flexbuffers.Dumps({"factor": 3, "mode": "fast"}))
        return b.CUSTOM(x, out=x.type, custom_code="Scale", custom_options=options)

    def scale(x, factor, mode):
        return x * factor * len(mode)

    content = file_of(program_of(body, x=(F32, [3, 64])))
    run = Interpreter(model_content=content, custom_ops={"Scale": scale}).get_signature_runner()
    np.testing.assert_array_equal(run(x=X)["y0"], X * 3 * 4)
    with pytest.raises(ConverterError, match="no kernel for the custom op Scale"):
        Interpreter(model_content=content).allocate_tensors()


def test_the_other_arguments_of_litert():
    tuning = {"experimental_disable_delegate_clustering": True}
    arguments = (None, file_of(small.doubling()), [], 2, OpResolverType.BUILTIN_REF)
    counts = [kind(*arguments, **tuning).num_subgraphs() for kind in (Interpreter, LiteRT)]
    assert counts == [3, 3]
    with pytest.raises(ValueError, match="cannot use delegates"):
        Interpreter(model_content=DENSE, experimental_delegates=[object()])
    with pytest.raises(TypeError, match="threads"):
        Interpreter(model_content=DENSE, threads=2)
