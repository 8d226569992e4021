"""Gathers and scatters, and sparse and ragged tensors."""

import math

import numpy as np

from tests.differential.draw import call, case, cases, raw, tf

NUMBERS = "float32 int32 int64 float64"
ANY = f"{NUMBERS} float16 int8 uint8 bool object complex64"
INDICES = "int32 int64"


@case
def gather(d):
    shape = d.shape((1, 3))
    indices = d.ints(d.shape((0, 2), empty=0.1), 0, shape[0] - 1, d.dtype(INDICES))
    return call("Gather", d.values(shape, d.dtype(ANY)), indices)


@case
def gather_v2(d):
    shape = d.shape((1, 5), high=3)
    axis = d.axis(len(shape))
    batch_dims = d.choice(0, d.integer(0, axis % len(shape)))
    own = d.shape((0, 2), empty=0.1)
    indices = d.ints(shape[:batch_dims] + own, 0, shape[axis] - 1, d.dtype("int32 int64 int16"))
    batch_dims = -len(own) if batch_dims and own and d.chance() else batch_dims
    return call("GatherV2", d.values(shape, d.dtype(ANY)), indices, axis, batch_dims=batch_dims)


def _nd_indices(d, shape, least_rank=0, least_depth=1):
    """Indices, the shape of what they address, and the policy for those out of range."""
    depth, outer = d.integer(least_depth, len(shape)), d.shape((least_rank, 2), empty=0.1)
    margin = d.chance(0.25)
    stops = np.array(shape[:depth], int) + margin
    indices = d.tensor(
        lambda: d.rng.integers(-margin, stops, [*outer, depth]),
        d.dtype(INDICES),
        dynamic=range(len(outer)),
    )
    return indices, outer + shape[depth:], {"bad_indices_policy": "IGNORE" if margin else ""}


@case
def gather_nd(d):
    shape = d.shape((1, 4))
    indices, _, policy = _nd_indices(d, shape, least_depth=0)
    return call("GatherNd", d.values(shape, d.dtype(ANY)), indices, **policy)


@case
def scatter_nd(d):
    shape = d.shape((1, 4))
    indices, updated, policy = _nd_indices(d, shape, 1)
    updates = d.values(updated, d.dtype(f"{NUMBERS} bool"))
    return call("ScatterNd", indices, updates, d.parameter(shape, indices.dtype.name), **policy)


@cases(
    "TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMax TensorScatterMin "
    "ScatterNdNonAliasingAdd"
)
def tensor_scatter(d, op):
    shape, dtype = d.shape((1, 4)), d.dtype(ANY if op.endswith("Update") else NUMBERS)
    indices, updated, policy = _nd_indices(d, shape, 1)
    return call(op, d.values(shape, dtype), indices, d.values(updated, dtype), **policy)


@cases("InplaceUpdate InplaceAdd InplaceSub")
def in_place(d, op):
    shape, count = d.shape((1, 3)), d.integer(1, 4)
    x = raw.DeepCopy(x=d.floats(shape))
    return call(op, x, d.ints([count], -5, 5), d.floats([count, *shape[1:]]))


@case
def invert_permutation(d):
    count = d.integer(1, 7)
    return call("InvertPermutation", d.tensor(lambda: d.rng.permutation(count), d.dtype(INDICES)))


@case
def one_hot(d):
    shape, dtype = d.shape((0, 3), empty=0.05), d.dtype(f"{NUMBERS} bool int8 float16")
    indices = d.ints(shape, -2, 5, d.dtype("int32 int64 uint8"))
    depth, on, off = d.parameter(d.integer(1, 4)), d.values([], dtype), d.values([], dtype)
    return call("OneHot", indices, depth, on, off, axis=d.integer(-1, len(shape)))


@case
def where(d):
    return call("Where", d.ints(d.shape(empty=0.08), 0, 1, d.dtype(f"bool {NUMBERS}")))


