"""Reading a file's tensors: their types, their quantization and their lazily loaded data."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array, Constant, DType, Quantization, Type, Value
from converter.ir.constant import SMALL
from converter.ir.types import BOOL, STRING, U8
from converter.limits import MAX_CONSTANT_BYTES, MAX_RANK
from converter.tflite.decoder import Decoder, Table, damaged, pick
from converter.tflite.elements import INT4, dtype_of, unpack_int4, unpack_strings
from converter.tflite.sparse import stored_positions

# Far more than any device holds in one tensor.
_MAX_ELEMENTS = 2**36


class TensorReader:
    def __init__(self, decoder: Decoder, model: Table, load: Callable[[range], Array]) -> None:
        """`load` gives the bytes in a range of the file, also once the decoder's data is closed."""
        self._decoder = decoder
        self._load = load
        self.spans: list[range] = [
            # An offset of 1 is the placeholder of an empty buffer.
            decoder.span(buffer["offset"], buffer["size"])
            if buffer["offset"] > 1
            else buffer["data"] or range(0)
            for buffer in model["buffers"]
        ]
        # Older tools never set has_rank, so in their files an empty shape means a scalar.
        self._states_ranks = any(
            tensor["has_rank"] for graph in model["subgraphs"] for tensor in graph["tensors"]
        )
        self._constants: dict[Hashable, Constant] = {}

    def values(self, subgraph: Table) -> list[Value]:
        tensors, inputs = subgraph["tensors"], set(subgraph["inputs"])
        values = []
        for index, tensor in enumerate(tensors):
            try:
                values.append(self._value(tensor, tensors, is_input=index in inputs))
            except ConverterError as error:
                cause = f"tensor {index} {tensor['name']!r}: {error.cause}"
                raise ConverterError(cause, error.remedy) from None
        return values

    def _value(self, tensor: Table, tensors: Sequence[Table], *, is_input: bool) -> Value:
        if tensor["external_buffer"]:
            raise ConverterError("its data is in another file, which is not supported")
        constant = None if is_input or tensor["is_variable"] else self._constant(tensor)
        sizes = constant.shape if constant else self._sizes(tensor)
        type = Type.declared(dtype_of(tensor["type"]), sizes)
        quantization = self._quantization(tensor, tensors) if type.dtype.kind in "iu" else None
        value = Value(Type(type.dtype, type.dims, quantization), tensor["name"], constant)
        value.is_variable = tensor["is_variable"]
        return value

    def _sizes(self, tensor: Table) -> tuple[int, ...] | None:
        shape, signature = _shape(tensor), tensor["shape_signature"]
        if not signature:
            return shape if shape or tensor["has_rank"] or not self._states_ranks else None
        if len(signature) != len(shape):
            raise damaged("its shape and its shape signature differ in rank")
        return tuple(-1 if free < 0 else size for size, free in zip(shape, signature, strict=True))

    def _constant(self, tensor: Table) -> Constant | None:
        span = tensor["buffer"] and pick(self.spans, tensor["buffer"], "buffer")
        if tensor["sparsity"]:
            return self._densified(tensor, span or range(0))
        if not span:
            return None
        key = (self._load, span, tensor["type"], _shape(tensor))
        if key not in self._constants:
            self._constants[key] = self._new_constant(key, span, tensor["type"], _shape(tensor))
        return self._constants[key]

    def _densified(self, tensor: Table, span: range) -> Constant:
        shape, code = _shape(tensor), tensor["type"]
        positions = stored_positions(self._decoder, tensor["sparsity"], shape)
        stored = self._new_constant(object(), span, code, positions.shape)
        if math.prod(shape) * stored.dtype.itemsize > MAX_CONSTANT_BYTES:
            raise damaged(f"its shape {list(shape)} is absurdly large")

        def load() -> Array:
            dense = np.zeros(shape, stored.dtype)
            dense.put(positions, stored.load())
            return dense

        return Constant(object(), stored.dtype, shape, load)

    def _new_constant(
        self, key: Hashable, span: range, code: int, shape: tuple[int, ...]
    ) -> Constant:
        dtype, count, load = dtype_of(code), math.prod(shape), self._load
        if dtype == STRING:
            return Constant.of(unpack_strings(self._decoder.copy(span), count).reshape(shape))
        size = (count + 1) // 2 if code == INT4 else count * dtype.itemsize
        if size != len(span):
            raise damaged(
                f"its shape {Type(dtype, shape)} needs {size} bytes, but its buffer has {len(span)}"
            )

        def elements(stored: Array) -> Array:
            flat = unpack_int4(stored, count) if code == INT4 else _viewed(stored, dtype)
            return flat.reshape(shape)

        if count <= SMALL:
            return Constant.of(elements(np.frombuffer(self._decoder.copy(span), U8)))
        return Constant(key, dtype, shape, lambda: elements(load(span)))

    def _quantization(self, tensor: Table, tensors: Sequence[Table]) -> Quantization | None:
        stored, shape = tensor["quantization"], tensor["shape"]
        bits = 4 if tensor["type"] == INT4 else None
        if stored and stored["details_type"]:
            return self._blockwise(stored["details"], shape, tensors)._replace(bits=bits)
        if not stored or not stored["scale"]:
            return None
        scales, zero_points = stored["scale"], stored["zero_point"] or (0,)
        if len(zero_points) not in (1, len(scales)):
            raise damaged(f"it has {len(scales)} scales but {len(zero_points)} zero points")
        # Some tools give a bias the axis of its weights.
        axis = stored["quantized_dimension"] if len(scales) > 1 and len(shape) > 1 else 0
        if len(scales) > 1 and pick(shape, axis, "quantized dimension") != len(scales):
            raise damaged(f"it has {len(scales)} scales for a dimension of {shape[axis]}")
        return Quantization(scales, zero_points * (len(scales) // len(zero_points)), axis, bits)

    def _blockwise(
        self, blocks: Table | None, shape: tuple[int, ...], tensors: Sequence[Table]
    ) -> Quantization:
        if blocks is None or blocks["zero_points"] >= 0:
            raise ConverterError("its kind of quantization is not supported")
        size = blocks["block_size"]
        scales = self._constant(pick(tensors, blocks["scales"], "tensor"))
        is_whole = size > 0 and shape and not shape[-1] % size
        if not (is_whole and scales and scales.dtype.kind == "f"):
            raise damaged(f"it lacks scales or does not divide into blocks of {size}")
        if scales.size * size != math.prod(shape):
            raise damaged(f"it has {scales.size} scales for {math.prod(shape) // size} blocks")
        self._decoder.spend(scales.size)
        flat = tuple(scales.load().reshape(-1).tolist())
        return Quantization(flat, (0,) * len(flat), block_size=size)


def _shape(tensor: Table) -> tuple[int, ...]:
    shape: tuple[int, ...] = tensor["shape"]
    if len(shape) > MAX_RANK:
        raise damaged(f"its rank is {len(shape)}, above the limit of {MAX_RANK}")
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) > _MAX_ELEMENTS:
        raise damaged(f"its shape {list(shape)} is negative or absurdly large")
    return shape


def _viewed(stored: Array, dtype: DType) -> Array:
    if dtype == BOOL:
        return stored.astype(BOOL)
    # Other tools do not always align their buffers, and BLAS needs that.
    return np.require(stored.view(dtype), requirements="A")
