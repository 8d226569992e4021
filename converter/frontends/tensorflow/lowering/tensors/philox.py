"""Stateless random ops, which give TensorFlow's numbers by computing its generator."""

from __future__ import annotations

from collections.abc import Callable

from converter.compose import philox
from converter.compose.layout import flatten
from converter.compose.sizes import as_size, size_of
from converter.errors import ConverterError
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.edges import Edge, Variable
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.ir import DType, Value
from converter.ir.types import F16, F32, I32, I64, U32, U64
from converter.rewrite.builder import Builder, Size

_SEEDING_KEY = [0x3EC8F720, 0x02461E29]
# TensorFlow's numbers for algorithms. On a CPU, the automatic choice is Philox.
_PHILOX, _AUTOMATIC = 1, 3


def _require_philox(alg: Value) -> None:
    if alg.ints("the algorithm")[0] not in (_PHILOX, _AUTOMATIC):
        raise ConverterError("its algorithm is not Philox", 'Draw with alg="philox".')


@lowers("RngReadAndSkip", limits="Only the Philox algorithm.", writes=True)
def read_and_skip(b: Scope, handle: Variable, *others: Edge) -> Value:
    """The counter and key of a `tf.random.Generator`, whose counter then moves on."""
    state, alg, count = map(b.tensor, (handle, *others))
    _require_philox(alg)
    steps = flatten(b, b.MUL(b.bitcast(count, I64), philox.RESERVED_PER_NUMBER))
    moved = b.concat([flatten(b, philox.advanced(b, state, steps)), b.slice(state, 0, 2, None)], 0)
    b.state.write(b, handle, moved)
    return b.slice(state, 0, 0, 3)


@lowers("StatelessRandomGetKeyCounter")
def key_and_counter(b: Builder, seed: Value) -> list[Value]:
    words = b.reshape(b.bitcast(b.cast(seed, I64), I32), [1, 4])
    mixed = b.bitcast(b.reshape(philox.scramble(b, words, b.const(_SEEDING_KEY)), [2, 2]), I64)
    return [b.bitcast(b.slice(mixed, 0, 0, 1), U64), b.bitcast(b.MUL(mixed, [0, 1]), U64)]


@lowers("StatelessRandomGetAlg")
def algorithm(b: Builder) -> Value:
    return b.const(_PHILOX)


@lowers("StatelessRandomGetKeyCounterAlg")
def key_counter_and_algorithm(b: Builder, seed: Value) -> list[Value]:
    return [*key_and_counter(b, seed), algorithm(b)]


def _stateless(op: str, distribution: Callable[..., Value], *dtypes: DType) -> None:
    """Register both forms of an op: the one with a seed, and V2 with a key and a counter."""
    names = [dtype.name for dtype in dtypes]
    limits = f"TensorFlow's own numbers, for {', '.join(names)} and the Philox algorithm."

    @lowers(f"{op}V2", limits=limits)
    def with_key(
        b: Builder,
        shape: Value,
        key: Value,
        counter: Value,
        alg: Value,
        *bounds: Value,
        node: TfNode,
    ) -> Value:
        if node.type_name("dtype") not in names:
            raise ConverterError(
                f"TensorFlow's {node.type_name('dtype')} numbers cannot be reproduced",
                f"Draw {' or '.join(names)} numbers and cast them.",
            )
        _require_philox(alg)
        shape = b.reshape(shape, [-1])
        drawn = distribution(b, key, counter, size_of(b, shape), node.attrs["dtype"], *bounds)
        return b.reshape(drawn, shape)

    @lowers(op, limits=limits)
    def with_seed(b: Builder, shape: Value, seed: Value, *bounds: Value, node: TfNode) -> Value:
        return with_key(b, shape, *key_counter_and_algorithm(b, seed), *bounds, node=node)


def _in_order(distribution: Callable[..., Value]) -> Callable[..., Value]:
    """For one that reads the words of a single stream."""
    return lambda b, key, counter, *rest: distribution(b, philox.stream(b, key, counter), *rest)


def _truncated(b: Builder, key: Value, counter: Value, count: Size, dtype: DType) -> Value:
    return b.cast(philox.truncated_normal(b, key, counter, count), dtype)


_stateless("StatelessRandomUniform", _in_order(philox.uniform), F32, F16)
_stateless("StatelessRandomNormal", _in_order(philox.normal), F32, F16)
_stateless("StatelessTruncatedNormal", _truncated, F32, F16)
_stateless("StatelessRandomUniformInt", _in_order(philox.uniform_int), I32, I64)
_stateless("StatelessRandomUniformFullInt", _in_order(philox.full_int), I32, I64, U32, U64)


@lowers(
    "StatelessMultinomial",
    limits="TensorFlow's own classes on one thread, but for a draw within rounding of a boundary.",
)
def classes(b: Builder, logits: Value, count: Value, seed: Value, *, output_dtype: DType) -> Value:
    words = philox.stream(b, *key_and_counter(b, seed))
    return b.cast(philox.classes(b, words, b.cast(logits, F32), as_size(b, count)), output_dtype)