@case
def boolean_mask(d):
    shape = d.shape((1, 3))
    mask = d.bools(shape[: d.integer(1, len(shape))])
    return tf.boolean_mask(d.values(shape, d.dtype(ANY)), mask)


@case
def repeat(d):
    shape = d.shape((1, 3))
    axis = d.axis(len(shape))
    return tf.repeat(d.floats(shape), d.ints(d.choice([], [shape[axis]]), 0, 3), axis)


@case
def dynamic_partition(d):
    shape, count = d.shape((1, 3)), d.integer(1, 3)
    ids = d.ints(shape[: d.integer(0, len(shape))], 0, count - 1)
    return tf.dynamic_partition(d.values(shape, d.dtype(ANY)), ids, count)


@cases("DynamicStitch ParallelDynamicStitch")
def stitch(d, op):
    rest, dtype = d.shape((0, 2)), d.dtype(NUMBERS)
    shapes = [d.shape((0, 2), high=3) for _ in range(d.integer(1, 3))]
    sizes = [math.prod(shape) for shape in shapes]
    order = d.rng.permutation(sum(sizes))
    # Only the serial op says which of two updates to a row wins.
    order //= 2 if op == "DynamicStitch" else 1
    parts = np.split(order, np.cumsum(sizes)[:-1])
    indices = [d.tensor(x.reshape(shape), "int32") for x, shape in zip(parts, shapes, strict=True)]
    return call(op, indices, [d.values(shape + rest, dtype) for shape in shapes])


def _sparse(d, shape, dtype="float32", is_ordered=True):
    count, d.may_grow = d.integer(0, math.prod(shape)), False

    def indices():
        places = d.rng.permutation(math.prod(shape))[:count]
        return np.stack(np.unravel_index(np.sort(places) if is_ordered else places, shape), 1)

    values = d.values([count], dtype)
    return d.tensor(indices, "int64", dynamic=[0]), values, d.parameter(shape, "int64")


@case
def sparse_to_dense(d):
    dtype, shape = d.dtype(ANY), d.shape((1, 5), high=3)
    indices, values, sizes = _sparse(d, shape, dtype)
    indices = indices[:, 0] if len(shape) == 1 and d.chance() else indices
    values = d.choice(values, d.values([], dtype))
    return call("SparseToDense", indices, sizes, values, d.values([], dtype))


@case
def sparse_plus_dense(d):
    shape = d.shape((1, 3))
    return call("SparseTensorDenseAdd", *_sparse(d, shape), d.floats(shape))


@case
def sparse_times_dense(d):
    (rows, inner, columns), flip_a, flip_b = d.shape(3), d.chance(), d.chance()
    sparse = _sparse(d, [inner, rows] if flip_a else [rows, inner])
    dense = d.floats([columns, inner] if flip_b else [inner, columns])
    return call("SparseTensorDenseMatMul", *sparse, dense, adjoint_a=flip_a, adjoint_b=flip_b)


@cases("SparseDenseCwiseAdd SparseDenseCwiseMul SparseDenseCwiseDiv")
def sparse_with_dense(d, op):
    shape = d.shape((1, 3))
    return call(op, *_sparse(d, shape), d.floats(d.broadcastable(shape), 0.5))


@cases("SparseReduceSum SparseReduceMax")
def sparse_reduction(d, op):
    shape = d.shape((1, 3))
    axes = np.array(d.axes(len(shape)), np.int32)
    return call(op, *_sparse(d, shape, d.dtype("float32 int32")), axes, keep_dims=d.chance())


@case
def sparse_sum(d):
    shape, dtype = d.shape((1, 3)), d.dtype("float32 int32 int64 complex64")
    threshold = d.parameter(d.choice(0, 1), "float32" if dtype == "complex64" else dtype)
    return list(call("SparseAdd", *_sparse(d, shape, dtype), *_sparse(d, shape, dtype), threshold))


