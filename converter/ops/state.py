"""Ops whose results depend on what ran before: variables, tables and random numbers."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from converter.ir import Array, Node, Type, Value
from converter.ir.types import C64, C128, F32, F64, I64, RESOURCE, STRING
from converter.ops.facts import FLOAT, NO_DATA, PLAIN, Trait
from converter.ops.inference import as_dim, as_shape, entries, ranked, require, stated
from converter.ops.spec import define, op

State = dict[Hashable, Any]

# How the name of a variable starts that holds a place in a stream of random numbers.
DRAW_COUNTER = "draw_counter/"

_WRITES = Trait.IMPURE | Trait.EFFECT
_VARIABLE_TYPES = PLAIN | {F64, C64, C128}


def _handle(number: int, node: Node) -> Array:
    return np.full(node.out.type.sizes or (), number, np.int32).view(RESOURCE)


def _key(kind: str, handle: Array) -> Hashable:
    return kind, handle.tobytes()


def _handle_type(shape: tuple[int, ...], node: Node) -> Type:
    return node.out.type if node.outputs else Type(RESOURCE, shape)


@op("VAR_HANDLE", data=NO_DATA, traits=Trait.NEVER_FOLDS)
class VarHandle:
    @staticmethod
    def infer(*, node: Node) -> Type:
        return _handle_type((), node)

    @staticmethod
    def run(*, container: str | None, shared_name: str | None, node: Node, state: State) -> Array:
        numbers = state.setdefault("variables", {})
        return _handle(numbers.setdefault((container or "", shared_name or ""), len(numbers)), node)


def _read_variable(handle: Array, *, state: State) -> Array:
    value: Array | None = state.get(_key("variable", handle))
    if value is None:
        raise ValueError("the variable is read before it is assigned")
    return value


def _assign_variable(handle: Array, value: Array, *, state: State) -> list[Array]:
    state[_key("variable", handle)] = value.copy()
    return []


define("READ_VARIABLE", stated, _read_variable, data=NO_DATA, traits=Trait.IMPURE)
define(
    "ASSIGN_VARIABLE",
    stated,
    _assign_variable,
    data=slice(1, 2),
    traits=_WRITES,
    dtypes=_VARIABLE_TYPES,
)


@op("HASHTABLE", data=NO_DATA, traits=Trait.NEVER_FOLDS)
class Hashtable:
    @staticmethod
    def infer(*, node: Node) -> Type:
        return _handle_type((1,), node)

    @staticmethod
    def run(*, table_id: int, node: Node) -> Array:
        return _handle(table_id, node)


@op("HASHTABLE_IMPORT", data=NO_DATA, traits=_WRITES)
class HashtableImport:
    """Only the first import counts, and of equal keys the first."""

    infer = staticmethod(stated)

    @staticmethod
    def run(handle: Array, keys: Array, values: Array, *, state: State) -> list[Array]:
        if _key("table", handle) not in state:
            pairs = zip(keys.ravel().tolist()[::-1], values.ravel().tolist()[::-1], strict=True)
            state[_key("table", handle)] = dict(pairs)
        return []


@op("HASHTABLE_FIND", data=slice(2, 3), traits=Trait.IMPURE, dtypes=frozenset({I64, STRING}))
class HashtableFind:
    @staticmethod
    def infer(handle: Value, keys: Value, default: Value) -> Type:
        return keys.type.with_dtype(default.dtype)

    @staticmethod
    def run(handle: Array, keys: Array, default: Array, *, state: State) -> Array:
        table = state.get(_key("table", handle))
        if table is None:
            raise ValueError("the table is read before it is filled")
        missing = default.item(0)
        found = [table.get(key, missing) for key in keys.ravel().tolist()]
        return np.array(found, default.dtype).reshape(keys.shape)


@op("HASHTABLE_SIZE", data=NO_DATA, traits=Trait.IMPURE)
class HashtableSize:
    @staticmethod
    def infer(handle: Value) -> Type:
        return Type(I64, (1,))

    @staticmethod
    def run(handle: Array, *, state: State) -> Array:
        return np.array([len(state.get(_key("table", handle), ()))], I64)


def draws_numbers(node: Node) -> bool:
    return "seed" in node.options or (node.options.get("shared_name") or "").startswith(
        DRAW_COUNTER
    )


def _generator(node: Node, state: State) -> np.random.Generator:
    """The node's own stream, which repeats from run to run unless both seeds are 0."""
    if node not in state:
        seeds = [node.options[name] % 2**64 for name in ("seed", "seed2")]
        state[node] = np.random.default_rng(seeds if any(seeds) else None)
    generator: np.random.Generator = state[node]
    return generator


def _random_type(sizes: Value) -> Type:
    return Type(F32, as_shape(sizes))


def _uniform(sizes: Array, *, node: Node, state: State) -> Array:
    return np.asarray(_generator(node, state).random(sizes.tolist(), np.float32))


def _normal(sizes: Array, *, node: Node, state: State) -> Array:
    return np.asarray(_generator(node, state).standard_normal(sizes.tolist(), np.float32))


define("RANDOM_UNIFORM", _random_type, _uniform, data=NO_DATA, traits=Trait.IMPURE)
define("RANDOM_STANDARD_NORMAL", _random_type, _normal, data=NO_DATA, traits=Trait.IMPURE)


@op("MULTINOMIAL", traits=Trait.IMPURE, dtypes=FLOAT)
class Multinomial:
    @staticmethod
    def infer(logits: Value, count: Value, *, node: Node) -> Type:
        require(logits.dtype.kind == "f", f"the logits must be floats, but are {logits.type}")
        batch, _ = ranked(logits, 2, "the logits")
        return Type(node.out.dtype if node.outputs else I64, (batch, as_dim(entries(count)[0])))

    @staticmethod
    def run(logits: Array, count: Array, *, node: Node, state: State) -> Array:
        logits = np.where(np.isfinite(logits), logits, -np.inf)
        bounds = np.exp(logits - logits.max(1, keepdims=True), dtype=F64).cumsum(1)
        draws = _generator(node, state).random((len(logits), count.item())) * bounds[:, -1:]
        classes = [
            row.searchsorted(drawn, "right") for row, drawn in zip(bounds, draws, strict=True)
        ]
        return np.array(classes, node.out.dtype).reshape(draws.shape)
