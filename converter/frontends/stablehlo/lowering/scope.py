"""Lowering a region: its ops in order, with edges in place of tensors."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np

from converter import limits
from converter.errors import ConverterError
from converter.frontends.stablehlo.format.cursor import damaged
from converter.frontends.stablehlo.format.elements import FOREIGN, TensorType
from converter.frontends.stablehlo.format.module import Module, Op, Region, Slot
from converter.frontends.stablehlo.lowering.edges import (
    Bundle,
    Edge,
    Spread,
    compact,
    sizes_of,
    spread,
    tensor,
    whole,
)
from converter.frontends.stablehlo.lowering.narrow import narrowed
from converter.frontends.stablehlo.lowering.refusal import unknown_op
from converter.frontends.stablehlo.lowering.registry import LOWERINGS, Lowering, Takes
from converter.ir import Graph, Sym, Value
from converter.ir.dims import normalize_axis
from converter.options import Options
from converter.rewrite.builder import Builder, Size

# Lowers a call of the function, outside the module, that has this number.
Host = Callable[[Builder, int, list[Value]], Sequence[Value]]

# The parts of JAX's name for an op that say nothing of the model.
_NOISE = re.compile(r"\bp?jit\([^/]*\)/?|\[.*", re.DOTALL)
_IDLE_ON_SCALARS = ("broadcast_in_dim", "reshape")
# What a body on scalars may hold besides elementwise ops.
_IN_SCALAR_BODIES = ("constant", "call", "composite", "bitcast_convert", *_IDLE_ON_SCALARS)
_ON_SIZES = ("constant", "reshape", "concatenate", "broadcast_in_dim")


class Budget:
    """Bounds the ops that are lowered, since calls and loops multiply them."""

    def __init__(self) -> None:
        self._left = limits.MAX_INLINED_NODES

    def spend(self, ops: int) -> None:
        self._left -= ops
        if self._left < 0:
            raise ConverterError(
                f"with its calls inlined, the module has over {limits.MAX_INLINED_NODES} ops",
                "Use jax.lax.scan for what repeats, or export the model again if it is damaged.",
            )


class Scope(Builder):
    """The builder that lowerings get. It can also lower the regions and functions of an op."""

    def __init__(self, outer: Builder, module: Module, options: Options, host: Host | None) -> None:
        super().__init__(outer.program, outer.graph, outer.before, outer.source)
        self.module = module
        self.options = options
        self.host = host
        self.budget = Budget()
        # Whether a body that is written for scalars is being applied to whole tensors.
        self.is_mapping = False
        # For each counter of a loop around the present op: it is at least 0, and below this.
        self.stops: dict[Value, Value] = {}
        self._edges: dict[Slot, Edge] = {}
        # By graph. JAX spells out a shape anew for each broadcast, which makes most of its ops.
        self._dims: dict[tuple[Graph, Sym], Size] = {}
        self._repeated: dict[object, Sequence[Edge]] = {}
        self._depth = 0
        # The name of the call around the present op.
        self._prefix = ""
        # Of the present op, or else of the one around it: JAX's own functions have no lines.
        self._line = ""

    def evaluate(self, region: Region, arguments: Sequence[Edge]) -> list[Edge]:
        if len(arguments) != len(region.arguments):
            raise damaged(f"{len(arguments)} values are passed for {len(region.arguments)}")
        if self._depth > limits.MAX_NESTING:
            raise damaged("its calls are nested too deeply")
        self.budget.spend(len(region.ops) + 1)
        inner, edges = self._copy(), self._edges
        inner._depth += 1
        edges.update(zip(region.arguments, arguments, strict=True))
        for op in region.ops:
            edges.update(zip(op.results, inner._step(op, self), strict=True))
        return [edges[slot] for slot in region.results]

    def call(self, function: object, arguments: Sequence[Edge]) -> list[Edge]:
        inner = self._copy()
        inner._edges, inner._prefix = {}, self.source
        return inner.evaluate(self.module.function(function), arguments)

    def map(self, body: Region, *tensors: Value) -> list[Value]:
        """Apply a body on scalars to each element. The tensors broadcast against the first."""
        inner = self._copy()
        inner.is_mapping = True
        results = [compact(edge) for edge in inner.evaluate(body, tensors)]
        if self.is_mapping:
            return results
        return [whole(self, self._like(result, tensors[0])) for result in results]

    def known(self, slot: Slot) -> Edge | None:
        """What a value that was defined before the present op stands for."""
        return self._edges.get(slot)

    def dim(self, x: Value, axis: int) -> Size:
        size = x.shape[normalize_axis(axis, x.rank)]
        if isinstance(size, int):
            return size
        if (self.graph, size) not in self._dims:
            self._dims[self.graph, size] = super().dim(x, axis)
        return self._dims[self.graph, size]

    def _copy(self) -> Self:
        return copy.copy(self)

    def _step(self, op: Op, outer: Scope) -> Sequence[Edge]:
        location = self.module.location(op)
        self.source = self._name(location.name) or outer.source
        self._line = location.line or outer._line
        name = op.kind
        try:
            operands = [self._edges[slot] for slot in op.operands]
            if name not in _ON_SIZES or self.is_mapping or not all(map(_is_size, operands)):
                return self._lower(op, name, operands)
            key = self.graph, name, op.attributes.identity, op.results[0].type, *operands
            if key not in self._repeated:
                self._repeated[key] = self._lower(op, name, operands)
            return self._repeated[key]
        except ConverterError as error:
            if self._line and not error.op:
                error.cause += f", at {self._line}"
            kind = f"custom call {name[1:]}" if name[:1] == "@" else f"stablehlo.{name}"
            raise error.locate(node=self.source, op=name if "." in op.name else kind) from None
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            # Nothing has checked the op against its definition, so this is where a fault shows.
            raise ConverterError(
                f"its operands or attributes are not what the op takes ({error!r})",
                "If JAX runs this model, report a bug with the output of --debug.",
                node=self.source,
                op=f"stablehlo.{op.name}",
            ) from error

    def _name(self, stated: str) -> str:
        name = _NOISE.sub("", stated).strip("/")
        if not name or name.startswith(self._prefix):
            return name
        return f"{self._prefix}/{name}"

    def _lower(self, op: Op, name: str, operands: list[Edge]) -> Sequence[Edge]:
        if op.results and all(map(_is_empty, op.results)) and name[:1] != "@":
            types = [slot.tensor for slot in op.results]
            return [self.const(np.zeros(type.static_sizes, type.dtype)) for type in types]
        lowering = LOWERINGS.get(name)
        if lowering is None:
            raise unknown_op(name)
        if self.is_mapping and lowering.takes is not Takes.ELEMENTS:
            if name not in _IN_SCALAR_BODIES or any(slot.tensor.sizes for slot in op.results):
                raise ConverterError(
                    "it is in the body of a reduction, sort or scatter, and is not elementwise",
                    "Write that function with elementwise operations on scalars.",
                )
            if name in _IDLE_ON_SCALARS:
                return operands
        results = self._apply(lowering, op, operands)
        return [self._checked(*pair) for pair in zip(op.results, results, strict=True)]

    def _apply(self, lowering: Lowering, op: Op, operands: list[Edge]) -> Sequence[Edge]:
        given: Sequence[Edge] = operands
        if lowering.takes is Takes.VALUES:
            given = [whole(self, edge) for edge in operands]
        elif lowering.takes is Takes.ELEMENTS:
            given = [compact(edge) for edge in operands]
        result = lowering.function(self, *given, **lowering.arguments(op))
        if lowering.takes is not Takes.ELEMENTS:
            return [result] if isinstance(result, Edge) else result
        result = narrowed(self, result, op.results[0].tensor.element)
        if self.is_mapping:
            return [result]
        return [self._like(result, max(operands, key=_completeness))]

    def _like(self, result: Value, operand: Edge) -> Edge:
        """An elementwise result in the shape of an operand."""
        if isinstance(operand, Value) and result.type.sizes == operand.type.sizes:
            return result
        return spread(result, sizes_of(self, operand))

    def _checked(self, slot: Slot, edge: Edge) -> Edge:
        """The result, which must be of its stated type, and learns the sizes that it lacks."""
        stated = slot.type
        if stated == FOREIGN or (isinstance(edge, Bundle) and not isinstance(stated, TensorType)):
            return edge
        found, stated = tensor(edge).type, slot.tensor
        if found.dtype == stated.dtype and (self.is_mapping or stated.sizes in (None, found.sizes)):
            return edge
        if not stated.declared.admits(found):
            raise damaged(f"the result is {found}, but is stated to be {stated.declared}")
        pairs = list(zip(found.shape, stated.declared.shape, strict=True))
        if all(isinstance(dim, int) or isinstance(size, Sym) for dim, size in pairs):
            return edge
        wanted = [size if isinstance(size, int) else None for _, size in pairs]
        sizes = [
            now if size is None else size
            for now, size in zip(sizes_of(self, edge), wanted, strict=True)
        ]
        if isinstance(edge, Spread):
            return Spread(edge.compact, sizes)
        return self.reshape(whole(self, edge), sizes)


def _is_size(edge: Edge) -> bool:
    return isinstance(edge, Value) and edge.dtype.kind == "i" and edge.type.dims in ((), (1,))


def _is_empty(slot: Slot) -> bool:
    sizes = slot.type.sizes if isinstance(slot.type, TensorType) else None
    return sizes is not None and 0 in sizes and -1 not in sizes


def _completeness(operand: Edge) -> tuple[int, bool]:
    """Highest for the operand that best tells an elementwise op's shape."""
    if isinstance(operand, Spread):
        return len(operand.sizes), False
    return compact(operand).rank, True
