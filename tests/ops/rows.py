"""One-op models as table rows, and running them on LiteRT and on the bundled kernels."""

import io
from typing import NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter as LiteRT
from ai_edge_litert.interpreter import OpResolverType

from converter.ir import Value
from converter.runtime.executor import Executor
from converter.tflite.writer import write
from tests.support.single_ops import Sketch


class X:
    """An input with random elements. Its dtype is the one under test, unless it names another."""

    def __init__(self, *shape, dtype=None, low=-9, high=10):
        self.shape, self.dtype, self.low, self.high = shape, dtype, low, high

    def draw(self, b):
        return b.draw(self.shape, self.dtype, self.low, self.high)

    def value(self, b):
        return b.given(self.draw(b), dynamic=b.dynamic)


class W(X):
    """Constant weights."""

    def __init__(self, *shape, low=-1, high=1):
        super().__init__(*shape, low=low, high=high)

    def value(self, b):
        return b.const(self.draw(b))


class State(X):
    def value(self, b):
        variable = Value(b.const(self.draw(b)).type)
        variable.is_variable = True
        return variable


class Given:
    """An input that holds these elements, which inference therefore cannot see."""

    def __init__(self, elements, dtype=np.int32):
        self.elements, self.dtype = elements, dtype

    def value(self, b):
        return b.given(np.array(self.elements, self.dtype or b.dtype))


class Row(NamedTuple):
    op: str
    operands: tuple
    options: dict
    dtype: object

    def build(self, dtype=None, *, dynamic=False):
        b = Sketch(self.dtype if dtype is None else dtype, dynamic=dynamic)
        operands = [
            each.value(b) if isinstance(each, X | Given) else each for each in self.operands
        ]
        b.finish(b.emit_all(self.op, *operands, **self.options))
        return b


def rows(ops, *operands, dtype="float32", **options):
    """A row for each of the ops."""
    return [Row(op, operands, options, dtype) for op in ops.split()]


def on_litert(b, *, xnnpack=False, calls=1):
    file = io.BytesIO()
    write(b.program, file)
    kernels = OpResolverType.AUTO if xnnpack else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = LiteRT(model_content=file.getvalue(), experimental_op_resolver_type=kernels)
    runner = interpreter.get_signature_runner()
    for _ in range(calls):
        results = runner(**{f"x{index}": sample for index, sample in enumerate(b.samples)})
    return [results[f"y{index}"] for index in range(len(results))]


def on_kernels(b, *, calls=1):
    executor = Executor(b.program)
    # Kernels must not write to their operands.
    samples = [np.broadcast_to(sample, sample.shape) for sample in b.samples]
    return [executor.run(b.graph, samples) for _ in range(calls)][-1]


def assert_same(results, expected):
    for got, wanted in zip(results, expected, strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if got.dtype.kind in "fc":
            largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            tolerance = 20 * float(np.finfo(got.dtype).eps)
            np.testing.assert_allclose(
                got, wanted, rtol=tolerance, atol=tolerance * min(largest, 1e3)
            )
        else:
            np.testing.assert_array_equal(got, wanted)
