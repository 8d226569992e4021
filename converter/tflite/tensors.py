"""Reading a file's tensors: their types, their quantization and their lazily loaded data."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array, Constant, DType, Quantization, Type, Value
from converter.ir.constant import SMALL
from converter.ir.types import BOOL, STRING, U8, dtype_name
from converter.limits import MAX_CONSTANT_BYTES, MAX_RANK
from converter.tflite.decoder import IS_NEWER, Decoder, Table, damaged, pick
from converter.tflite.elements import (
    INT4,
    PACKED_BITS,
    TYPE_CODES,
    code_of,
    dtype_of,
    unpack_int4,
    unpack_strings,
)
from converter.tflite.mapping import Loader
from converter.tflite.sparse import stored_positions

# Far more than any device holds in one tensor.
_MAX_ELEMENTS = 2**36
# Sparse tensors may together unfold to so many bytes, and so many more for each byte of the file.
_FREE_DENSE_BYTES, _MOST_GROWTH = 2**24, 1000


class TensorReader:
    def __init__(self, decoder: Decoder, model: Table, load: Loader) -> None:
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
        self._room_to_densify = _FREE_DENSE_BYTES + _MOST_GROWTH * decoder.size
        self._constants: dict[Hashable, Constant] = {}
        # The tensors that can only be described, each with the reason.
        self.unreadable: dict[Value, str] = {}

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
        constant = None if is_input or tensor["is_variable"] else self._constant(tensor)
        sizes = constant.shape if constant else self._sizes(tensor)
        type = Type.declared(dtype_of(tensor["type"]), sizes)
        quantization = self._quantization(tensor, tensors) if type.dtype.kind in "iuV" else None
        value = Value(Type(type.dtype, type.dims, quantization), tensor["name"], constant)
        value.is_variable = tensor["is_variable"]
        if reason := _unreadable(tensor) or _unknown_quantization(tensor):
            self.unreadable[value] = reason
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
        if (span or tensor["external_buffer"]) and (reason := _unreadable(tensor)):
            return _without_data(tensor, reason)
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
        dense_bytes = math.prod(shape) * stored.dtype.itemsize
        self._room_to_densify -= dense_bytes
        if self._room_to_densify < 0 or dense_bytes > MAX_CONSTANT_BYTES:
            raise damaged(f"its shape {list(shape)} is absurdly large for a file of this size")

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
        bits = PACKED_BITS.get(tensor["type"])
        if not stored or _unknown_quantization(tensor):
            return None
        if stored["details_type"]:
            return self._blockwise(stored["details"], shape, tensors)._replace(bits=bits)
        if not stored["scale"]:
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
        self, blocks: Table, shape: tuple[int, ...], tensors: Sequence[Table]
    ) -> Quantization:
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


def _unreadable(tensor: Table) -> str | None:
    """Why the tensor's elements cannot be held in an array."""
    if tensor["external_buffer"]:
        return f"the data of {tensor['name']!r} is in another file"
    dtype = dtype_of(tensor["type"])
    return has_odd_type(tensor["name"], dtype) if code_of(dtype) is None else None


def has_odd_type(name: str, dtype: DType) -> str | None:
    """Why nothing here computes with such a tensor."""
    return None if dtype in TYPE_CODES else f"{name!r} has the type {dtype_name(dtype)}"


def _unknown_quantization(tensor: Table) -> str | None:
    stored = tensor["quantization"]
    if not stored or not stored["details_type"]:
        return None
    blocks = stored["details"]
    is_known = blocks and IS_NEWER not in blocks and blocks["zero_points"] < 0
    return None if is_known else f"{tensor['name']!r} has an unknown kind of quantization"


def _without_data(tensor: Table, reason: str) -> Constant:
    def load() -> Array:
        raise ConverterError(f"{reason}, which is not supported")

    return Constant(object(), dtype_of(tensor["type"]), _shape(tensor), load)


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
