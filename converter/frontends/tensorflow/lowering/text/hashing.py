"""Hash buckets, fingerprints and crosses of features."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from converter.compose.layout import flatten
from converter.compose.rows import coordinates, sparse_layout, splits_of, starts_and_lengths
from converter.compose.segments import segment_sizes
from converter.compose.sizes import as_size
from converter.compose.text.comparing import position_among
from converter.compose.text.farmhash import fingerprint
from converter.compose.text.hashes import combine_fingerprints, murmurhash, siphash
from converter.compose.text.joining import concatenated
from converter.compose.text.printing import Style
from converter.compose.text.spans import Text, from_matrix, picked
from converter.compose.text.strings import shaped_like
from converter.compose.text.words import Word, filled
from converter.errors import ConverterError
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.frontends.tensorflow.lowering.text.numbers import printed
from converter.frontends.tensorflow.lowering.text.operands import constant_bytes, returned, taken
from converter.ir import Array, DType, Value
from converter.ir.types import I32, I64, STRING, U8

_MURMUR_SEED = 0xDECAFCAFFE
_CROSS_SEPARATOR = b"_X_"
_MOST_BUCKETS = 2**63 - 1


def _bucket(b: Scope, x: Value, count: int, hash: Callable[[Text], Word]) -> Value:
    """One bucket, as a vocabulary has for its unknown words, takes no look at the strings."""
    if count == 1:
        return b.fill(b.shape(x), 0, I64)
    return shaped_like(b, (hash(taken(b, x)) % count).value, x)


@lowers("StringToHashBucketFast")
def fast_bucket(b: Scope, x: Value, *, num_buckets: int) -> Value:
    return _bucket(b, x, num_buckets, lambda text: fingerprint(b, text))


@lowers("StringToHashBucketStrong")
def strong_bucket(b: Scope, x: Value, *, num_buckets: int, key: list[int]) -> Value:
    return _bucket(b, x, num_buckets, lambda text: siphash(b, text, key))


@lowers("StringToHashBucket")
def old_bucket(b: Scope, x: Value, *, num_buckets: int) -> Value:
    return _bucket(b, x, num_buckets, lambda text: murmurhash(b, text, _MURMUR_SEED))


def position_in_vocabulary(b: Scope, words: Array, x: Value) -> Value:
    return shaped_like(b, position_among(b, words, taken(b, x)), x)


def _raw_rows(b: Scope, x: Value) -> Text:
    """The bytes of each row of a tensor of numbers."""
    data = b.cast(x, U8) if x.dtype.kind == "b" else b.bitcast(x, U8)
    count, width = b.dim(data, 0), b.product(b.dims(data)[1:])
    return from_matrix(b, b.reshape(data, [count, width]), 0, b.fill([count], width, I32))


@lowers("Fingerprint")
def fingerprint_rows(b: Scope, x: Value, _method: Value) -> Value:
    """A row of several strings is hashed by way of their fingerprints."""
    if x.dtype != STRING:
        return b.bitcast(fingerprint(b, _raw_rows(b, x)).value, U8)
    hashes = fingerprint(b, taken(b, x)).value
    if x.rank > 1:
        count, width = b.dim(x, 0), b.product(b.dims(x)[1:])
        rows = b.reshape(hashes, [count, width])
        of_several = fingerprint(b, _raw_rows(b, rows)).value
        hashes = b.where(b.EQUAL(b.const(width), 1), b.SUM(rows, [1]), of_several)
    return b.bitcast(hashes, U8)


class _Feature(NamedTuple):
    """Strings or integers, with a row of them for each example."""

    values: Value
    splits: Value


def _dense(b: Scope, x: Value) -> _Feature:
    return _Feature(flatten(b, x), b.MUL(b.iota(b.ADD(b.dim(x, 0), 1)), b.dim(x, 1)))


def _sparse(b: Scope, operands: Sequence[Value], count: int) -> list[_Feature]:
    """From all the indices, then all the values, then all the shapes."""
    features = []
    for indices, values, shape in (operands[at : 3 * count : count] for at in range(count)):
        rows, examples = b.cast(b.index(indices, 1, 0), I32), as_size(b, b.index(shape, 0, 0))
        features.append(_Feature(values, splits_of(b, segment_sizes(b, rows, examples))))
    return features


def _features(b: Scope, operands: Sequence[Value], sparse_count: int) -> list[_Feature]:
    dense = [_dense(b, x) for x in operands[3 * sparse_count :]]
    return [*_sparse(b, operands, sparse_count), *dense]


class _Cross:
    """Each example's combinations of one value from every feature. The last runs fastest."""

    def __init__(self, b: Scope, features: Sequence[_Feature]) -> None:
        spans = [starts_and_lengths(b, feature.splits) for feature in features]
        self.splits = splits_of(b, functools.reduce(b.MUL, (lengths for _, lengths in spans)))
        rows, places = coordinates(b, self.splits)
        self._b, self._picks = b, list[tuple[Value, Value]]()
        for feature, (starts, lengths) in zip(features[::-1], spans[::-1], strict=True):
            count = b.GATHER(lengths, rows)
            self._picks.insert(
                0, (feature.values, b.ADD(b.GATHER(starts, rows), b.FLOOR_MOD(places, count)))
            )
            places = b.FLOOR_DIV(places, count)

    def joined(self, separator: bytes) -> Value:
        b = self._b
        texts = [picked(b, printed(b, values, Style()), chosen) for values, chosen in self._picks]
        return returned(b, concatenated(b, texts, separator))

    def hashed(self, hash: Callable[[Text], Word], key: int | None, buckets: int) -> Value:
        """Integers stand for themselves."""
        b, words = self._b, []
        for values, chosen in self._picks:
            numbers = hash(taken(b, values)).value if values.dtype == STRING else values
            words.append(Word(b, b.GATHER(numbers, chosen)))
        first = [] if key is None else [filled(b, b.dim(words[0].value, 0), key)]
        return (
            functools.reduce(combine_fingerprints, [*first, *words]) % (buckets or _MOST_BUCKETS)
        ).value

    def sparse(self, values: Value) -> list[Value]:
        indices, shape = sparse_layout(self._b, self.splits)
        return [indices, values, shape]


