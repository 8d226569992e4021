"""One way to call a model, whichever runtime runs it."""

from __future__ import annotations

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from converter.errors import ConverterError, import_extra, listing, located
from converter.ir import Array, Graph, Signature, Type, Value
from converter.ir.program import DEFAULT_KEY
from converter.ir.types import STRING
from converter.ops.custom import DETECTION
from converter.options import BUNDLED, LITERT
from converter.runtime.executor import Executor, Observer
from converter.tflite.custom_options import attributes
from converter.tflite.reader import ModelFile, read

# What TFLite Micro's arena holds besides tensors: records for each of them, and scratch space.
_ARENA_BYTES_PER_TENSOR = 1024
_ARENA_SPARE_BYTES = 2**22
# What LiteRT's binding says of a tensor that its kernel left without a buffer, as it is empty.
_NO_BUFFER = "Invalid tensor size"
_GPU_REMEDY = (
    "It needs a GPU driver, and fixed shapes: convert with --target gpu and --input-shape."
)


def open_engine(
    model: Path | bytes, runtime: str = BUNDLED, *, observe: Observer | None = None
) -> Engine:
    """The file's structure is checked first. Only the bundled interpreter can be observed."""
    file = read(model)
    with located(model=file.name):
        if runtime == BUNDLED:
            return _Bundled(file, observe)
        return _NATIVE[runtime](file, model)


class Engine(ABC):
    """A loaded model, whose state lasts from one call to the next."""

    def __init__(self, file: ModelFile) -> None:
        self.file = file
        # What the runtime has spent on calls.
        self.seconds = 0.0

    def signature(self, key: str | None) -> Signature:
        """Without a key: the only signature, or else `serving_default`."""
        signatures = {signature.key: signature for signature in self.file.program.signatures}
        default = next(iter(signatures)) if len(signatures) == 1 else DEFAULT_KEY
        if (key or default) not in signatures:
            raise ConverterError(
                f"it has no signature {key}" if key else "it has several signatures",
                f"Choose one with --signature: {listing(signatures)}.",
                model=self.file.name,
            )
        return signatures[key or default]

    def run(self, signature_key: str | None, inputs: Mapping[str, Array]) -> dict[str, Array]:
        signature = self.signature(signature_key)
        keys = [port.key for port in signature.inputs]
        with located(model=self.file.name):
            if inputs.keys() != set(keys):
                raise ConverterError(f"its inputs are {listing(keys)}, not {listing(inputs)}")
            for key, value in zip(keys, signature.graph.inputs, strict=True):
                if inputs[key].dtype != value.dtype:
                    given = Type(inputs[key].dtype, inputs[key].shape)
                    raise ConverterError(f"its input {key} is {value.type}, not {given}")
            outputs, seconds = self.timed(signature, [inputs[key] for key in keys])
        self.seconds += seconds
        _clear_unused_slots(dict(zip(signature.graph.outputs, outputs, strict=True)))
        return {port.key: array for port, array in zip(signature.outputs, outputs, strict=True)}

    def timed(self, signature: Signature, arrays: list[Array]) -> tuple[list[Array], float]:
        start = time.perf_counter()
        return self._run(signature, arrays), time.perf_counter() - start

    @abstractmethod
    def _run(self, signature: Signature, arrays: list[Array]) -> list[Array]:
        """Inputs and outputs are in the order of the signature's ports."""


def _clear_unused_slots(outputs: Mapping[Value, Array]) -> None:
    """LiteRT's op for detection leaves whatever was in memory after its last box."""
    for node in {value.producer for value in outputs}:
        if node and node.options.get("custom_code") == DETECTION and node.outputs[-1] in outputs:
            stated = attributes(node.options["custom_options"])
            each = 1 if stated.get("use_regular_nms") else stated["max_classes_per_detection"]
            used = int(outputs[node.outputs[-1]].sum()) * each
            for value in outputs.keys() & node.outputs[:-1]:
                outputs[value][:, used:] = 0


class _Bundled(Engine):
    def __init__(self, file: ModelFile, observe: Observer | None) -> None:
        super().__init__(file)
        self._executor = Executor(file.program, observe=observe)

    def _run(self, signature: Signature, arrays: list[Array]) -> list[Array]:
        return [array.copy() for array in self._executor.run(signature.graph, arrays)]


