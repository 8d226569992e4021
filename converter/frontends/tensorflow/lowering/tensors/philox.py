"""Stateless random ops, which give TensorFlow's numbers by computing its generator, Philox.

LiteRT has no unsigned arithmetic, so 32-bit words are held as the bits of int32s.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from converter.compose.bitwise import unsigned_mod
from converter.compose.layout import flatten
from converter.compose.sizes import as_sizes
from converter.errors import ConverterError
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.edges import Edge, Variable
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.ir import DType, Value
from converter.ir.types import F16, F32, I32, I64, U32, U64
from converter.rewrite.builder import Builder, Size

_ROUNDS = 10
_MULTIPLIERS = [0xD2511F53, 0xCD9E8D57]
_KEY_STEPS = np.array([0x9E3779B9, 0xBB67AE85], I64)
_SEEDING_KEY = [0x3EC8F720, 0x02461E29]
# TensorFlow's numbers for algorithms. On a CPU, the automatic choice is Philox.
_PHILOX, _AUTOMATIC = 1, 3
# The steps that a generator skips for each number drawn.
_RESERVED_PER_NUMBER = 256

# Draws this many words.
Words = Callable[[Size], Value]


def _unsigned(b: Builder, words: Value) -> Value:
    return b.FLOOR_MOD(b.cast(words, I64), 2**32)


def _scramble(b: Builder, counters: Value, key: Value) -> Value:
    """Philox 4x32, from [n, 4] words of counters and 2 of key to [n, 4] random words."""
    keys = b.cast(b.ADD(b.cast(key, I64), np.outer(range(_ROUNDS), _KEY_STEPS)), I32)
    even, odd = b.slice(counters, 1, 0, None, 2), b.slice(counters, 1, 1, None, 2)
    for step in range(_ROUNDS):
        products = b.REVERSE_V2(b.MUL(_unsigned(b, even), _MULTIPLIERS), [1])
        low, high = b.emit_all("UNPACK", b.bitcast(products, I32), num=2, axis=2)
        even, odd = b.BITWISE_XOR(b.BITWISE_XOR(high, odd), b.index(keys, 0, step)), low
    return b.reshape(b.stack([even, odd], 2), [-1, 4])


def _advanced(b: Builder, counter: Value, steps: Value) -> Value:
    """The 128-bit sums of a counter, given as two int64s, and each of a vector of steps."""
    first = b.index(counter, 0, 0)
    low = b.ADD(b.cast(steps, I64), first)
    has_wrapped = b.LOGICAL_AND(b.LESS(first, 0), b.GREATER_EQUAL(low, 0))
    return b.stack([low, b.ADD(b.cast(has_wrapped, I64), b.index(counter, 0, 1))], 1)


def _stream(b: Builder, key: Value, counter: Value) -> Words:
    def draw(count: Size) -> Value:
        steps = b.iota(b.FLOOR_DIV(b.ADD(count, 3), 4))
        counters = b.reshape(b.bitcast(_advanced(b, b.bitcast(counter, I64), steps), I32), [-1, 4])
        words = _scramble(b, counters, b.index(b.bitcast(key, I32), 0, 0))
        return b.slice(flatten(b, words), 0, 0, count)

    return draw


def _require_philox(alg: Value) -> None:
    if alg.ints("the algorithm")[0] not in (_PHILOX, _AUTOMATIC):
        raise ConverterError("its algorithm is not Philox", 'Draw with alg="philox".')


@lowers("RngReadAndSkip", limits="Only the Philox algorithm.", writes=True)
def read_and_skip(b: Scope, handle: Variable, *others: Edge) -> Value:
    """The counter and key of a `tf.random.Generator`, whose counter then moves on."""
    state, alg, count = map(b.tensor, (handle, *others))
    _require_philox(alg)
    steps = flatten(b, b.MUL(b.bitcast(count, I64), _RESERVED_PER_NUMBER))
    moved = b.concat([flatten(b, _advanced(b, state, steps)), b.slice(state, 0, 2, None)], 0)
    b.state.write(b, handle, moved)
    return b.slice(state, 0, 0, 3)


@lowers("StatelessRandomGetKeyCounter")
def key_and_counter(b: Builder, seed: Value) -> list[Value]:
    words = b.reshape(b.bitcast(b.cast(seed, I64), I32), [1, 4])
    mixed = b.bitcast(b.reshape(_scramble(b, words, b.const(_SEEDING_KEY)), [2, 2]), I64)
    return [b.bitcast(b.slice(mixed, 0, 0, 1), U64), b.bitcast(b.MUL(mixed, [0, 1]), U64)]


@lowers("StatelessRandomGetAlg")
def algorithm(b: Builder) -> Value:
    return b.const(_PHILOX)


@lowers("StatelessRandomGetKeyCounterAlg")
def key_counter_and_algorithm(b: Builder, seed: Value) -> list[Value]:
    return [*key_and_counter(b, seed), algorithm(b)]


def _fraction(b: Builder, words: Value, bits: int) -> Value:
    return b.MUL(b.cast(b.FLOOR_MOD(words, 2**bits), F32), 2.0**-bits)


def _uniform(b: Builder, words: Words, count: Size, dtype: DType) -> Value:
    return b.cast(_fraction(b, words(count), np.finfo(dtype).nmant), dtype)


def _normal(b: Builder, words: Words, count: Size, dtype: DType) -> Value:
    """The Box-Muller transform of each pair of words."""
    pairs = b.reshape(_uniform(b, words, b.ADD(count, b.FLOOR_MOD(count, 2)), F32), [-1, 2])
    radius = b.SQRT(b.MUL(b.LOG(b.MAXIMUM(b.index(pairs, 1, 0), 1e-7)), -2))
    angle = b.MUL(b.index(pairs, 1, 1), 2 * math.pi)
    drawn = b.stack([b.MUL(b.SIN(angle), radius), b.MUL(b.COS(angle), radius)], 1)
    return b.cast(b.slice(flatten(b, drawn), 0, 0, count), dtype)


def _full_int(b: Builder, words: Words, count: Size, dtype: DType) -> Value:
    if dtype.itemsize == 4:
        return b.bitcast(words(count), dtype)
    return b.bitcast(b.reshape(words(b.product([count, 2])), [-1, 2]), dtype)


def _uniform_int(
    b: Builder, words: Words, count: Size, dtype: DType, low: Value, high: Value
) -> Value:
    start = b.cast(low, I64)
    span = b.SUB(b.cast(high, I64), start)
    if dtype == I32:
        return b.cast(b.ADD(b.FLOOR_MOD(_unsigned(b, words(count)), span), start), I32)
    return b.ADD(unsigned_mod(b, _full_int(b, words, count, I64), span), start)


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
        sizes, words = as_sizes(b, shape), _stream(b, key, counter)
        drawn = distribution(b, words, b.product(sizes), node.attrs["dtype"], *bounds)
        return b.reshape(drawn, sizes)

    @lowers(op, limits=limits)
    def with_seed(b: Builder, shape: Value, seed: Value, *bounds: Value, node: TfNode) -> Value:
        return with_key(b, shape, *key_counter_and_algorithm(b, seed), *bounds, node=node)


_stateless("StatelessRandomUniform", _uniform, F32, F16)
_stateless("StatelessRandomNormal", _normal, F32, F16)
_stateless("StatelessRandomUniformInt", _uniform_int, I32, I64)
_stateless("StatelessRandomUniformFullInt", _full_int, I32, I64, U32, U64)
