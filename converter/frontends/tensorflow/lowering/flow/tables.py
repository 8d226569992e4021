"""Lookup tables. A key is first found among the table's keys, and its value is then gathered."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from converter.errors import ConverterError
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.edges import Refused, Table
from converter.frontends.tensorflow.lowering.flow.vocabulary import read_vocabulary
from converter.frontends.tensorflow.lowering.registry import lowers
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.frontends.tensorflow.lowering.strings import can_read, holds_spans
from converter.ir import Array, DType, Value
from converter.ir.types import I32, I64, STRING

_READ_ONLY = "Signatures may read the table, but not change it."
_NAMING = "container shared_name use_node_name_sharing"


@lowers(
    *("HashTableV2", "HashTable"),
    *("MutableHashTableV2", "MutableHashTable", "MutableHashTableOfTensorsV2"),
    limits=_READ_ONLY,
    ignores=f"{_NAMING} value_shape",
    takes_handles=True,
)
def create(b: Scope, *, key_dtype: DType, value_dtype: DType, node: TfNode) -> Table:
    known, model, path = b.state.tables, b.model, b.step
    name = node.attrs.get("shared_name") or path
    if name not in known:
        known[name] = Table(b.source, key_dtype, value_dtype, node.attrs.get("value_shape") or ())
        known[name].is_mutable = node.op.startswith("Mutable")
        # A model that was loaded and saved again makes its tables in a call.
        if restored := model.table(path) or model.table(path.partition("/")[0]):
            known[name].contents = lambda: (restored[0].load(), restored[1].load())
        elif known[name].is_mutable:
            known[name].contents = lambda: (np.empty(0, key_dtype), np.empty(0, value_dtype))
    return known[name]


@lowers(
    "MutableDenseHashTableV2",
    limits=f"{_READ_ONLY} Each key is a scalar.",
    ignores=f"{_NAMING} value_shape initial_num_buckets max_load_factor",
    takes_handles=True,
)
def create_dense(
    b: Scope,
    empty_key: Value,
    deleted_key: Value,
    *,
    value_dtype: DType,
    node: TfNode,
) -> Table:
    """The checkpoint holds every bucket, also the vacant ones."""
    if empty_key.rank:
        raise ConverterError("each of its keys is a vector", "Use a table with scalar keys.")
    table = create(b, key_dtype=empty_key.dtype, value_dtype=value_dtype, node=node)
    table.vacant_keys = [key.array("a reserved key").item() for key in (empty_key, deleted_key)]
    return table


def _fill(b: Scope, table: Table, contents: Callable[[], tuple[Array, Array]]) -> None:
    # TensorFlow fills any other table only once too, and fails if the contents would differ.
    if table.is_mutable and not b.state.is_initializing:
        raise ConverterError(
            "it changes a table while the model runs, and TFLite's tables are filled only once",
            "Export a signature that only reads the table, and choose it with --signature.",
        )
    table.contents = functools.cache(contents)


@lowers(
    *("LookupTableImportV2", "LookupTableImport", "InitializeTableV2", "InitializeTable"),
    limits="From constants. A mutable table only in the init op.",
    writes=True,
)
def fill(b: Scope, table: Table, keys: Value, values: Value) -> None:
    _fill(b, table, lambda: (keys.array("the keys"), values.array("the values")))


@lowers(
    "InitializeTableFromTextFileV2",
    "InitializeTableFromTextFile",
    limits="From a file among the model's assets.",
    writes=True,
)
def fill_from_file(
    b: Scope,
    table: Table,
    path: Value,
    *,
    key_index: int,
    value_index: int,
    vocab_size: int,
    delimiter: str,
    offset: int,
) -> None:
    model, name = b.model, path.array("the file's name").item()

    def contents() -> tuple[Array, Array]:
        columns = [(key_index, table.key_dtype), (value_index, table.value_dtype)]
        keys, values = read_vocabulary(model, name, columns, vocab_size, delimiter, offset)
        return keys, values

    _fill(b, table, contents)


def _contents(table: Table) -> tuple[Array, Array]:
    """The keys in ascending order, and their values."""
    if table.contents is None:
        raise ConverterError(
            f"nothing fills the table {table.name}",
            "Export the model with the table tracked, or with its initializer as the main op.",
        )
    if isinstance(table.contents, Refused):
        raise table.contents
    keys, values = table.contents()
    ascending, first = np.unique(keys.reshape(-1), return_index=True)
    is_used = ~np.isin(ascending, table.vacant_keys)
    return ascending[is_used], values.reshape(keys.size, *table.value_shape)[first[is_used]]


@lowers("LookupTableSizeV2", "LookupTableSize", takes_handles=True)
def size(b: Scope, table: Table) -> Value:
    return b.const(len(_contents(table)[0]), I64)


@lowers(
    "LookupTableFindV2",
    "LookupTableFind",
    limits="Keys are strings or integers.",
    takes_handles=True,
)
def find(b: Scope, table: Table, queries: Value, default: Value) -> Value:
    keys, values = _contents(table)
    if default.rank != values.ndim - 1:
        raise ConverterError(
            "each key has a default value of its own", "Use one default for the table."
        )
    if not len(keys):
        positions = b.fill(b.shape(queries), 0, I32)
    elif queries.constant:
        numbers = {key: at for at, key in enumerate(keys.tolist())}
        positions = b.const(
            np.vectorize(lambda key: numbers.get(key, len(keys)), [I32])(queries.array())
        )
    elif keys.dtype != STRING:
        positions = _search(b, keys, queries)
    elif b.options.text_as_bytes or (holds_spans(queries) and can_read(b, queries)):
        from converter.frontends.tensorflow.lowering.text.hashing import position_in_vocabulary

        positions = position_in_vocabulary(b, keys, queries)
    else:
        positions = b.state.position_of(b, table, keys, queries)
    return b.GATHER(b.concat([b.const(values), b.expand(default, 0)], 0), positions)


def _search(b: Scope, keys: Array, queries: Value) -> Value:
    """Bisection, because LiteRT's own tables must have strings on one side."""
    steps = (len(keys) - 1).bit_length()
    padded = b.const(np.pad(keys, (0, 2**steps - len(keys)), "edge"))
    found = b.fill(b.shape(queries), 0, I32)
    for power in reversed(range(steps)):
        further = b.ADD(found, 2**power)
        found = b.where(b.LESS_EQUAL(b.GATHER(padded, further), queries), further, found)
    is_present = b.EQUAL(b.GATHER(padded, found), queries)
    return b.where(is_present, b.MINIMUM(found, len(keys) - 1), len(keys))
