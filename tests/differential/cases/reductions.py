"""Reductions, scans, sorting, searching, segments and bins."""

import numpy as np

from tests.differential.draw import call, case, cases, raw, tf

NUMBERS = "float32 int32 int64 float64 float16 int8 uint8"
COMMON = "float32 int32 int64 float64"
INDICES = "int32 int64"


@cases("Sum Mean Prod Max Min Any All EuclideanNorm")
def reduction(d, op):
    names = {"Any": "bool", "All": "bool", "Max": NUMBERS, "Min": NUMBERS}.get(op, COMMON)
    shape = d.shape((0, 5), high=2 if op == "Prod" else 3, empty=0.1 * (op not in ("Max", "Min")))
    axes = d.axes(len(shape))
    axes = axes[0] if len(axes) == 1 and d.chance() else axes
    x = d.values(shape, d.dtype(names))
    return call(op, x, d.parameter(axes, d.dtype(INDICES)), keep_dims=d.chance())


@cases("reduce_max reduce_min reduce_logsumexp")
def of_infinities(d, function):
    x = d.floats([20, 2], special=[-np.inf, -np.inf, np.inf])
    return getattr(tf, function)(tf.concat([x, [[-np.inf] * 2, [np.inf] * 2]], 0), 1)


@case
def mean_of_nothing(d):
    return tf.reduce_mean(d.floats([0, 3], constant=False), 0)


@cases("ArgMax ArgMin")
def position(d, op):
    shape = d.shape((1, 5))
    x, axis = d.values(shape, d.dtype(f"{NUMBERS} bool")), d.parameter(d.axis(len(shape)))
    return call(op, x, axis, output_type=d.dtype(INDICES))


@cases("Cumsum Cumprod CumulativeLogsumexp")
def scan(d, op):
    shape = d.shape((1, 3), high=7, empty=0.05)
    axis = (d.parameter if op == "Cumsum" else tf.constant)(d.axis(len(shape)))
    if op == "CumulativeLogsumexp":
        x = d.floats(shape, -50, 50, special=[-np.inf])
    else:
        x = d.values(shape, d.dtype(COMMON))
    return call(op, x, axis, exclusive=d.chance(), reverse=d.chance())


@case
def top_k(d):
    shape = d.shape((1, 4), high=6)
    k = d.parameter(d.integer(0, shape[-1]))
    return call(
        "TopKV2", d.values(shape, d.dtype(NUMBERS)), k, index_type=d.dtype("int32 int64 int16")
    )


@case
def approximate_top_k(d):
    axis, search = d.integer(0, 1), d.choice(tf.nn.approx_max_k, tf.nn.approx_min_k)
    return tf.function(lambda x: search(x, 2, axis), jit_compile=True)(d.floats([4, 5]))


@case
def sort(d):
    shape = d.shape((1, 3), high=6)
    x, how = (
        d.values(shape, d.dtype(COMMON)),
        (d.axis(len(shape)), d.choice("ASCENDING", "DESCENDING")),
    )
    return [tf.sort(x, *how), tf.argsort(x, *how)]


@case
def nth_element(d):
    shape = d.shape((1, 3), high=6)
    n = d.parameter(d.integer(0, shape[-1] - 1))
    return call("NthElement", d.values(shape, d.dtype(COMMON)), n, reverse=d.chance())


@cases("InTopK InTopKV2")
def in_top_k(d, op):
    dtype, k = d.dtype(INDICES), d.integer(0, 4)
    scores = d.floats([12, 4], special=[0, 0, 1, 1, 1, 0, np.inf, np.nan])
    targets = d.ints([12], -1, 4, dtype)
    if op == "InTopK":
        return call(op, scores, targets, k=k)
    return call(op, scores, targets, d.parameter(k, dtype))


@cases("LowerBound UpperBound")
def search(d, op):
    dtype, rows, count = d.dtype(COMMON), d.integer(1, 3), d.integer(0, 9)
    ordered = d.tensor(lambda: np.sort(d.rng.integers(-5, 6, (rows, count))), dtype)
    return call(op, ordered, d.ints([rows, 7], -6, 6, dtype), out_type=d.dtype(INDICES))


