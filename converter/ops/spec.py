"""What is known about one builtin op, in one place, and the registry of all of them.

`infer` takes the operands as values and `run` takes them as arrays; an absent optional operand
is None. Each also gets those of the node's options that it names as keyword-only parameters,
and may name `node` for the node itself. A kernel may name `state`, the interpreter's dictionary
of variables and tables, and gets a subgraph option as a function from arrays to a list of arrays.
Kernels may return views of their operands. They change none but those that are variables, and the
one at the position `spare`, which a kernel may name too.
An op with a fused activation returns a new array, to which the spec applies it in place.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from converter.errors import ConverterError
from converter.ir import Array, DType, Node, Type, Value
from converter.ir.graph import CUSTOM
from converter.ops.facts import Quant, Trait
from converter.ops.inference import bounds

Kernel = Callable[..., Any]
Definition = TypeVar("Definition")

# Each takes an array and, optionally, `out`. Clipping is about three times as fast as `maximum`.
ACTIVATIONS: dict[str, Callable[..., Array]] = {
    "RELU": lambda x, out=None: x.clip(0, bounds(x.dtype)[1], out),
    "RELU_N1_TO_1": lambda x, out=None: x.clip(-1, 1, out),
    "RELU6": lambda x, out=None: x.clip(0, 6, out),
    "TANH": np.tanh,
}


class Prepared(NamedTuple):
    """A kernel for one node, which takes only the arrays."""

    run: Kernel
    # The operands of which it has its own copy. It may be given None for them.
    packed: Collection[int] = ()


class OpSpec(NamedTuple):
    name: str
    infer: Callable[..., Type | Sequence[Type]]
    run: Kernel
    traits: Trait = Trait.NONE
    # The operands that hold elements of the op's type, as opposed to axes, indices and sizes.
    data: slice = slice(0, 1)
    # The types of data that LiteRT's kernel takes unquantized, and its highest rank. None is any.
    # Types that only recent releases take are left out, since no op version announces them.
    dtypes: frozenset[DType] | None = None
    max_rank: int | None = None
    # The op's version: by the first data operand's type where that decides it, and otherwise 1.
    versions: Mapping[DType, int] | Callable[[Node], int] | None = None
    quant: Quant = Quant.FLOAT_ONLY
    # Whether the integer kernel takes 16 bits as well as 8.
    int16: bool = True
    fixed_range: tuple[float, float] | None = None
    # From the steps of its operands, the step of what the integer kernel then rescales.
    step: Callable[[Sequence[float]], float] = max
    # Whether a node can take float data with int8 weights, and round the data as it runs.
    hybrid: Callable[[Node], bool] | None = None
    # The positions of the operands that may be weights, of what they apply to, and of the bias.
    weights: tuple[int, ...] = ()
    input: int = 0
    bias: int | None = None
    # The axis of the weights that runs over the output channels.
    channel_axis: int | None = None
    # The multiply-adds of one run, with every dynamic dimension as 1.
    cost: Callable[[Node], int] | None = None
    # The output's elements as dimensions, from types alone. Called like `infer`.
    contents: Callable[..., Array | None] | None = None
    # Called like `infer`, once for each node. May return a faster stand-in for `run`.
    prepare: Callable[..., Prepared | None] | None = None

    def has(self, traits: Trait) -> bool:
        """Whether the op has any of these traits."""
        # The flags' own `&` builds a new member, at ten times the cost.
        return bool(self.traits._value_ & traits._value_)

    def data_positions(self, node: Node) -> range:
        return range(len(node.inputs))[self.data]

    def data_operands(self, node: Node) -> list[Value]:
        return [value for value in node.inputs[self.data] if value is not None]

    def bias_of(self, node: Node) -> Value | None:
        return node.inputs[self.bias] if self.bias and self.bias < len(node.inputs) else None

    def output_types(self, node: Node) -> Sequence[Type]:
        types = bind(self.infer, node)(*node.inputs)
        return [types] if isinstance(types, Type) else types

    def version(self, node: Node) -> int:
        if callable(self.versions):
            return self.versions(node)
        data = self.data_operands(node) or node.outputs
        return self.versions.get(data[0].dtype, 1) if self.versions else 1

    def kernel(self, node: Node, **context: object) -> Prepared:
        """Its `run` takes the node's input arrays, and returns a list of its output arrays."""
        prepared = self.prepare and bind(self.prepare, node, context)(*node.inputs)
        run, packed = prepared or Prepared(bind(self.run, node, context))
        fused = node.options.get("fused_activation_function", "NONE")
        activation = None if self.has(Trait.RECURRENT) else ACTIVATIONS.get(fused)

        def evaluate(*arrays: Array | None) -> list[Array]:
            result = run(*arrays)
            if isinstance(result, (list, tuple)):
                return [_as_array(part) for part in result]
            array = _as_array(result)
            return [activation(array, out=array) if activation else array]

        return Prepared(evaluate, packed)


def _as_array(result: object) -> Array:
    """NumPy unwraps scalars, and would take a lone string for an array of fixed width."""
    return np.asarray(result, object if isinstance(result, bytes) else None)


SPECS: dict[str, OpSpec] = {}


def define(name: str, infer: Callable[..., Any], run: Kernel, **facts: Any) -> None:
    """Register an op. Families of ops call this for each row of a table."""
    SPECS[name] = OpSpec(name, infer, run, **facts)


def op(name: str, **facts: Any) -> Callable[[Definition], Definition]:
    """Register a class whose static methods are `infer`, `run`, and any of the optional hooks."""

    def register(definition: Definition) -> Definition:
        hooks = ("infer", "run", "contents", "prepare", "versions", "cost")
        found = {hook: getattr(definition, hook) for hook in hooks if hasattr(definition, hook)}
        define(name, **found, **facts)
        return definition

    return register


def spec_of(name: str) -> OpSpec:
    if name not in SPECS:
        raise ConverterError(
            f"the bundled interpreter has no kernel for {name}",
            "Run the model on LiteRT, with --runtime litert.",
        )
    return SPECS[name]


def is_op(node: Node | None, traits: Trait) -> bool:
    """Whether the node's own op has any of these traits."""
    return node is not None and node.op in SPECS and SPECS[node.op].has(traits)


def has_trait(node: Node, traits: Trait) -> bool:
    """Whether the node, or any node of a graph that it calls, has any of these traits."""
    if is_op(node, traits):
        return True
    return any(has_trait(inner, traits) for graph in node.subgraphs for inner in graph.nodes)


def has_effect(node: Node) -> bool:
    """A custom op without results can only be there for its effect."""
    if node.op in SPECS and SPECS[node.op].has(Trait.EFFECT):
        return True
    if node.op == CUSTOM:
        return not node.outputs
    return any(has_effect(inner) for graph in node.subgraphs for inner in graph.nodes)


def bind(
    function: Callable[..., Any], node: Node, context: Mapping[str, object] | None = None
) -> Callable[..., Any]:
    """The function with the options and context that it names filled in."""
    names = _keywords(function)
    if not names:
        return function
    known = {**node.options, "node": node, **(context or {})}
    return functools.partial(function, **{name: known[name] for name in names if name in known})


@functools.cache
def _keywords(function: Callable[..., Any]) -> tuple[str, ...]:
    if isinstance(function, np.ufunc):
        return ()
    parameters = inspect.signature(function).parameters.values()
    return tuple(each.name for each in parameters if each.kind is each.KEYWORD_ONLY)
