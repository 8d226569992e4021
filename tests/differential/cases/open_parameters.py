"""Axes that are chosen at run time, and lists of sizes whose length the model leaves open."""

import numpy as np

from tests.differential.draw import call, case, cases, tf


def _computed(d, values, dtype="int32"):
    return d.tensor(values, dtype, constant=False, dynamic=False)


def _unsized(d, values, dtype="int32"):
    """An input that states neither its sizes nor, at times, its rank."""
    array = np.asarray(values, dtype)
    x = tf.compat.v1.placeholder(dtype, d.choice(None, [None] * array.ndim), f"x{len(d.inputs)}")
    d.inputs[x] = lambda: array
    return x


_ALONG_AXIS = {
    "gather_along_any_axis": lambda d, x, axis: tf.gather(
        x, d.ints(d.shape((0, 2)), 0, 0), axis=axis
    ),
    "concat_along_any_axis": lambda d, x, axis: tf.concat([x, x * 2, x], axis),
    "product_along_any_axis": lambda d, x, axis: tf.math.cumprod(x, axis, d.chance(), d.chance()),
    "reverse_along_any_axis": lambda d, x, axis: tf.reverse(x, axis[None]),
    "roll_along_any_axis": lambda d, x, axis: tf.roll(x, d.ints([3]), [axis, 0, axis]),
}


@cases(" ".join(_ALONG_AXIS))
def computed_axis(d, name):
    shape = d.shape((1, 4))
    axis = _computed(d, lambda: d.rng.integers(-len(shape), len(shape)))
    return _ALONG_AXIS[name](d, d.floats(shape), axis)


@case
def gradient_axes_of_any_rank(d):
    shape, dtype = d.shape(high=3), d.dtype("int32 int64")
    shapes = [_unsized(d, d.broadcastable(shape), dtype) for _ in range(2)]
    return list(call("BroadcastGradientArgs", *shapes))


@case
def lists_of_unknown_length(d):
    x, count = d.floats([3, 4, 2]), d.integer(0, 3)
    bounds = (_unsized(d, each[:count]) for each in ([1, -1, 0], [3, 0, 9], [1, -2, 1]))
    return [
        tf.strided_slice(x, *bounds),
        tf.slice(x, _unsized(d, [1, 0, 1]), _unsized(d, [2, -1, 1])),
        call("Pad", x, _unsized(d, [[1, 0], [0, 2], [0, 0]])),
        tf.tile(x, _unsized(d, [1, 2, 1])),
        tf.scatter_nd([[2], [0], [4]], x, _unsized(d, [5, 4, 2])),
        call("SpaceToBatchND", x, [2], _unsized(d, [[1, 1]])),
    ]


@case
def scalars_of_unknown_rank(d):
    count, x = _unsized(d, 2), d.floats([3, 4])
    return [*tf.math.top_k(x, count), tf.range(count), tf.one_hot([1, 0], count)]


@case
def sparse_shape_of_unknown_length(d):
    indices = _computed(d, [[2, 1], [0, 1]], "int64")
    x = tf.SparseTensor(indices, d.floats([2]), _unsized(d, [3, 2], "int64"))
    return tf.sparse.to_dense(tf.sparse.add(*[tf.sparse.reorder(x)] * 2))


@case
def band_of_unknown_rank(d):
    x = _unsized(d, d.rng.random(d.shape((2, 4))), "float32")
    return tf.reshape(tf.linalg.band_part(x, 1, 0), [-1])


@case
def random_numbers_of_unknown_rank(d):
    return tf.reshape(tf.random.stateless_uniform(_unsized(d, d.shape()), [1, 2]), [-1])


@case
def complex128_at_the_ports(d):
    x = d.floats(d.shape(), dtype="complex128", constant=False)
    return [tf.abs(x), tf.math.imag(x), x * x, tf.cast(d.floats([2]), np.complex128)]
