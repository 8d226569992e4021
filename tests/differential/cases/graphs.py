"""Graphs of several ops, with weights, loops and branches. The sweep draws these most often."""

import numpy as np

from tests.differential.cases import graph_layers, graph_moves
from tests.differential.draw import WIDTHS, case, cases, tf
from tests.differential.steps import LAYERS, MOVES, POINTWISE, alike, chain, weights, width

# Of features, of logits that are mostly far below zero, of pixels, and of a quiet signal.
_RANGES = (-2, 2), (-2, 2), (0.5, 1), (-200, 0.5), (0, 255), (-1e-3, 1e-3)
_LENGTHS = 300, 1031, 1536, 4099, 70_001, 150_000, 2**18


def _input(d, rank=(2, 4)):
    d.may_be_unstable = True
    shape = [*d.shape(rank, high=5)[:-1], width(d)]
    hidden = range(len(shape) - d.chance(0.8))
    return d.floats(shape, *d.choice(*_RANGES), constant=False, dynamic=hidden)


def _outputs(d, made):
    """The last tensor, and at times one that later ops must then leave alone."""
    return [made[-1], *([d.choice(*made)] if d.chance(0.3) else [])]


@case
def network(d):
    return _outputs(d, chain(d, _input(d), POINTWISE + LAYERS))


@case
def mixed_graph(d):
    return _outputs(d, chain(d, _input(d, (1, 5)), POINTWISE + LAYERS + MOVES * 2, going_on=0.8))


@case
def pointwise_graph(d):
    return _outputs(d, chain(d, _input(d), POINTWISE, going_on=0.5))


def _integer_arithmetic(d, x, earlier):
    constant = tf.constant(d.choice(1, 2, 3, -1, 31, 100), x.dtype)
    if d.chance(0.3):
        return d.choice(tf.math.floordiv, tf.math.floormod)(x, tf.abs(constant) + 1)
    if d.chance(0.2):
        return d.choice(tf.reduce_sum, tf.reduce_max)(x, d.axis(x.shape.rank), keepdims=True)
    combine = d.choice(tf.add, tf.multiply, tf.subtract, tf.maximum, tf.bitwise.bitwise_xor)
    return combine(x, d.choice(constant, alike(d, x, earlier)))


@case
def integer_graph(d):
    x = d.values(d.shape((1, 4)), d.dtype("int32 int64 int8 int16"), constant=False)
    return _outputs(d, chain(d, x, MOVES + [_integer_arithmetic] * 8))


def _square_layer(d, x, earlier):
    depth = x.shape[-1]
    return tf.tensordot(x, weights(d, depth, depth, fan_in=depth), 1) if depth else None


def _body(d, x, earlier):
    steps = [*POINTWISE, *[_square_layer] * 6, _branch, _loop]
    return tf.ensure_shape(chain(d, x, steps, earlier, going_on=0.4, most=3)[-1], x.shape)


def _flag(earlier):
    return tf.reduce_sum(tf.cast(tf.reshape(earlier[0], [-1])[:2] > 0.6, tf.int32))


def _branch(d, x, earlier):
    return tf.cond(_flag(earlier) > 0, lambda: _body(d, x, earlier), lambda: _body(d, -x, earlier))


def _loop(d, x, earlier):
    count = _flag(earlier) if d.chance() else d.integer(1, 3)

    def advance(i, y, before):
        return i + 1, tf.tanh(_body(d, y, [*earlier, before])), y

    return tf.while_loop(lambda i, *_: i < count, advance, (0, x, x))[d.integer(1, 2)]


def _over_rows(d, x, earlier):
    if x.shape.rank < 2:
        return None
    if d.chance():
        return tf.map_fn(lambda row: _body(d, row, earlier), x)
    start = tf.zeros(tf.shape(x)[1:])
    return tf.scan(lambda state, row: tf.tanh(_body(d, state + row, earlier)), x, start)


def _growing(d, x, earlier):
    count, loose = _flag(earlier), tf.TensorShape([None, *x.shape[1:]])
    # The body reads only this of the input, since it must suit the sizes even if it never runs.
    flags = [tf.reshape(earlier[0], [1] * 6 + [-1])]
    return tf.while_loop(
        lambda i, _: i < count,
        lambda i, y: (i + 1, tf.concat([_body(d, y, flags), x[:1]], 0)),
        (0, x[: d.integer(0, 1)]),
        (tf.TensorShape([]), loose),
    )[1]


@case
def graph_with_flow(d):
    flow = [_branch, _loop, _over_rows, _growing, graph_moves.filtered]
    steps = flow * 10 + POINTWISE + LAYERS + MOVES
    return _outputs(d, chain(d, _input(d), steps, going_on=0.5, most=4))


def _fake_quantized(d, x, steps):
    """Training may leave a range that is far too narrow or too wide, or all on one side."""
    low, high = d.choice((-2, 2), (0, 6), (-1, 3), (-6, 0), (-0.008, 0.008), (-300, 300))
    bits, is_narrow = d.choice(8, 8, 8, 4), d.chance(0.2)
    steps.append((high - low) / (2**bits - 1 - is_narrow))
    return tf.quantization.fake_quant_with_min_max_vars(x, float(low), float(high), bits, is_narrow)


