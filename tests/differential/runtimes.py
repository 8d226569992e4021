"""The runtimes that a file must be right on. Each is a function `(path, calls) -> results`.

It returns None for a file that it has no way to call.
"""

import contextlib
import functools
import math

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import converter

_BUFFER_TYPES = {"float32", "float16", "int64", "int32", "int8", "uint8", "bool"}


def on_xnnpack(path, calls):
    return _on_interpreter(Interpreter(model_path=str(path)), calls)


def on_builtin_kernels(path, calls):
    return _on_interpreter(_without_xnnpack(path), calls)


def on_bundled(path, calls):
    return _on_interpreter(converter.Interpreter(model_path=str(path)), calls)


def on_compiled_model(path, calls):
    if not takes_buffers(path, calls):
        return None
    return run_compiled(CompiledModel.from_file(str(path)), path, calls)


def takes_buffers(path, calls):
    inputs, outputs = ports_of(path)
    types = {np.dtype(x["dtype"]).name for x in [*inputs.values(), *outputs.values()]}
    return types <= _BUFFER_TYPES and all(x.size for call in calls for x in call.values())


class _Unforeseen(Exception):
    """CompiledModel's buffers are made ahead of a call, so data must not decide their sizes."""


def run_compiled(model, path, calls):
    inputs, outputs = ports_of(path)
    (key,) = model.get_signature_list()
    due = ({name: y.shape for name, y in each.items()} for each in on_builtin_kernels(path, calls))

    def run(**arrays):
        for name, array in arrays.items():
            sizes = inputs[name]["shape_signature"]
            # An input of unknown rank is stored as a scalar.
            if (sizes < 0).any() or len(sizes) != array.ndim:
                model.resize_input_tensor_by_name(key, name, array.shape, len(sizes) == array.ndim)
        shapes = {
            name: tuple(y["shape"]) for name, y in model.get_output_tensor_details(key).items()
        }
        if shapes != next(due) or not all(map(all, shapes.values())):
            raise _Unforeseen
        given = {name: model.create_input_buffer_by_name(key, name) for name in inputs}
        taken = {name: model.create_output_buffer_by_name(key, name) for name in outputs}
        for name, array in arrays.items():
            given[name].write(array)
        model.run_by_name(key, given, taken)
        return {
            name: taken[name].read(math.prod(shape), outputs[name]["dtype"]).reshape(shape)
            for name, shape in shapes.items()
        }

    with contextlib.suppress(_Unforeseen):
        return in_real_numbers(run, inputs, outputs, calls)


def on_micro(arena_size, path, calls):
    from tflite_micro.python.tflite_micro import runtime

    interpreter = runtime.Interpreter.from_file(str(path), arena_size=arena_size)
    inputs, outputs = ports_of(path)
    by_position = converter.Interpreter(model_path=str(path))
    given = [port["index"] for port in by_position.get_input_details()]
    taken = [port["index"] for port in by_position.get_output_details()]

    def run(**arrays):
        for name, array in arrays.items():
            interpreter.set_input(array, given.index(inputs[name]["index"]))
        interpreter.invoke()
        return {
            name: interpreter.get_output(taken.index(port["index"])).copy()
            for name, port in outputs.items()
        }

    return in_real_numbers(run, inputs, outputs, calls)


_EVERYWHERE = {
    "XNNPACK": on_xnnpack,
    "builtin kernels": on_builtin_kernels,
    "CompiledModel": on_compiled_model,
    "bundled": on_bundled,
}


def runtimes_for(report):
    """By name, for the file that this report is about."""
    if report.arena:
        return _EVERYWHERE | {"Micro": functools.partial(on_micro, report.arena.size_bytes)}
    return _EVERYWHERE


def _without_xnnpack(path):
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    return Interpreter(model_path=str(path), experimental_op_resolver_type=resolver)


def ports_of(path):
    runner = _without_xnnpack(path).get_signature_runner()
    return runner.get_input_details(), runner.get_output_details()


def _on_interpreter(interpreter, calls):
    runner = interpreter.get_signature_runner()

    def run(**arrays):
        # LiteRT's binding misreads a scalar of dtype object.
        arrays = {key: x.astype("S") if x.dtype == object else x for key, x in arrays.items()}
        try:
            return runner(**arrays)
        except ValueError as error:
            if "Invalid tensor size" not in str(error):
                raise
        # The model ran, but the binding cannot return a tensor that was resized to be empty.
        return {key: _output(interpreter, x) for key, x in runner.get_output_details().items()}

    return in_real_numbers(run, runner.get_input_details(), runner.get_output_details(), calls)


def _output(interpreter, port):
    if port["shape"].all():
        return interpreter.get_tensor(port["index"])
    return np.empty(port["shape"], object if port["dtype"] is np.bytes_ else port["dtype"])


def in_real_numbers(run, inputs, outputs, calls):
    results = (run(**{key: stored(x, inputs[key]) for key, x in call.items()}) for call in calls)
    return [{key: _real(x, outputs[key]) for key, x in result.items()} for result in results]


def stored(array, port):
    scale, zero_point = port["quantization"]
    if not scale:
        return array
    limits = np.iinfo(port["dtype"])
    steps = np.clip(np.rint(array / scale) + zero_point, limits.min, limits.max)
    return np.asarray(steps, port["dtype"])


def _real(array, port):
    scale, zero_point = port["quantization"]
    return (array.astype(np.float32) - zero_point) * np.float32(scale) if scale else array