@cases("SparseSparseMaximum SparseSparseMinimum")
def sparse_extremes(d, op):
    shape, dtype = d.shape((1, 3)), d.dtype("float32 int32")
    return list(call(op, *_sparse(d, shape, dtype), *_sparse(d, shape, dtype)))


@cases("SparseReduceSumSparse SparseReduceMaxSparse")
def sparse_reduction_to_sparse(d, op):
    shape = d.shape((2, 3))
    axes = np.int32(d.axes(len(shape))[1:] or [0])
    return list(call(op, *_sparse(d, shape, d.dtype("float32 int32")), axes, keep_dims=d.chance()))


@case
def sparse_softmax(d):
    return call("SparseSoftmax", *_sparse(d, d.shape((2, 3))))


@case
def sparse_split(d):
    shape = d.shape((1, 3), low=2, high=5)
    axis = d.parameter(d.axis(len(shape)), "int64")
    return tf.nest.flatten(call("SparseSplit", axis, *_sparse(d, shape), num_split=2))


@cases("DenseToDenseSetOperation DenseToSparseSetOperation SparseToSparseSetOperation")
def sets(d, op):
    layout, dtype = d.shape((1, 2), high=3), d.dtype("int32 int64 int8 uint16")

    def operand(kind):
        shape = [*layout, d.integer(1, 7)]
        return [d.values(shape, dtype)] if kind == "Dense" else _sparse(d, shape, dtype)

    first, second = map(operand, op.removesuffix("SetOperation").split("To"))
    operation = d.choice("intersection", "union", "a-b", "b-a")
    return list(call(op, *first, *second, set_operation=operation))


@case
def set_size(d):
    return call("SetSize", *_sparse(d, [*d.shape((1, 2)), 9], d.dtype("int32 int64")))


@case
def sparse_reorder(d):
    return call("SparseReorder", *_sparse(d, d.shape((1, 3)), is_ordered=False))


@case
def sparse_reshape(d):
    shape = d.shape((1, 3))
    indices, _, sizes = _sparse(d, shape)
    target = d.choice([-1], [-1, shape[0]], shape[::-1], [1, shape[-1], -1])
    return call("SparseReshape", indices, sizes, d.parameter(target, "int64"))


@case
def sparse_slice(d):
    shape = d.shape((1, 3))
    window = [d.parameter(d.shape(len(shape), low, low + 2), "int64") for low in (0, 1)]
    return call("SparseSlice", *_sparse(d, shape), *window)


@case
def sparse_concat(d):
    shape = d.shape((1, 3))
    parts = zip(*(_sparse(d, shape) for _ in range(d.integer(2, 3))), strict=True)
    return call("SparseConcat", *map(list, parts), concat_dim=d.axis(len(shape)))


@case
def sparse_fill_empty_rows(d):
    sparse = _sparse(d, d.shape((1, 3)), is_ordered=d.chance())
    return call("SparseFillEmptyRows", *sparse, d.floats([]))


@case
def sparse_bincount(d):
    indices, values, shape = _sparse(d, d.shape((1, 2)), "int32")
    weights = d.choice(tf.zeros([0]), tf.cast(values, tf.float32))
    operands = indices, tf.abs(values), shape, d.parameter(6), weights
    return call("SparseBincount", *operands, binary_output=d.chance())


@case
def sparse_embedding_lookup(d):
    indices, values, shape = _sparse(d, d.shape(2), "int64")
    ids, combiner = tf.SparseTensor(indices, values, shape), d.choice("sum", "mean", "sqrtn")
    return tf.nn.safe_embedding_lookup_sparse(d.floats([10, 3], constant=True), ids, None, combiner)


