"""Conforming a sketch, and running the file on the runtime that it is meant for."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from converter.options import Options
from tests.support.formulas import evaluate
from tests.support.pipeline import built
from tests.support.small_programs import file_of

_RESOLVERS = (OpResolverType.AUTO, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)


def conformed(program, **options):
    """The bytes of the file. The optimizer is off, since it would take away what needs repair."""
    return file_of(built(program, Options(no_optimize=True, **options)).program)


def on_litert(model, samples):
    """The outputs with XNNPACK, and then without it."""
    for resolver in _RESOLVERS:
        interpreter = Interpreter(model_content=model, experimental_op_resolver_type=resolver)
        inputs = [details["index"] for details in interpreter.get_input_details()]
        for index, sample in zip(inputs, samples, strict=True):
            interpreter.resize_tensor_input(index, sample.shape)
        interpreter.allocate_tensors()
        for index, sample in zip(inputs, samples, strict=True):
            interpreter.set_tensor(index, sample)
        interpreter.invoke()
        yield [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


def micro_interpreter(model, arena_size=2**21):
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    return runtime.Interpreter.from_bytes(model, arena_size=arena_size)


def on_micro(model, samples, count):
    interpreter = micro_interpreter(model)
    for position, sample in enumerate(samples):
        interpreter.set_input(_without_int64(sample), position)
    interpreter.invoke()
    return [interpreter.get_output(position).copy() for position in range(count)]


def check(sketch, outputs, expected=None, *, tolerance=1e-4, **options):
    """The file gives `expected`, or else what NumPy makes of the graph as it was sketched."""
    program = sketch.finish(outputs)
    expected = expected or evaluate(sketch.graph, sketch.samples)
    model = conformed(program, **options)
    if options.get("target") == "micro":
        expected = [_without_int64(array) for array in expected]
        runs = [on_micro(model, sketch.samples, len(expected))]
    else:
        runs = on_litert(model, sketch.samples)
    for run in runs:
        for got, wanted in zip(run, expected, strict=True):
            if wanted.dtype.kind in "fc":
                np.testing.assert_allclose(got, wanted, tolerance, tolerance, strict=True)
            else:
                np.testing.assert_array_equal(got, wanted, strict=True)
    return program


def ops_of(program):
    return [node.op for node in program.nodes]


def _without_int64(array):
    return array.astype(np.int32) if array.dtype == np.int64 else array