@case
def trained_with_ranges(d):
    steps = []
    made = [_fake_quantized(d, _input(d), [])]
    while len(made) == 1 or d.chance(0.6):
        kinds = [graph_layers.with_earlier] * 8 + POINTWISE + LAYERS + MOVES
        y = chain(d, made[-1], kinds, made[:-1], going_on=0.1, most=2)[-1]
        made.append(_fake_quantized(d, y, steps))
    # Sums of rounded values often fall midway between two steps, and kernels may take either.
    d.options, d.floor = {"quantize": "int8"}, max(steps) / d.tolerance * 1.001
    return made[-1]


@cases("long_dense long_convolution long_product long_mean long_sum long_pool")
def long_reduction(d, kind):
    """All terms have one sign, so nothing cancels and an accumulator fills as fast as it can."""
    length, columns = d.choice(*_LENGTHS), d.integer(1, 3)
    d.least_sqnr, d.calls, d.tolerance = 15, 1, max(1e-4, length * 2**-24)
    sign = d.choice(1, -1)
    side = int(length**0.5)
    is_image = kind in ("long_convolution", "long_pool") or d.chance(0.3 * (kind != "long_dense"))
    shape = [1, side, side, columns] if is_image else [d.integer(1, 2), length]
    x = d.tensor(
        lambda: sign * d.rng.uniform(0.5, 1, shape), "float32", constant=False, dynamic=[0]
    )
    if kind == "long_dense":
        y = x @ d.floats([length, columns], 0.5, 1, constant=True)
    elif kind == "long_convolution":
        y = tf.nn.conv2d(x, d.floats([side, side, columns, 2], 0.5, 1, constant=True), 1, "VALID")
    elif kind == "long_product":
        rows = tf.reshape(x, [shape[0], -1])
        y = tf.matmul(rows, rows, transpose_b=True)
    elif kind == "long_pool":
        y = tf.nn.avg_pool2d(x, side, 1, "VALID")
    else:
        y = (tf.reduce_mean if kind == "long_mean" else tf.reduce_sum)(x, [1, 2][: 1 + is_image])
    return y + 1 if d.chance() and sign > 0 else y


@cases("packed_embedding packed_dense packed_convolution")
def packed_weights(d, kind):
    """Enough weights to be quantized in any mode, in rows of any length."""
    d.least_sqnr = 10
    sizes = [d.choice(1, 2, 3, *WIDTHS), d.choice(1025, 1056, 1280)]
    rows, columns = sizes[:: d.choice(1, -1)]
    table = d.floats([rows, columns], -1, 1, constant=True)
    if kind == "packed_embedding":
        return tf.gather(table, d.ints([*d.shape((0, 1)), 9], 0, rows - 1, constant=False))
    x = d.floats([d.integer(1, 3), 3, 3, rows], constant=False, dynamic=[0])
    return x @ table if kind == "packed_dense" else tf.nn.conv2d(x, table[None, None], 1, "SAME")


@case
def ids_in_floats(d):
    """No mode may round what ends as an id."""
    d.least_sqnr, count = np.inf, d.choice(300, 1100)
    table = np.float32(d.rng.permutation(count * d.choice(1, 4)).reshape(count, -1))
    found = tf.gather(table, d.ints([6], 0, count - 1, constant=False))
    found = chain(d, found, [graph_moves.transpose, graph_moves.join, graph_moves.repeat], most=2)
    return tf.cast(found[-1], d.dtype("int32 int64"))


@case
def detector(d):
    """Each object is under several anchors, and suppression must leave one of them."""
    d.least_sqnr, objects, anchors = 15, d.integer(1, 3), d.integer(2, 4)

    def scene():
        found = np.repeat(np.linspace(-1.5, 1.5, objects)[:, None] * [1, 1, 0, 0] + 0.5, anchors, 0)
        boxes = np.concatenate([found, d.rng.normal(0, 2, (100, 4))])
        scores = np.append(np.linspace(0.95, 0.6, len(found)), np.full(100, 0.1))
        return np.column_stack([boxes + d.rng.uniform(-0.03, 0.03, boxes.shape), scores])

    x = d.tensor(scene, "float32", constant=False, dynamic=False)
    coded = tf.sigmoid(x[:, :4] @ (np.eye(4, dtype=np.float32) + 0.01))
    centre, half = coded[:, :2], coded[:, 2:] * d.choice(0.15, 0.2)
    boxes = tf.concat([centre - half, centre + half], -1)
    return tf.gather(boxes, tf.image.non_max_suppression(boxes, x[:, 4], 10, 0.5, 0.5))


@cases("random_in_map random_in_loop")
def random_in_flow(d, kind):
    """Each step draws anew, so few of the numbers are equal."""
    seed, steps = d.choice(None, 7), d.integer(4, 8)
    sample = d.choice(
        lambda: tf.random.uniform([3], seed=seed),
        lambda: tf.random.normal([3], seed=seed),
        lambda: tf.cast(tf.random.categorical(tf.zeros([1, 9999]), 3, seed=seed)[0], tf.float32),
    )
    x = d.tensor(np.zeros((steps, 3)), "float32", constant=False, dynamic=False)
    if kind == "random_in_map":
        drawn = tf.map_fn(lambda row: row + sample(), x)
    else:
        drawn = tf.while_loop(
            lambda rows: tf.shape(rows)[0] < steps,
            lambda rows: [tf.concat([rows, x[:1] + sample()], 0)],
            [x[: d.integer(0, 1)]],
            [tf.TensorShape([None, 3])],
        )[0]
    repeats = tf.reduce_all(tf.equal(drawn[1:], drawn[:-1]), 1)
    return tf.reduce_any(repeats)
