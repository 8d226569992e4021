"""The steps of drawn graphs that move elements of any type."""

from tests.differential.draw import tf
from tests.differential.steps import MOVES, alike, step


def _axis(d, x):
    return d.integer(0, x.shape.rank - 1)


def _along(axis, x, index):
    return x[(*[slice(None)] * axis, index)]


def _sizes(x):
    return [tf.shape(x)[at] if size is None else size for at, size in enumerate(x.shape)]


@step(MOVES, 2)
def transpose(d, x, earlier):
    order = list(range(x.shape.rank))
    return tf.transpose(x, [order.pop(d.axis(len(order))) for _ in x.shape])


@step(MOVES, 2)
def reshape(d, x, earlier):
    sizes, axis = _sizes(x), _axis(d, x)
    if factor := next((n for n in (2, 3, 5) if (x.shape[axis] or 1) % n == 0), None):
        sizes[axis : axis + 1] = factor, sizes[axis] // factor
    elif axis:
        # What -1 stands for beside a 0 is among the limits in docs/targets.md.
        is_clear = all([*x.shape[: axis - 1], *x.shape[axis + 1 :]]) or "emptied" not in d.twists
        merged = sizes[axis - 1] * sizes[axis]
        sizes[axis - 1 : axis + 1] = [d.choice(merged, -1 if is_clear else merged)]
    return tf.reshape(x, sizes)


@step(MOVES)
def unit_axis(d, x, earlier):
    axis = _axis(d, x)
    return tf.squeeze(x, axis) if x.shape[axis] == 1 else tf.expand_dims(x, axis)


@step(MOVES)
def pad(d, x, earlier):
    mode = d.choice("CONSTANT", "CONSTANT", "SYMMETRIC")
    sides = [[d.integer(0, 1), d.integer(0, 1)] if d.chance() else [0, 0] for _ in x.shape]
    return tf.pad(x, sides, mode, d.choice(0, 0, 3))


@step(MOVES, 2)
def cut(d, x, earlier):
    parts = (1, None), (None, 2), (None, None, 2), (None, None, -1), (-2, None), (None, -1)
    return _along(_axis(d, x), x, d.choice(0, -1, *(slice(*part) for part in parts)))


@step(MOVES, 2)
def join(d, x, earlier):
    return d.choice(tf.concat, tf.stack)([x, alike(d, x, earlier)], d.axis(x.shape.rank))


@step(MOVES)
def halves(d, x, earlier):
    axis = _axis(d, x)
    if (x.shape[axis] or 1) % 2:
        return None
    first, second = tf.split(x, 2, axis)
    return d.choice(first, first * second, tf.concat([second, first], axis))


@step(MOVES)
def repeat(d, x, earlier):
    if d.chance():
        return tf.broadcast_to(x, [2, *_sizes(x)])
    return tf.tile(x, [d.choice(1, 1, 2) for _ in x.shape])


@step(MOVES)
def reorder(d, x, earlier):
    axis = _axis(d, x)
    # An axis that may be empty has no valid index, which TensorFlow overlooks in an empty tensor.
    if d.chance() and x.shape[axis]:
        return tf.gather(x, d.rng.integers(0, x.shape[axis], d.integer(1, 4)), axis=axis)
    return tf.reverse(x, [axis]) if d.chance() else tf.roll(x, 1, axis)


@step(MOVES)
def filtered(d, x, earlier):
    """The axis depends on the first input, and is often empty."""
    axis, first = _axis(d, x), tf.reshape(earlier[0], [-1])
    count = tf.reduce_sum(tf.cast(first[:2] > 0, tf.int32))
    if d.chance():
        return _along(axis, x, slice(count))
    return tf.gather(x, tf.where(tf.range(tf.shape(x)[axis]) < count)[:, 0], axis=axis)
