"""Taking edges apart into the values that a subgraph can take or return, and back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from converter.errors import ConverterError
from converter.frontends.tensorflow.lowering.edges import Edge, Failure, Refused, TensorList
from converter.frontends.tensorflow.lowering.flow import storage
from converter.frontends.tensorflow.lowering.registry import lowering_of
from converter.frontends.tensorflow.lowering.scope import NO_LOWERING, Scope
from converter.frontends.tensorflow.lowering.structure.steps import Body, short_name
from converter.ir import Dim, Value
from converter.rewrite.builder import Builder, Size


def passable(b: Scope, edge: Edge) -> Edge:
    """The edge with a reference read, and a list's elements in a buffer."""
    return storage.settled(b, edge) if isinstance(edge, TensorList) else b.read(edge)


def parts(b: Builder, edge: Edge) -> list[Value]:
    if isinstance(edge, TensorList) and edge.row_lengths is not None:
        return [part for level in edge.levels for part in parts(b, level)]
    if isinstance(edge, TensorList):
        return [part for part in (edge.buffer, edge.extents) if part] or [b.const(edge.length)]
    return [edge] if isinstance(edge, Value) else []


def rebuilt(b: Builder, like: Edge, values: Iterator[Value]) -> Edge:
    """The inverse of `parts`, for an edge of the same form."""
    if not isinstance(like, TensorList):
        return next(values) if isinstance(like, Value) else like
    return _rebuilt_list(b, like, values)


def _rebuilt_list(b: Builder, like: TensorList, values: Iterator[Value]) -> TensorList:
    if like.row_lengths is not None:
        return TensorList.of_ragged([_rebuilt_list(b, level, values) for level in like.levels])
    if like.buffer is None:
        return like._replace(length=next(values))
    return storage.with_buffer(b, like, next(values), like.extents and next(values))


def in_form_of(
    b: Builder, source: TensorList, other: TensorList, visible: Sequence[Edge] = ()
) -> TensorList:
    """The list, held so that it and `other` can meet once each has been through this.

    An unwritten list takes its elements' shape from the other, as far as that shows in `visible`.
    """
    if other.row_lengths is not None:
        pairs = zip(source.levels_like(other), other.levels, strict=True)
        return TensorList.of_ragged([in_form_of(b, *pair, visible) for pair in pairs])
    if source.buffer is not None or other.buffer is None:
        return storage.padded(b, source, other.ragged)
    tensors = [edge.buffer if isinstance(edge, TensorList) else edge for edge in visible]
    known = [x for x in tensors if isinstance(x, Value) and x.type.dims]
    sizes = [
        None if axis in other.ragged else _size(b, dim, known)
        for axis, dim in enumerate(other.buffer.shape[1:])
    ]
    return storage.allocated(b, source._replace(dtype=other.dtype), sizes)


def _size(b: Builder, dim: Dim, known: list[Value]) -> Size | None:
    if isinstance(dim, int):
        return dim
    return next((b.dim(x, x.shape.index(dim)) for x in known if dim in x.shape), None)


def mismatch() -> ConverterError:
    return ConverterError(
        "which variable or table it hands on is decided at run time",
        "Read the variables, and choose between their values.",
    )


def undecidable(refused: Refused, bodies: Iterable[Body]) -> Refused:
    """What became of control flow whose condition failed, with its own unknown ops added."""
    unknown = [step for body in bodies for step in body.walk() if not lowering_of(step.op)]
    errors = {
        s.name: ConverterError(NO_LOWERING, node=short_name(s.name), op=s.op) for s in unknown
    }
    return Refused([*refused.failures, *(Failure(*pair) for pair in errors.items())])
