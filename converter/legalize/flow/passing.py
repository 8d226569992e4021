"""Taking edges apart into the values that a subgraph can take or return, and back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from converter.errors import ConverterError
from converter.ir import Value
from converter.legalize.edges import Edge, Failure, Refused, TensorList
from converter.legalize.flow import storage
from converter.legalize.registry import LOWERINGS
from converter.legalize.scope import NO_LOWERING, Scope
from converter.legalize.structure.steps import Body, short_name
from converter.rewrite.builder import Builder


def passable(b: Scope, edge: Edge) -> Edge:
    """The edge with a reference read, and a list's elements in a buffer."""
    return storage.settled(b, edge) if isinstance(edge, TensorList) else b.read(edge)


def parts(b: Builder, edge: Edge) -> list[Value]:
    if isinstance(edge, TensorList):
        buffers = [edge.buffer] if edge.buffer else []
        return [*buffers, b.const(edge.length)] if _states_length(edge) else buffers
    return [edge] if isinstance(edge, Value) else []


def rebuilt(b: Builder, like: Edge, values: Iterator[Value]) -> Edge:
    """The inverse of `parts`, for an edge of the same form."""
    if not isinstance(like, TensorList):
        return next(values) if isinstance(like, Value) else like
    buffer = like.buffer and next(values)
    if buffer and not _states_length(like):
        return storage.with_buffer(b, like, buffer)
    return like._replace(buffer=buffer, length=next(values))


def in_form_of(b: Builder, source: TensorList, other: TensorList) -> TensorList:
    """The list, held so that it and `other` can meet once each has been through this."""
    if source.buffer is None and other.buffer is not None:
        return storage.bare(b, source._replace(dtype=other.dtype), other.buffer.shape[1:])
    is_bare = source.buffer is not None and (
        source.may_be_bare or other.may_be_bare or not other.buffer
    )
    return source._replace(may_be_bare=is_bare)


def mismatch() -> ConverterError:
    return ConverterError(
        "which variable or table it hands on is decided at run time",
        "Read the variables, and choose between their values.",
    )


def undecidable(refused: Refused, bodies: Iterable[Body]) -> Refused:
    """What became of control flow whose condition failed, with its own unknown ops added."""
    unknown = [step for body in bodies for step in body.walk() if step.op not in LOWERINGS]
    errors = {
        s.name: ConverterError(NO_LOWERING, node=short_name(s.name), op=s.op) for s in unknown
    }
    return Refused([*refused.failures, *(Failure(*pair) for pair in errors.items())])


def _states_length(source: TensorList) -> bool:
    return source.buffer is None or source.may_be_bare
