"""Each op's kernel, inference and declared limits against stock LiteRT."""

import numpy as np
import pytest

from converter.ir import Sym, Type
from converter.ops import SPECS, Trait
from tests.ops.rows import X, assert_same, on_kernels, on_litert, rows
from tests.ops.table import FIRST_ROWS, ROWS

# These need more than one op or one call, and are tested in test_special.py.
SPECIAL = {
    "SEALED",
    *("IF", "WHILE", "CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"),
    *("HASHTABLE", "HASHTABLE_IMPORT", "HASHTABLE_FIND", "HASHTABLE_SIZE"),
    *("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL"),
    *("CUSTOM", "QUANTIZE", "DENSIFY", "ERF", "ERFC", "FROM_SPANS", "TO_SPANS"),
}


def test_every_op_has_a_row():
    assert FIRST_ROWS.keys() | SPECIAL == SPECS.keys()


def assert_types_hold(b, results):
    """Every dimension, in the inputs and the outputs, must stand for one size."""
    sizes = {}
    values = (*b.graph.inputs, *b.graph.outputs)
    for value, array in zip(values, (*b.samples, *results), strict=True):
        assert value.type.admits(Type(array.dtype, array.shape))
        for dim, size in zip(value.type.dims or (), array.shape, strict=False):
            assert not isinstance(dim, Sym) or sizes.setdefault(dim, size) == size


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.op)
def test_agrees_with_litert(row):
    b = row.build()
    # A second call shows the state that a recurrent layer keeps.
    results = on_kernels(b, calls=2)
    for xnnpack in (False, True):
        assert_same(results, on_litert(b, xnnpack=xnnpack, calls=2))
    assert_types_hold(b, results)
    dynamic = row.build(dynamic=True)
    assert_types_hold(dynamic, results)
    assert_same(on_kernels(dynamic, calls=2), results)


@pytest.mark.parametrize("row", FIRST_ROWS.values(), ids=lambda row: row.op)
def test_litert_takes_the_declared_dtypes(row):
    # BITCAST's row states its result's shape, which only suits one size of element.
    dtypes = SPECS[row.op].dtypes or [np.dtype(np.int64), np.dtype(bool)]
    for dtype in (each for each in dtypes if row.op != "BITCAST" or each.itemsize == 4):
        b = row.build(dtype)
        for xnnpack in (False, True):
            assert_same(on_kernels(b), on_litert(b, xnnpack=xnnpack))


@pytest.mark.parametrize("op", [op for op, spec in SPECS.items() if spec.max_rank])
def test_a_row_has_the_highest_declared_rank(op):
    nodes = [node for row in ROWS if row.op == op for node in row.build().graph.nodes]
    ranks = [value.rank for node in nodes for value in (*node.operands, *node.outputs)]
    assert max(ranks) == SPECS[op].max_rank


@pytest.mark.parametrize("row", rows("REDUCE_MAX REDUCE_MIN", X(2, 0), [1]), ids=lambda row: row.op)
def test_the_extreme_of_nothing_is_infinite(row):
    # XNNPACK and TensorFlow agree on this. LiteRT's own kernel gives the largest finite number.
    assert_same(on_kernels(row.build()), on_litert(row.build(), xnnpack=True))


@pytest.mark.parametrize(
    "row", [row for row in ROWS if SPECS[row.op].has(Trait.MOVES_DATA)], ids=lambda row: row.op
)
def test_moves_strings_as_it_moves_numbers(row):
    numbers, strings = row.build("int32"), row.build(object)
    for got, moved in zip(on_kernels(strings), on_kernels(numbers), strict=True):
        assert (got.dtype, got.shape) == (object, moved.shape)
        # Only numbers are drawn without zeros.
        assert [int(text) or 1 for text in got.flat] == moved.ravel().tolist()
