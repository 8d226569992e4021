"""Each op's error, where optimizing has moved a name to another tensor."""

import numpy as np
import pytest

from converter.frontends.source import Call
from converter.ir.types import F32
from converter.tflite.reader import read
from converter.validation.layers import LayerComparison
from tests.support.small_programs import WEIGHTS, file_of, program_of

BIAS = np.full(len(WEIGHTS), 0.1 * np.abs(WEIGHTS).sum(1).mean() / 8, F32)
# As rounding to about 40 dB would.
NOISE = 1.01


def figures(lowered, optimized):
    """Each is a list of (source, step). The last step keeps the others from being an output."""

    def program(steps):
        def body(b, x):
            for b.source, step in [*steps, ("end", lambda b, x: b.NEG(x))]:
                x = step(b, x)
            return x

        return program_of(body, x=(F32, [4, 64]))

    call = Call("serving_default", {"x": np.random.default_rng(0).normal(size=(4, 64)).astype(F32)})
    file = read(file_of(program(optimized)))
    layers = LayerComparison(file.program.signatures, program(lowered), [call]).layers()
    return [(layer.op, layer.sqnr_db) for layer in layers[:-1]]


def test_a_fused_result_is_not_compared_with_the_tensor_before_its_bias():
    lowered = [
        ("product", lambda b, x: b.FULLY_CONNECTED(x, WEIGHTS, None)),
        ("product", lambda b, x: b.reshape(x, [2, 2, -1])),
        ("bias", lambda b, x: b.ADD(x, BIAS)),
    ]
    fused = [
        ("product", lambda b, x: b.FULLY_CONNECTED(x, WEIGHTS * NOISE, BIAS * NOISE)),
        ("bias", lambda b, x: b.reshape(x, [2, 2, -1])),
    ]
    forty = pytest.approx(40, abs=0.1)
    assert figures(lowered, fused) == [("FULLY_CONNECTED", forty), ("RESHAPE", forty)]


def test_a_step_on_the_way_to_a_nodes_result_is_left_out():
    lowered = [("scale", lambda b, x: b.MUL(x, 2))]
    split = [("scale", lambda b, x: b.MUL(x, 2.2)), ("scale", lambda b, x: b.DIV(x, 1.1 / NOISE))]
    assert figures(lowered, split) == [("DIV", pytest.approx(40, abs=0.1))]
