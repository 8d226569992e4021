"""How the executor treats memory, observers and failures."""

import weakref

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter as LiteRT

from converter.errors import ConverterError
from converter.ir import Constant, Type
from converter.ir.types import BOOL, F16, F32, I32
from converter.runtime.executor import Executor
from tests.support import small_programs as small
from tests.support.small_programs import program_of

X = np.arange(4, dtype=F32)


def run(program, *arrays, **options):
    return Executor(program, **options).run(program.signatures[0].graph, arrays)


def test_an_observer_sees_inside_loops():
    seen = []
    run(small.doubling(), X, np.array(2, I32), observe=lambda node, *_: seen.append(node.op))
    assert seen == ["LESS", "ADD", "MUL", "LESS", "ADD", "MUL", "LESS", "WHILE"]


def test_values_are_freed_after_their_last_use():
    made, alive = [], []

    def observe(node, inputs, outputs):
        made.append(weakref.ref(outputs[0]))
        alive.append(sum(each() is not None for each in made))

    run(program_of(lambda b, x: b.NEG(b.EXP(b.ABS(b.SIN(x)))), x=(F32, [4])), X, observe=observe)
    assert alive == [1, 2, 2, 2]


def test_weights_are_loaded_once_and_dropped_once_widened():
    loaded = []

    def load():
        array = np.ones(4, F16)
        loaded.append(weakref.ref(array))
        return array

    def body(b, x):
        return b.ADD(x, b.DEQUANTIZE(b.const(Constant("weights", F16, [4], load))))

    program = program_of(body, x=(F32, [4]))
    loaded.clear()
    executor = Executor(program)
    for _ in range(2):
        np.testing.assert_array_equal(executor.run(program.graphs[0], [X])[0], X + 1)
    assert [each() for each in loaded] == [None]


@pytest.mark.parametrize(
    "step",
    [
        lambda b, y, x: b.SUB(y, x),
        lambda b, y, x: b.SUB(x, y),
        lambda b, y, x: b.MUL(y, np.linspace(1, 2, 200, dtype=F32)),
        lambda b, y, x: b.ADD(y, b.concat([x, x], 0)),
        lambda b, y, x: b.MUL(y, b.LOGISTIC(y)),
        lambda b, y, x: b.GELU(y),
        lambda b, y, x: b.HARD_SWISH(y),
        lambda b, y, x: b.SOFTMAX(y, beta=2.0),
    ],
)
def test_only_an_array_that_nothing_else_reads_is_overwritten(step):
    def body(b, x):
        private, returned, viewed, reread = (b.MUL(x, factor) for factor in (2, 3, 4, 5))
        operands = (private, returned, b.RESHAPE(viewed, [-1, 200]), reread, x)
        return [*(step(b, y, x) for y in operands), returned, b.NEG(viewed), b.NEG(reread)]

    program = program_of(body, x=(F32, [1, 200, 200]))
    x = np.random.default_rng(0).standard_normal((1, 200, 200), F32)
    expected = LiteRT(model_content=small.file_of(program)).get_signature_runner()(x=x)
    x.flags.writeable = False
    for at, result in enumerate(run(program, x)):
        np.testing.assert_allclose(result, expected[f"y{at}"], rtol=1e-4, atol=1e-5)


def test_a_failure_names_the_node_and_the_shapes():
    with pytest.raises(ConverterError, match=r"\[1, 5\], \[10, 64\]") as raised:
        run(small.dense(), np.ones((1, 5), F32))
    assert (raised.value.node, raised.value.op) == ("serving_default", "FULLY_CONNECTED")


@pytest.mark.parametrize(
    ("op", "sizes", "cause"),
    [
        ("PAD", [[0, 2**30]], r"stated as float32\[4\], but its operands give"),
        ("TILE", [2**29], r"stated as float32\[4\], but its operands give"),
        ("MIRROR_PAD", [[0, 2]], "an axis of size 2 cannot be mirrored by 2"),
    ],
)
def test_an_absurd_size_is_refused_before_any_work(op, sizes, cause):
    program = program_of(lambda b, x: b.emit(op, x, sizes, out=Type(F32, (4,))), x=(F32, [2]))
    with pytest.raises(ConverterError, match=cause):
        run(program, np.ones(2, F32))


def test_an_absurd_window_is_refused_before_any_work():
    window = {"filter_height": 2**27, "filter_width": 2, "stride_h": 1, "stride_w": 1}
    program = program_of(lambda b, x: b.MAX_POOL_2D(x, **window), x=(F32, [1, 2, 2, 1]))
    with pytest.raises(ConverterError, match="absurd"):
        run(program, np.ones((1, 2, 2, 1), F32))


def test_a_loop_that_computes_nothing_is_stopped():
    def body(b, flag):
        test, step = (small.graph_of(b.program, lambda b, x: x, flag.type, name=n) for n in "ab")
        graphs = {"cond_subgraph_index": test, "body_subgraph_index": step}
        return b.emit_all("WHILE", flag, out=[flag.type], **graphs)

    program = program_of(body, flag=(BOOL, []))
    assert run(program, np.array(False)) == [False]
    with pytest.raises(ConverterError, match="never ends"):
        run(program, np.array(True))