def _ragged(d, depth, inner=(), dtype="float32"):
    """A ragged tensor, and its number of rows."""
    d.is_resizable = False
    lengths = [d.rng.integers(0, 4, d.integer(1, 4))]
    while len(lengths) < depth:
        lengths.append(d.rng.integers(0, 4, lengths[-1].sum()))
    result, index = d.values([lengths[-1].sum(), *inner], dtype, dynamic=[0]), d.dtype(INDICES)
    for each in reversed(lengths):
        if d.chance():
            splits = d.tensor(np.cumsum([0, *each]), index)
            result = tf.RaggedTensor.from_row_splits(result, splits, validate=False)
        else:
            rows = d.tensor(np.repeat(np.arange(len(each)), each), index)
            count = d.parameter(len(each), index)
            result = tf.RaggedTensor.from_value_rowids(result, rows, count, validate=False)
    return result, len(lengths[0])


@case
def ragged_to_tensor(d):
    depth, inner, dtype = d.integer(1, 2), d.shape((0, 1)), d.dtype(ANY)
    sizes = d.choice(None, [d.choice(None, d.integer(1, 5)) for _ in range(depth + 1)] + inner)
    return _ragged(d, depth, inner, dtype)[0].to_tensor(d.values([], dtype), shape=sizes)


@case
def ragged_to_sparse(d):
    sparse = _ragged(d, d.integer(1, 2), d.shape((0, 1)))[0].to_sparse()
    return [sparse.indices, sparse.values, sparse.dense_shape]


@case
def ragged_gather(d):
    ragged, count = _ragged(d, d.integer(1, 2), d.shape((0, 1)))
    indices = d.ints(d.shape((1, 2)), 0, count - 1)
    depth = ragged.ragged_rank + indices.shape.rank - 1
    operands = list(ragged.nested_row_splits), ragged.flat_values, indices
    return call("RaggedGather", *operands, OUTPUT_RAGGED_RANK=depth)


@case
def ragged_range(d):
    dtype, shapes = d.dtype("int32 int64 float32"), [d.choice([], [3]) for _ in range(3)]
    steps = d.tensor(d.rng.choice([1, 2, -3], shapes[2]), dtype)
    starts, limits = (d.ints(shape, dtype=dtype) for shape in shapes[:2])
    return call("RaggedRange", starts, limits, steps, Tsplits=d.dtype(INDICES))


@case
def ragged_bincount(d):
    ragged, _ = _ragged(d, 1, dtype="int32")
    operands = tf.cast(ragged.row_splits, tf.int64), tf.abs(ragged.values), 6, tf.zeros([0])
    return call("RaggedBincount", *operands, binary_output=d.chance())


@case
def ragged_fill_empty_rows(d):
    count = d.integer(0, 5)
    rows = d.tensor(lambda: np.sort(d.rng.integers(0, 4, count)), "int64")
    return list(call("RaggedFillEmptyRows", rows, d.floats([count]), np.int64(5), d.floats([])))


_ROW_FUNCTIONS = {
    "map_rows_to_rows": lambda row: row[::-1] * 2,
    "map_rows_to_longer_rows": lambda row: tf.concat([row, row[1:]], 0),
    "map_rows_to_totals": lambda row: tf.reduce_sum(row),
    "map_rows_to_more_axes": lambda row: tf.ragged.stack([row, row[:1]]),
    "map_rows_twice": lambda row: _mapped(lambda inner: inner[1:], row),
}


def _mapped(function, rows):
    example = function(rows[0])
    depth, index = getattr(example, "ragged_rank", 0), rows.row_splits.dtype
    shape = [None] * (depth + 1) + example.shape[depth + 1 :]
    spec = (
        tf.RaggedTensorSpec(shape, tf.float32, depth, index) if example.shape.rank else tf.float32
    )
    return tf.map_fn(function, rows, fn_output_signature=spec)


@cases(" ".join(_ROW_FUNCTIONS))
def map_over_ragged_rows(d, name):
    rows = _ragged(d, 2 if "twice" in name else d.integer(1, 2), d.shape((0, 1)))[0]
    d.options = {"rnn": d.choice("loop", "unroll")}
    mapped = tf.function(lambda: _mapped(_ROW_FUNCTIONS[name], rows))()
    return tf.nest.flatten(mapped, expand_composites=True)
