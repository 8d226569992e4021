"""The bundled interpreter, with the Python interface of LiteRT's."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from converter.errors import listing
from converter.ir import Array, Graph, Quantization, Value
from converter.ir.types import RESOURCE, STRING, VARIANT
from converter.runtime.kernels import CustomOps
from converter.runtime.session import BadValueError, Session
from converter.tflite.reader import SignatureDef

Details: TypeAlias = "dict[str, Any]"

# What LiteRT reports for the types that NumPy lacks.
_STAND_INS = {STRING: np.bytes_, RESOURCE: np.object_, VARIANT: np.object_}


class Interpreter:
    """Runs a TFLite file with NumPy.

    `custom_ops` maps the name of a custom op to `function(*inputs, **attributes)`. `num_threads`
    and LiteRT's other `experimental_` switches only tune its kernels, so they have no effect.
    """

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | bytearray | memoryview | None = None,
        experimental_delegates: Sequence[object] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: object = None,
        experimental_preserve_all_tensors: bool = False,
        *,
        custom_ops: CustomOps | None = None,
        **switches: object,
    ) -> None:
        if unknown := [name for name in switches if not name.startswith("experimental_")]:
            raise TypeError(f"Interpreter got an unexpected keyword argument {unknown[0]!r}")
        if experimental_delegates:
            raise BadValueError(
                "the bundled interpreter cannot use delegates",
                "Leave out experimental_delegates, or use LiteRT's Interpreter.",
            )
        if (model_path is None) == (model_content is None):
            raise BadValueError("give either model_path or model_content")
        if num_threads is not None and not (isinstance(num_threads, int) and num_threads >= 1):
            raise BadValueError(f"num_threads must be an int of at least 1, not {num_threads!r}")
        model = bytes(model_content or b"") if model_path is None else Path(model_path)
        self._session = Session(model, custom_ops, experimental_preserve_all_tensors)
        self._main = self._session.graph(0)

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {"inputs": sorted(stated.inputs), "outputs": sorted(stated.outputs)}
            for key, stated in sorted(self._session.file.signature_defs.items())
        }

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """The key may be left out where the model has one signature."""
        signatures = self._session.file.signature_defs
        if signature_key is None and len(signatures) == 1:
            (signature_key,) = signatures
        if signature_key is None or signature_key not in signatures:
            raise BadValueError(
                f"the model has no signature {signature_key!r}",
                f"Its signatures are: {listing(signatures)}.",
            )
        return SignatureRunner(self._session, signatures[signature_key])

    def allocate_tensors(self) -> None:
        self._session.allocate(self._main)

    def resize_tensor_input(
        self, input_index: int, tensor_size: Iterable[int], strict: bool = False
    ) -> None:
        """With `strict`, only dynamic dimensions may change. Call `allocate_tensors` next."""
        value = self._session.value(self._main, input_index)
        self._session.resize(self._main, value, tuple(map(int, tensor_size)), strict=strict)

    def set_tensor(self, tensor_index: int, value: object) -> None:
        """Copy in an array, which must have the tensor's type and present shape."""
        self._session.set(self._main, self._session.value(self._main, tensor_index), value)

    def invoke(self) -> None:
        self._session.invoke(self._main)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        """A copy of the tensor."""
        graph = self._session.graph(subgraph_index)
        return self._session.view(graph, self._session.value(graph, tensor_index)).copy()

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives the tensor's present array, through which an input can be set."""
        return lambda: self._session.view(self._main, self._session.value(self._main, tensor_index))

    def get_input_details(self) -> list[Details]:
        return self._details_of(self._main.inputs)

    def get_output_details(self) -> list[Details]:
        return self._details_of(self._main.outputs)

    def num_subgraphs(self) -> int:
        return len(self._session.file.graphs)

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        graph = self._session.graph(subgraph_index)
        count = len(self._session.file.tensors[graph])
        return [_details(self._session, graph, index) for index in range(count)]

    def reset_all_variables(self) -> None:
        """Clear the state of fused recurrent ops. As in LiteRT, resource variables keep theirs."""
        self._session.executor.reset_variables(self._session.file.tensors[self._main])

    def _details_of(self, values: list[Value]) -> list[Details]:
        tensors = self._session.file.tensors[self._main]
        return [_details(self._session, self._main, tensors.index(value)) for value in values]


class SignatureRunner:
    """Calls one signature: `runner(x=array)` gives a dictionary of arrays."""

    def __init__(self, session: Session, stated: SignatureDef) -> None:
        self._session = session
        self._stated = stated

    def __call__(self, /, **inputs: object) -> dict[str, Array]:
        session, (graph, expected, outputs) = self._session, self._stated
        if inputs.keys() != expected.keys():
            raise BadValueError(
                f"the signature's inputs are {listing(expected)}, but it got {listing(inputs)}"
            )
        given = {session.value(graph, expected[key]): np.asarray(inputs[key]) for key in inputs}
        for value, array in given.items():
            session.resize(graph, value, array.shape, strict=False)
        session.allocate(graph)
        for value, array in given.items():
            session.set(graph, value, array)
        session.invoke(graph)
        return {
            key: session.view(graph, session.value(graph, index)).copy()
            for key, index in sorted(outputs.items())
        }

    def get_input_details(self) -> dict[str, Details]:
        return self._details_of(self._stated.inputs)

    def get_output_details(self) -> dict[str, Details]:
        return self._details_of(self._stated.outputs)

    def _details_of(self, indices: Mapping[str, int]) -> dict[str, Details]:
        graph = self._stated.graph
        return {key: _details(self._session, graph, indices[key]) for key in sorted(indices)}


def _details(session: Session, graph: Graph, index: int) -> Details:
    value = session.value(graph, index)
    shape, sizes = session.shape(graph, value), value.type.sizes
    scales, zero_points, axis, _, block_size = value.type.quantization or Quantization((), ())
    return {
        "name": value.name,
        "index": index,
        "shape": np.array(shape, np.int32),
        "shape_signature": np.array(sizes if sizes and -1 in sizes else shape, np.int32),
        "dtype": _STAND_INS.get(value.dtype, value.dtype.type),
        "quantization": (scales[0], zero_points[0]) if len(scales) == 1 else (0.0, 0),
        "quantization_parameters": {
            "scales": np.array(scales, np.float32),
            "zero_points": np.array(zero_points).astype(np.int32),
            "quantized_dimension": axis,
            "block_size": block_size or 0,
        },
        "sparsity_parameters": {},
    }