def _crossed(b: Scope, cross: _Cross, node: TfNode) -> Value:
    if not node.attrs["hashed_output"]:
        return cross.joined(_CROSS_SEPARATOR)
    return cross.hashed(
        lambda text: fingerprint(b, text), node.attrs["hash_key"], node.attrs["num_buckets"]
    )


@lowers("SparseCross")
def sparse_cross(b: Scope, *operands: Value, N: int, node: TfNode) -> list[Value]:
    cross = _Cross(b, _features(b, operands, N))
    return cross.sparse(_crossed(b, cross, node))


@lowers("SparseCrossV2", limits="The separator must be constant.")
def joined_cross(b: Scope, *operands: Value, N: int) -> list[Value]:
    cross = _Cross(b, _features(b, operands[:-1], N))
    return cross.sparse(cross.joined(constant_bytes(operands[-1], "the separator")))


@lowers("SparseCrossHashed", limits="Only of strings. The buckets and the salt must be constant.")
def salted_cross(b: Scope, *operands: Value, N: int) -> list[Value]:
    *tensors, buckets, is_strong, salt = operands
    features = _features(b, tensors, N)
    if any(feature.values.dtype != STRING for feature in features):
        raise ConverterError("it hashes integers", "Cross them with tf.sparse.cross_hashed.")
    key = salt.ints("the salt") if is_strong.array("the choice of hash").item() else None
    cross = _Cross(b, features)
    hash = functools.partial(siphash, b, key=key) if key else functools.partial(fingerprint, b)
    return cross.sparse(cross.hashed(hash, None, buckets.ints("the number of buckets")[0]))


@lowers("RaggedCross")
def ragged_cross(
    b: Scope, *operands: Value, input_order: str, out_row_splits_type: DType, node: TfNode
) -> list[Value]:
    ragged, sparse = input_order.count("R"), input_order.count("S")
    others = _features(b, operands[2 * ragged :], sparse)
    by_kind = {
        "R": [_Feature(*operands[at : 2 * ragged : ragged]) for at in range(ragged)],
        "S": others[:sparse],
        "D": others[sparse:],
    }
    cross = _Cross(b, [by_kind[kind].pop(0) for kind in input_order])
    return [_crossed(b, cross, node), b.cast(cross.splits, out_row_splits_type)]
