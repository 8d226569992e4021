"""Building a graph twice, and checking that optimizing one copy leaves its results alone."""

from collections import Counter
from typing import NamedTuple
from unittest import mock

import numpy as np
from ai_edge_litert.interpreter import Interpreter as LiteRT

from converter import Interpreter, pipeline
from converter.ir import Program, Type
from converter.ir.verify import verify
from converter.ops import spec_of
from converter.optimize import optimize
from converter.options import Options
from converter.rewrite.driver import RuleLog
from converter.targets import target_of
from tests.support.pipeline import built
from tests.support.single_ops import Sketch
from tests.support.small_programs import file_of


class Model(Sketch):
    """A sketch with shorthands for float inputs, weights and layers."""

    def input(self, *shape, dynamic=(), dtype="float32", low=-2, high=2):
        sample = self.draw(shape, dtype, low, high)
        value = self.given(sample)
        sizes = [-1 if axis in dynamic else size for axis, size in enumerate(shape)]
        value.type = Type.declared(sample.dtype, sizes)
        return value

    def weights(self, *shape, low=-1, high=1):
        return self.const(self.draw(shape, "float32", low, high))

    def dense(self, x, units=4, weights=None):
        weights = weights or self.weights(units, x.shape[-1])
        return self.FULLY_CONNECTED(x, weights, None, keep_num_dims=True)

    def conv(self, x, size=3, filters=4, padding="SAME", stride=1):
        weights = self.weights(filters, size, size, x.shape[-1])
        return self.CONV_2D(x, weights, None, padding=padding, stride_h=stride, stride_w=stride)

    def depthwise(self, x, size=(3, 3), multiplier=1, **options):
        defaults = {"padding": "SAME", "stride_h": 1, "stride_w": 1, "depth_multiplier": multiplier}
        weights = self.weights(1, *size, x.shape[-1] * multiplier)
        return self.DEPTHWISE_CONV_2D(x, weights, None, **(defaults | options))

    def pool(self, kind, x, size=2, stride=2, padding="VALID"):
        window = {"filter_height": size, "filter_width": size}
        return self.emit(
            f"{kind}_POOL_2D", x, padding=padding, stride_h=stride, stride_w=stride, **window
        )

    def pad(self, x, before, after):
        return self.PAD(x, [[0, 0], [before, after], [before, after], [0, 0]])

    def first(self, x):
        """From channels-last to channels-first."""
        return self.move_axis(x, -1, 1)

    def last(self, x):
        return self.move_axis(x, 1, -1)


class Outcome(NamedTuple):
    program: Program
    log: RuleLog
    # Of the optimized program, before it is conformed to the target.
    ops: Counter


def optimized(build, **options):
    """Optimize what `build` makes. Both runtimes must give what LiteRT gives for the original."""
    plain, tuned, outcomes = Model(), Model(), []

    def watched(program, _options, _speed_rules, log, **_how):
        # The options only choose the rules: the file stays in float, and fit for any shapes.
        chosen = Options(**options)
        target = target_of(chosen)
        rules = pipeline._speed_rules(program, target, chosen)
        optimize(program, chosen, rules, log, speed_passes=target.speed_passes)
        verify(program, lambda node: spec_of(node.op).output_types(node))
        outcomes.append(Outcome(program, log, Counter(node.op for node in program.nodes)))

    original = built(plain.finish(build(plain)), Options(no_optimize=True)).program
    expected = _run(LiteRT, file_of(original), plain.samples)
    with mock.patch.object(pipeline, "optimize", watched):
        content = file_of(built(tuned.finish(build(tuned)), Options()).program)
    for runtime in (LiteRT, Interpreter):
        for key, got in _run(runtime, content, plain.samples).items():
            _assert_close(got, expected[key])
    return outcomes[0]


def _run(runtime, content, samples):
    runner = runtime(model_content=content).get_signature_runner()
    return runner(**{f"x{index}": sample for index, sample in enumerate(samples)})


def _assert_close(got, expected):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    if got.dtype.kind != "f":
        np.testing.assert_array_equal(got, expected)
        return
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(got, expected, rtol=1e-4, atol=2e-5 * largest + 1e-6)
