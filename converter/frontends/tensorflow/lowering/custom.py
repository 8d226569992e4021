"""Emitting what has no builtin as a custom op, or as a Select TF op."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from converter.errors import ConverterError
from converter.frontends.tensorflow.format import TfNode
from converter.ir import DType, Type, Value
from converter.ir.graph import CUSTOM
from converter.options import Options
from converter.rewrite.builder import Builder
from converter.tflite.elements import TYPE_CODES

if TYPE_CHECKING:
    from flatbuffers import flexbuffers

# Element types that are widened as the model is read, which a foreign kernel would not expect.
_WIDENED = "bfloat16"


def as_custom_op(
    b: Builder, node: TfNode, inputs: Sequence[Value], options: Options
) -> list[Value]:
    """The node as it stands, for a kernel that the app brings."""
    types = stated_types(node, node.output_dtypes)
    if any(
        isinstance(value, np.dtype) and node.type_name(name) == _WIDENED
        for name, value in node.attrs.items()
    ):
        raise ConverterError(
            "a custom or Flex op cannot take bfloat16", "Cast to float32 around it."
        )
    if options.allow_flex and node.is_tensorflow_op:
        return _emit(b, f"Flex{node.op}", _flex_options(node), inputs, types)
    if not options.allow_custom_ops:
        raise ConverterError(
            "it is not one of TensorFlow's own ops, so Select TF ops do not have it",
            "Pass --allow-custom-ops, and register a kernel for it in the app.",
        )
    return emit_custom(b, node.op, node.attrs, inputs, types)


def emit_custom(
    b: Builder, name: str, attrs: Mapping[str, Any], inputs: Sequence[Value], types: Sequence[Type]
) -> list[Value]:
    """A custom op whose options are a FlexBuffer map of the attributes."""
    from flatbuffers import flexbuffers

    options = flexbuffers.Builder()
    with options.Map():
        for key in sorted(key for key in attrs if not key.startswith("_")):
            options.Key(key)
            _add(options, key, attrs[key])
    return _emit(b, name, bytes(options.Finish()), inputs, types)


def stated_types(node: TfNode, dtypes: Sequence[DType]) -> list[Type]:
    """The types of a node's outputs, with the shapes that TensorFlow recorded."""
    shapes = node.attrs.get("_output_shapes", ())
    return [
        Type.declared(dtype, shapes[at] if at < len(shapes) else None)
        for at, dtype in enumerate(dtypes)
    ]


def _emit(
    b: Builder, code: str, options: bytes, inputs: Sequence[Value], types: Sequence[Type]
) -> list[Value]:
    return b.emit_all(CUSTOM, *inputs, out=types, custom_code=code, custom_options=options)


def _flex_options(node: TfNode) -> bytes:
    """The op's name and its NodeDef, without the names and hints that vary between exports."""
    from flatbuffers import flexbuffers

    proto = node.to_proto()
    proto.ClearField("name")
    proto.input[:] = [""] * len(proto.input)
    for name in [name for name in proto.attr if name.startswith("_")]:
        del proto.attr[name]
    options = flexbuffers.Builder()
    with options.Vector():
        options.String(node.op)
        _add_bytes(options, proto.SerializeToString(deterministic=True))
    return bytes(options.Finish())


def _add(options: flexbuffers.Builder, key: str, value: object) -> None:
    if isinstance(value, np.dtype):
        options.Int(TYPE_CODES[value])
    elif isinstance(value, str):
        _add_bytes(options, value.encode(errors="surrogateescape"))
    elif isinstance(value, bool | int | float):
        options.Add(value)
    elif type(value) in (list, tuple) and isinstance(value, Sequence):
        # Kernels written for TensorFlow's converter read a list of numbers as a typed vector.
        is_typed = value and isinstance(value[0], int | float | np.dtype)
        with options.TypedVector() if is_typed else options.Vector():
            for item in value:
                _add(options, key, item)
    else:
        raise ConverterError(
            f"its attribute {key} is a tensor, a function or an unknown shape, "
            "which a custom op's options cannot hold",
            "Pass --allow-flex, or make the attribute an input.",
        )


def _add_bytes(options: flexbuffers.Builder, data: bytes) -> None:
    """Kernels read these with AsString, but the builder's own method takes only valid text."""
    from flatbuffers import flexbuffers

    options._WriteBlob(data, append_zero=True, type_=flexbuffers.Type.STRING)
