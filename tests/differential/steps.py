"""The steps that graphs are drawn from. Each is a function `(d, x, earlier) -> tensor`.

`earlier` lists the tensors that the graph has made so far. A step returns None if `x` does not suit
it. Steps may run inside loops and branches, so they add constants but no inputs.
"""

import math

from tests.differential.draw import WIDTHS, tf

# Steps on floats that keep the shape, steps on floats that change it, and steps on any type.
POINTWISE, LAYERS, MOVES = [], [], []


def step(table, times=1):
    """Register a step, to be drawn `times` as often as others."""

    def register(function):
        table.extend([function] * times)
        return function

    return register


def chain(d, x, steps, earlier=(), going_on=0.75, most=10):
    """All the tensors of a drawn graph that starts at `x`."""
    made = [*earlier, x]
    for _ in range(most):
        y = d.choice(*steps)(d, x, made)
        if y is not None and 0 < y.shape.rank <= 6 and _known_size(y) <= 2**19:
            made.append(x := y)
        if not d.chance(going_on if y is not None else 0.95):
            break
    return made


def _known_size(x):
    return math.prod(size or 6 for size in x.shape)


def width(d):
    return d.choice(*WIDTHS[:-2]) if d.chance(0.4) else d.integer(1, 8)


def weights(d, *shape, fan_in=1):
    """Of both signs or of one, and at times with a channel that is dead or far louder."""
    values = d.rng.uniform(d.choice(-1, -1, -1, 0.5), 1, shape)
    values /= fan_in if values.min(initial=0.5) >= 0.5 else math.sqrt(fan_in / 3)
    if shape and shape[-1] > 1 and d.chance(0.1):
        values[..., 0] *= d.choice(0, 1e-6, 30)
    return tf.constant(values, tf.float32)


def alike(d, x, earlier):
    """An earlier tensor of the type and shape of `x`."""
    return d.choice(*(y for y in [x, *earlier] if (y.dtype, [*y.shape]) == (x.dtype, [*x.shape])))
