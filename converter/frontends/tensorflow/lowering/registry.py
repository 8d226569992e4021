"""The table from TensorFlow op to lowering.

A lowering is called as `lowering(b, *inputs)`, and gets the node's attributes that it names as
keyword-only parameters, the node itself as `node`, and the graphs that it calls as `bodies`.
It returns the node's output, or a sequence of them. An attribute that it neither names nor lists
under `ignores` must be at its default.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from converter.errors import ConverterError, listing
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.format.opdefs import OpDef
from converter.ir import Value
from converter.rewrite.builder import Builder

Function = TypeVar("Function", bound=Callable[..., Any])


class Lowering(NamedTuple):
    function: Callable[..., Any]
    # For docs/ops.md: what the lowering refuses, or where it is approximate.
    limits: str
    # Attributes that cannot change the result. Types and list lengths need not be listed.
    ignores: frozenset[str]
    # Whether inputs may be lists, resources and the like, rather than only tensors.
    takes_handles: bool
    # Whether it hands on inputs that could not be lowered, since not every result needs them.
    forwards: bool
    # Whether it changes state, and so is lowered even where nothing reads its result.
    writes: bool


# A module registers its lowerings as it is imported. Most networks need only the first few.
_SEARCH_ORDER = (
    *("flow.basics", "flow.variables", "tensors.elementwise", "tensors.shapes", "tensors.slicing"),
    *("tensors.reductions", "tensors.linalg", "tensors.layout", "tensors.casts", "tensors.gather"),
    *("layers.activations", "layers.convolution", "layers.normalization", "layers.pooling"),
    *("tensors.functions", "flow", "tensors", "layers", "signals", "text"),
)

# Those of the modules that are imported so far.
_LOWERINGS: dict[str, Lowering] = {}
# Ops on tensors that gradients also apply to whole lists.
_ON_LISTS: dict[str, Lowering] = {}


def lowering_of(op: str) -> Lowering | None:
    for name in _SEARCH_ORDER:
        if op in _LOWERINGS:
            break
        _import(name)
    return _LOWERINGS.get(op)


def lowering_on_lists(op: str) -> Lowering | None:
    _import("flow")
    return _ON_LISTS.get(op) or lowering_of(op)


def all_lowerings() -> dict[str, Lowering]:
    for name in _SEARCH_ORDER:
        _import(name)
    return _LOWERINGS


@functools.cache
def _import(name: str) -> None:
    """A module, or every module of a family."""
    module = importlib.import_module(f"{__package__}.{name}")
    for member in pkgutil.iter_modules(getattr(module, "__path__", ())):
        _import(f"{name}.{member.name}")


def lowers(
    *ops: str,
    limits: str = "",
    ignores: str = "",
    takes_handles: bool = False,
    forwards: bool = False,
    writes: bool = False,
) -> Callable[[Function], Function]:
    """Register the lowering of these ops. `ignores` holds names with spaces between them."""

    def register(function: Function) -> Function:
        for op in ops:
            assert op not in _LOWERINGS, f"{op} has two lowerings"
            _LOWERINGS[op] = Lowering(
                function,
                limits,
                frozenset(ignores.split()),
                takes_handles or forwards or writes,
                forwards,
                writes,
            )
        return function

    return register


def lowers_on_lists(op: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        _ON_LISTS[op] = Lowering(function, "", frozenset(), True, False, False)
        return function

    return register


def keywords(function: Callable[..., Any], node: TfNode, **context: object) -> dict[str, Any]:
    """The keyword arguments that a lowering names."""
    context["node"] = node
    return {
        name: context[name] if name in context else node.attrs[name]
        for name, is_required in _named(function).items()
        if is_required or name in node.attrs
    }


def check_attributes(lowering: Lowering, node: TfNode) -> None:
    """Refuse a node that sets an attribute which its lowering would overlook."""
    if node.definition is not None:
        if unknown := node.attrs.undeclared:
            raise ConverterError(
                f"its attribute {listing(unknown)} is not one that this op is known to have",
                "If a newer TensorFlow saved the model, upgrade liteconvert.",
            )
        for name in _overlooked(lowering, node.definition):
            if node.attrs.encoded(name) != node.definition.attrs[name].default:
                raise ConverterError(f"{name}={node.attrs[name]!r} is not supported")


@functools.cache
def _named(function: Callable[..., Any]) -> dict[str, bool]:
    """Each keyword-only parameter, and whether it is required."""
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p.default is p.empty for p in parameters if p.kind is p.KEYWORD_ONLY}


@functools.cache
def _overlooked(lowering: Lowering, definition: OpDef) -> list[str]:
    handled = {*_named(lowering.function), *lowering.ignores, "N"}
    return [
        name
        for name, spec in definition.attrs.items()
        if name not in handled and spec.default is not None and "type" not in spec.kind
    ]


def lowers_to(builtin: str, *ops: str, limits: str = "", **options: str) -> None:
    """Register ops that are this builtin, operand for operand. Each option names its attribute."""

    @lowers(*ops, limits=limits, ignores=" ".join(options.values()))
    def lower(b: Builder, *operands: Value, node: TfNode) -> Value:
        given = {option: node.attrs[attribute] for option, attribute in options.items()}
        return b.emit(builtin, *operands, **given)
