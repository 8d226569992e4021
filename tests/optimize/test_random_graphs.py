"""Seeded random graphs that put fusable ops side by side with unfriendly shapes."""

import random

import pytest

from tests.support.rewrites import optimized

STEPS = []


def step(*ranks):
    """Register a way to extend a graph, from a value of one of these ranks."""
    return lambda extend: STEPS.append((ranks or range(1, 6), extend))


class Grower:
    """Grows a graph from its newest value, and now and then from an older one."""

    def __init__(self, b, seed):
        self.b = b
        self.random = random.Random(seed)
        self.pick = self.random.choice
        # Equal sizes let a rule that mixes up axes get past every shape check.
        sizes = self.pick([[3], [1, 2, 3], [2, 4, 6]])
        shape = [self.pick(sizes) for _ in range(self.pick([2, 3, 4, 4, 4]))]
        self.values = [b.input(*shape, dynamic=self.pick([(), (0,)]))]

    def grow(self):
        for _ in range(self.random.randint(4, 14)):
            x = self.values[-1] if self.random.random() < 0.9 else self.pick(self.values)
            extend = self.pick([extend for ranks, extend in STEPS if x.rank in ranks])
            result = extend(self, self.b, x)
            if result and 1 <= result.rank <= 5 and 0 not in result.shape:
                self.values.append(result)
        return list(dict.fromkeys([self.values[-1], self.pick(self.values[-1:] * 9 + self.values)]))

    def operand(self, x):
        """A constant that broadcasts against `x`, and may add to its rank or sizes."""
        known = [max(size, 1) for size in x.type.sizes]
        some = [self.pick([size, 1]) for size in known]
        wider = [*known[:-1], 3 if x.shape[-1] == 1 else known[-1]]
        channels = known[-1:]
        shape = self.pick([[], [1], channels, channels, some, some[1:], [1, *some], wider])
        return self.b.weights(*shape, low=self.pick([-2, 0.5]), high=2)

    def axis(self, x):
        """One whose size is known."""
        axes = [axis for axis, size in enumerate(x.type.sizes) if size > 0]
        return self.pick(axes) if axes else None


@step()
def scale(g, b, x):
    return b.MUL(*g.random.sample([x, g.operand(x)], 2))


@step()
def shift(g, b, x):
    return b.emit(g.pick(["ADD", "ADD", "SUB"]), *g.random.sample([x, g.operand(x)], 2))


@step()
def scale_and_shift(g, b, x):
    y = b.DIV(x, b.ADD(b.ABS(g.operand(x)), 0.5))
    return b.ADD(y, g.operand(y))


@step()
def activate(g, b, x):
    return b.emit(g.pick(["RELU", "RELU", "RELU6", "RELU_N1_TO_1", "TANH", "NEG"]), x)


@step()
def gate(g, b, x):
    return g.pick(
        [
            lambda: b.MUL(b.MUL(x, b.RELU6(b.ADD(x, 3))), g.operand(x)),
            lambda: b.ADD(b.RELU(x), b.MUL(g.operand(x), b.RELU(b.NEG(x)))),
            lambda: b.MAXIMUM(x, b.MUL(x, g.operand(x))),
            lambda: b.MINIMUM(b.MAXIMUM(x, g.pick([0, -1])), g.pick([1, 6])),
        ]
    )()


@step()
def join(g, b, x):
    other = g.pick([value for value in g.values if value.shape == x.shape])
    if g.random.random() < 0.3:
        return b.concat([x, other], g.random.randrange(x.rank))
    return b.emit(g.pick(["ADD", "SUB", "MUL", "MAXIMUM"]), x, other)


@step(2, 3, 4)
def dense(g, b, x):
    width = x.type.sizes[-1]
    return b.dense(x, g.pick([1, 3, width])) if width > 0 else None


@step(3, 4)
def matmul(g, b, x):
    return b.BATCH_MATMUL(x, b.move_axis(b.dense(x, x.shape[-1]), -1, -2)) if is_image(x) else None


def is_image(x):
    return min(x.type.sizes[1:]) > 0


def window(g, b, x):
    size, stride = g.pick([1, 1, 2, 3]), g.pick([1, 1, 2])
    padding = g.pick(["SAME", "VALID"]) if size <= min(x.shape[1:3]) else "SAME"
    kind = g.pick(["CONV", "CONV", "DEPTHWISE", "MAX", "AVERAGE"])
    if kind == "CONV":
        return b.conv(x, size, g.pick([1, 3, x.shape[-1]]), padding, stride)
    if kind == "DEPTHWISE":
        options = {"padding": padding, "stride_h": stride, "stride_w": stride}
        return b.depthwise(x, (size, size), g.pick([1, 1, 2]), **options)
    return b.pool(kind, x, size, stride, padding)


@step(4)
def plain_window(g, b, x):
    return window(g, b, x) if is_image(x) else None


@step(4)
def padded_window(g, b, x):
    return window(g, b, b.pad(x, g.pick([0, 1]), g.pick([0, 1, 2]))) if is_image(x) else None


@step(4)
def channels_first_window(g, b, x):
    return b.first(window(g, b, b.last(x))) if is_image(x) else None


@step(2, 3, 4, 5)
def transpose(g, b, x):
    return b.transpose(x, g.random.sample(range(x.rank), x.rank))


@step()
def reshape(g, b, x):
    axis, sizes = g.random.randrange(x.rank), b.dims(x)
    if g.random.random() < 0.4:
        return b.expand(x, axis)
    parts = [b.product(sizes[:axis]), b.product(sizes[axis:])]
    return b.reshape(x, g.pick([parts, [*sizes[:axis], parts[1]], [parts[0], *sizes[axis:]]]))


@step()
def reduce(g, b, x):
    axes = g.random.sample(range(-x.rank, 0), g.random.randint(1, min(x.rank, 2)))
    return b.emit(g.pick(["SUM", "MEAN", "REDUCE_MAX"]), x, axes, keep_dims=g.pick([True, False]))


@step()
def cut(g, b, x):
    axis = g.axis(x)
    if axis is None:
        return None
    start = g.random.randrange(-x.shape[axis], x.shape[axis])
    if g.random.random() < 0.4:
        return b.index(x, axis, start % x.shape[axis])
    return b.slice(x, axis, g.pick([None, start]), None, g.pick([1, 2, -1]))


@step(1, 2, 3, 4)
def pad(g, b, x):
    return b.PAD(x, [[g.pick([0, 0, 1]), g.pick([0, 0, 2])] for _ in range(x.rank)])


@pytest.mark.parametrize("seed", range(200))
def test_optimizing_keeps_the_results(seed):
    optimized(lambda b: Grower(b, seed).grow(), target=["cpu", "gpu"][seed % 5 == 0])