@case
def bucketize(d):
    boundaries = sorted(d.rng.integers(-4, 5, d.integer(0, 5)) / 2)
    return call("Bucketize", d.ints(d.shape(), -3, 3, d.dtype(COMMON)), boundaries=boundaries)


@cases("Unique UniqueWithCounts UniqueV2 UniqueWithCountsV2")
def unique(d, op):
    x = d.ints([d.integer(0, 12)], -3, 3, d.dtype("int32 int64 float32 int8"))
    axis = [np.array(d.choice([], [0]), np.int32)] if op.endswith("V2") else []
    return call(op, x, *axis, out_idx=d.dtype(INDICES))


@case
def list_diff(d):
    dtype = d.dtype("int32 int64 float32")
    x, y = (d.ints([d.integer(0, 8)], -4, 4, dtype) for _ in range(2))
    return call("ListDiff", x, y, out_idx=d.dtype(INDICES))


@cases("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin")
def unsorted_segments(d, op):
    shape, count = d.shape((1, 4), high=3, empty=0.05), d.integer(1, 5)
    ids = d.ints(shape[: d.integer(1, len(shape))], -1, count - 1, d.dtype(INDICES))
    return call(op, d.values(shape, d.dtype("float32 int32 int64")), ids, d.parameter(count))


@case
def empty_segments_of_int64(d):
    operands = d.ints([2], dtype="int64", constant=False), [0, 2], 4
    return [call(op, *operands) for op in ("UnsortedSegmentMax", "UnsortedSegmentMin")]


def _sorted_ids(d, count, most=4):
    return d.tensor(lambda: np.sort(d.rng.integers(0, most + 1, count)), d.dtype(INDICES))


@cases("SegmentSum SegmentMean SegmentProd SegmentMax SegmentMin")
def sorted_segments(d, op):
    shape = d.shape((1, 3), high=6, empty=0.05)
    return call(op, d.values(shape, d.dtype(COMMON)), _sorted_ids(d, shape[0]))


@cases("SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN")
def sparse_segments(d, op):
    shape, count = d.shape((1, 3)), d.integer(1, 7)
    x, ids = d.floats(shape), _sorted_ids(d, count)
    indices = d.ints([count], 0, shape[0] - 1, d.dtype(INDICES))
    padded = call(f"{op}WithNumSegments", x, indices, ids, d.parameter(6))
    return [call(op, x, indices, ids), padded, call(f"{op}Grad", padded, indices, ids, shape[0])]


def _weights(d, shape):
    return d.values(d.choice([0], shape), d.dtype(COMMON))


@case
def bincount(d):
    shape = d.shape(1, high=12)
    return call("Bincount", d.ints(shape, 0, 6), d.parameter(d.integer(1, 8)), _weights(d, shape))


@case
def dense_bincount(d):
    shape, dtype, is_binary = d.shape((1, 2), high=6), d.dtype(INDICES), d.chance()
    values, size = d.ints(shape, 0, 6, dtype), d.parameter(d.integer(1, 8), dtype)
    weights = _weights(d, [0] if is_binary else shape)
    return call("DenseBincount", values, size, weights, binary_output=is_binary)


@case
def histogram(d):
    dtype = d.dtype("float32 int32")
    bounds, count = d.parameter([-2, 6], dtype), d.parameter(d.integer(1, 8))
    return raw.HistogramFixedWidth(
        values=d.values(d.shape((1, 3)), dtype), value_range=bounds, nbins=count
    )


@cases("SparseSegmentSumGradV2 SparseSegmentMeanGradV2 SparseSegmentSqrtNGradV2")
def gradient_of_used_rows(d, op):
    indices = d.ints([5], 0, 6, d.dtype("int32 int64"))
    return list(call(op, d.floats([3, 2]), indices, d.tensor([0, 0, 1, 2, 2], "int32"), 7))


@case
def distinct_slices(d):
    shape = d.shape((2, 3), high=5)
    x = tf.cast(d.ints(shape, 0, 1), d.dtype("float32 int64"))
    return list(call("UniqueWithCountsV2", x, [d.axis(len(shape))]))
