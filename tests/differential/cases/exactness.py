"""Answers that hang on the last bit. Under the twist "extreme" they are drawn where that shows."""

import numpy as np

from tests.differential.draw import case, tf


def _is_extreme(d):
    return "extreme" in d.twists


@case
def whole_numbers_through_floats(d):
    """Each of these is exact in IEEE arithmetic, so a cast that truncates loses nothing."""
    make, undo = d.choice(
        (lambda n: n * n, tf.sqrt),
        (lambda n: n * 7, lambda x: x / 7),
        (lambda n: n * 49, lambda x: x // 49),
        (lambda n: n, lambda x: tf.reduce_mean(tf.stack([x] * 3), 0)),
    )
    most = 999 if _is_extreme(d) else 1
    x = d.tensor(lambda: make(d.rng.integers(0, most + 1, 60)), "int32", constant=False)
    return tf.cast(undo(tf.cast(x, tf.float32)), tf.int32)


@case
def range_of_fractions(d):
    """The limit is a whole number of steps, give or take rounding."""
    steps = d.rng.integers(1, 10, 20) / (10 if _is_extreme(d) else 4)
    limits = np.round(steps * d.rng.integers(1, 9, 20), 2)
    limits, steps = (d.tensor(x, "float32", dynamic=False) for x in (limits, steps))
    if d.chance():
        return tf.ragged.range(0.0, limits, steps).row_splits
    return [tf.range(0.0, limits[at], steps[at]) for at in range(4)]


@case
def bins_at_their_edges(d):
    count, bounds = d.choice(2, 7, 100, 60_000), np.float32([d.choice(0, -0.3), d.choice(1, 255)])
    edges = np.linspace(*bounds, count + 1, dtype=np.float32)[d.rng.integers(0, count + 1, 30)]
    values = np.concatenate([edges, np.nextafter(edges, -999), np.nextafter(edges, 999)])
    return tf.histogram_fixed_width(d.tensor(values, "float32"), bounds, count)


@case
def bins_of_a_wide_range(d):
    reach, dtype = d.choice(10**8, 2**30) if _is_extreme(d) else 1000, d.dtype("int32 int64")
    count = d.choice(4, 100)
    middles = (d.rng.integers(0, count, 12) + 0.5) * (reach / count)
    return tf.histogram_fixed_width(d.tensor(middles, dtype), np.array([0, reach], dtype), count)


@case
def slice_with_far_bounds(d):
    dtype = d.dtype("int64 int32")
    far = np.iinfo(dtype).max if _is_extreme(d) else 99
    bounds = (d.choice(0, 1, -2, far, -far - 1, far // 2 + 2) for _ in range(2))
    start, stop = (d.tensor(bound, dtype, dynamic=False) for bound in bounds)
    return d.floats([4, 2])[start : stop : np.array(d.choice(1, -1, 2), dtype)]


@case
def long_running_product(d):
    """Factors that would overflow or vanish together, but never do from the start."""
    sizes = np.repeat([d.choice(0, 1e-30), 10], [1, 60 if _is_extreme(d) else 6])
    is_reversed, d.floor = d.chance(), 0
    x = d.tensor(sizes[:: -1 if is_reversed else 1], "float32")
    return tf.math.cumprod(x, exclusive=d.chance(), reverse=is_reversed)


@case
def integer_power(d):
    dtype = d.dtype("int32 int64")
    return tf.pow(d.ints([9], -40, 40, dtype), d.ints([9], 0, 14 if _is_extreme(d) else 4, dtype))


@case
def batch_norm_far_from_zero(d):
    """The mean is so many deviations from 0 that scaling first would cancel every digit."""
    level = 1e6 if _is_extreme(d) else 1
    x = d.floats([2, 2, 2, 3], level - 1, level + 1, constant=False)
    scale, offset, variance = (d.floats([3], 0.5, 2, constant=True) for _ in range(3))
    mean = d.floats([3], level - 1, level + 1, constant=d.chance())
    return tf.compat.v1.nn.fused_batch_norm(x, scale, offset, mean, variance, is_training=False)[0]