class _LiteRT(Engine):
    def __init__(self, file: ModelFile, model: Path | bytes) -> None:
        super().__init__(file)
        module = import_extra("ai_edge_litert.interpreter", "LiteRT", "litert")
        with _failures_of("LiteRT"):
            # LiteRT takes a path only as valid text.
            if isinstance(model, Path) and str(model).isprintable():
                self._interpreter = module.Interpreter(model_path=str(model))
            else:
                content = model.read_bytes() if isinstance(model, Path) else model
                self._interpreter = module.Interpreter(model_content=content)

    def _run(self, signature: Signature, arrays: list[Array]) -> list[Array]:
        arrays = [_without_lone_object(array) for array in arrays]
        with _failures_of("LiteRT"):
            if self.file.signature_defs:
                self._call_signature(signature, arrays)
            else:
                self._call_by_index(signature.graph, arrays)
            return [self._output(signature.graph, value) for value in signature.graph.outputs]

    def _call_signature(self, signature: Signature, arrays: list[Array]) -> None:
        runner = self._interpreter.get_signature_runner(signature.key)
        try:
            runner(**{port.key: x for port, x in zip(signature.inputs, arrays, strict=True)})
        except ValueError as error:
            if _NO_BUFFER not in str(error):
                raise

    def _call_by_index(self, graph: Graph, arrays: list[Array]) -> None:
        indices = map(self.file.tensors[graph].index, graph.inputs)
        given = dict(zip(indices, arrays, strict=True))
        for index, array in given.items():
            self._interpreter.resize_tensor_input(index, array.shape)
        self._interpreter.allocate_tensors()
        for index, array in given.items():
            self._interpreter.set_tensor(index, array)
        self._interpreter.invoke()

    def _output(self, graph: Graph, value: Value) -> Array:
        number, index = self.file.graphs.index(graph), self.file.tensors[graph].index(value)
        try:
            return np.asarray(self._interpreter.get_tensor(index, number))
        except ValueError:
            details = self._interpreter.get_tensor_details(number)
            shapes = {each["index"]: each["shape"] for each in details}
            if 0 not in shapes.get(index, ()):
                raise
            return np.empty(shapes[index], value.dtype)


def _without_lone_object(array: Array) -> Array:
    """LiteRT's binding takes a scalar's memory for its text, even where that holds a pointer."""
    if array.dtype != STRING or array.ndim:
        return array
    text = array.item()
    return np.ndarray((), f"S{len(text)}", text)


class _Gpu(Engine):
    """LiteRT's accelerator in float32, with the CPU for the ops that it leaves."""

    def __init__(self, file: ModelFile, model: Path | bytes) -> None:
        super().__init__(file)
        module = import_extra("ai_edge_litert.compiled_model", "LiteRT", "litert")
        hardware = module.HardwareAccelerator
        options = module.Options(
            hardware.GPU | hardware.CPU, gpu_options=module.GpuOptions(enforce_f32=True)
        )
        content = model if isinstance(model, bytes) else model.read_bytes()
        with _failures_of("LiteRT's GPU accelerator", _GPU_REMEDY):
            self._model = module.CompiledModel.from_buffer(content, options=options)

    def _run(self, signature: Signature, arrays: list[Array]) -> list[Array]:
        graph, model, shapes = signature.graph, self._model, self.file.shapes
        for port, value, array in zip(signature.inputs, graph.inputs, arrays, strict=True):
            if array.shape != tuple(shapes[value]):
                raise ConverterError(
                    f"on the GPU its input {port.key} has the shape {list(shapes[value])}, "
                    f"not {list(array.shape)}",
                    _GPU_REMEDY,
                )
        key = signature.key if self.file.signature_defs else next(iter(model.get_signature_list()))
        with _failures_of("LiteRT's GPU accelerator", _GPU_REMEDY):
            given = {x.key: model.create_input_buffer_by_name(key, x.key) for x in signature.inputs}
            taken = {
                x.key: model.create_output_buffer_by_name(key, x.key) for x in signature.outputs
            }
            for buffer, array in zip(given.values(), arrays, strict=True):
                buffer.write(np.ascontiguousarray(array))
            model.run_by_name(key, given, taken)
            return [
                buffer.read(math.prod(shapes[x]), x.dtype).reshape(shapes[x])
                for buffer, x in zip(taken.values(), graph.outputs, strict=True)
            ]


class _Micro(Engine):
    def __init__(self, file: ModelFile, model: Path | bytes) -> None:
        super().__init__(file)
        module = import_extra("tflite_micro.python.tflite_micro.runtime", "TFLite Micro", "micro")
        computed = [value for value in file.shapes if not value.constant]
        arena = sum(math.prod(file.shapes[value]) * value.dtype.itemsize for value in computed)
        arena = 2 * arena + _ARENA_BYTES_PER_TENSOR * len(file.shapes) + _ARENA_SPARE_BYTES
        with _failures_of("TFLite Micro"):
            content = model if isinstance(model, bytes) else model.read_bytes()
            self._interpreter = module.Interpreter.from_bytes(content, arena_size=arena)

    def _run(self, signature: Signature, arrays: list[Array]) -> list[Array]:
        graph = signature.graph
        if graph is not self.file.graphs[0]:
            raise ConverterError(
                "TFLite Micro runs only a file's first signature",
                f"Convert with --signature {signature.key}.",
            )
        with _failures_of("TFLite Micro"):
            for position, array in enumerate(arrays):
                self._interpreter.set_input(array, position)
            self._interpreter.invoke()
            return [self._interpreter.get_output(at).copy() for at in range(len(graph.outputs))]


_NATIVE: dict[str, Callable[[ModelFile, Path | bytes], Engine]] = {
    LITERT: _LiteRT,
    "gpu": _Gpu,
    "micro": _Micro,
}


@contextmanager
def _failures_of(runtime: str, remedy: str | None = None) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError, TypeError, MemoryError) as error:
        raise ConverterError(f"{runtime} cannot run it: {str(error).strip()}", remedy) from None
