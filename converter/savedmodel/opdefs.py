"""What TensorFlow declares about an op: its arguments, its attributes and their defaults."""

from __future__ import annotations

import functools

from converter import limits
from converter._schema.tensorflow_ops import OP_DEFS
from converter.errors import ConverterError
from converter.ir.types import DType
from converter.savedmodel.attrs import Attrs
from converter.savedmodel.protos import COPY_AGAIN, Proto, parse
from converter.savedmodel.tensors import element_type

# How a declared type is spelled as a field of AttrValue.
_FIELDS = {"string": "s", "int": "i", "float": "f", "bool": "b"}


class OpDef:
    """An op's declaration, or a function's where a node calls it by name."""

    __slots__ = ("_fields", "_outputs", "defaults", "is_stateful")

    def __init__(self, proto: Proto) -> None:
        self.is_stateful: bool = proto.is_stateful
        self.defaults = {
            attr.name: attr.default_value for attr in proto.attr if attr.HasField("default_value")
        }
        self._outputs = list(proto.output_arg)
        self._fields = {attr.name: _FIELDS.get(attr.type, attr.type) for attr in proto.attr}

    def output_ranges(self, attrs: Attrs) -> dict[str, range]:
        """The flat positions of each named output, which may be a list of tensors."""
        ranges, start = {}, 0
        for output in self._outputs:
            ranges[output.name] = range(start, start + _count(output, attrs))
            start = ranges[output.name].stop
        return ranges

    def output_dtypes(self, attrs: Attrs) -> list[DType]:
        dtypes: list[DType] = []
        for output in self._outputs:
            if output.type_list_attr:
                dtypes += attrs[output.type_list_attr]
            elif output.type_attr:
                dtypes += [attrs[output.type_attr]] * _count(output, attrs)
            else:
                dtypes += [element_type(output.type).dtype] * _count(output, attrs)
        return dtypes


def _count(output: Proto, attrs: Attrs) -> int:
    if output.type_list_attr:
        return len(attrs[output.type_list_attr])
    count: int = attrs[output.number_attr] if output.number_attr else 1
    if not 0 <= count <= limits.MAX_INLINED_NODES:
        raise ConverterError(f"a node cannot have {count} outputs", COPY_AGAIN)
    return count


@functools.cache
def tensorflow_op(name: str) -> OpDef | None:
    """The declaration of an op that is part of TensorFlow."""
    return OpDef(parse("OpDef", OP_DEFS[name], "the op table")) if name in OP_DEFS else None
