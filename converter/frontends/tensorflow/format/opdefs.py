"""What TensorFlow declares about an op: its arguments, its attributes and their defaults."""

from __future__ import annotations

import functools

from converter import limits
from converter._schema.tensorflow_ops import OP_DEFS
from converter.errors import ConverterError
from converter.frontends.tensorflow.format.attrs import Attrs, AttrSpec
from converter.frontends.tensorflow.format.protos import COPY_AGAIN, Proto, parse
from converter.frontends.tensorflow.format.tensors import element_type
from converter.ir.types import DType


class OpDef:
    """An op's declaration, or a function's where a node calls it by name."""

    __slots__ = ("_fixed_count", "_fixed_ranges", "_inputs", "_outputs", "attrs", "is_stateful")

    def __init__(self, proto: Proto) -> None:
        self.is_stateful: bool = proto.is_stateful
        self.attrs = {
            attr.name: AttrSpec(
                attr.type, attr.default_value if attr.HasField("default_value") else None
            )
            for attr in proto.attr
        }
        self._inputs = list(proto.input_arg)
        self._outputs = list(proto.output_arg)
        self._fixed_count = None if _has_lists(self._inputs) else len(self._inputs)
        singles = {output.name: range(at, at + 1) for at, output in enumerate(self._outputs)}
        self._fixed_ranges = None if _has_lists(self._outputs) else singles

    @property
    def takes_references(self) -> bool:
        """Whether it gets TensorFlow 1 variables themselves, which it may then change."""
        return any(arg.is_ref for arg in self._inputs)

    def input_count(self, attrs: Attrs) -> int:
        return self._fixed_count or sum(_count(arg, attrs) for arg in self._inputs)

    def output_ranges(self, attrs: Attrs) -> dict[str, range]:
        """The flat positions of each named output, which may be a list of tensors."""
        if self._fixed_ranges is not None:
            return self._fixed_ranges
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


def _has_lists(args: list[Proto]) -> bool:
    return any(arg.number_attr or arg.type_list_attr for arg in args)


def _count(arg: Proto, attrs: Attrs) -> int:
    """How many tensors an argument stands for."""
    if arg.type_list_attr:
        return len(attrs[arg.type_list_attr])
    count: int = attrs[arg.number_attr] if arg.number_attr else 1
    if not 0 <= count <= limits.MAX_INLINED_NODES:
        raise ConverterError(f"a node cannot have {count} inputs or outputs", COPY_AGAIN)
    return count


@functools.cache
def tensorflow_op(name: str) -> OpDef | None:
    """The declaration of an op that is part of TensorFlow."""
    return OpDef(parse("OpDef", OP_DEFS[name], "the op table")) if name in OP_DEFS else None
