"""Loops that carry stacked keys and values, as libraries for text generation write them."""

from tests.differential.draw import case, tf
from tests.differential.steps import weights


def _attend(query, keys, values):
    return tf.nn.softmax(tf.matmul(query, keys, transpose_b=True)) @ values


def _update(buffer, rows, start):
    from tensorflow.compiler.tf2xla.python import xla

    return xla.dynamic_update_slice(buffer, rows, tf.stack(start))


@case
def cache_of_beam_search(d):
    """As in Hugging Face: append a row, reorder the beams, move the row to its place."""
    groups, beams, length, depth = d.shape(4, low=2, high=3)
    cache = d.floats([2, groups * beams, length, depth], constant=False, dynamic=False)
    first = d.floats([groups * beams, 1, depth], constant=False, dynamic=False)
    parents = d.ints([length, groups, beams], 0, beams - 1, constant=False, dynamic=False)

    def advance(i, x, cache):
        keys, values = (
            tf.concat([past, x @ weights(d, depth, depth)], 1) for past in tf.unstack(cache)
        )
        grown = tf.stack([keys, values])
        if d.chance(0.7):
            last = tf.transpose(tf.reshape(grown, [2, groups, beams, -1, depth]), [1, 2, 3, 4, 0])
            picked = tf.gather(last, parents[i], axis=1, batch_dims=1)
            grown = tf.reshape(tf.transpose(picked, [4, 0, 1, 2, 3]), grown.shape)
        elif d.chance():
            grown = tf.gather(grown, tf.reshape(parents[i], [-1]), axis=1)
        cache = _update(grown[:, :, :-1], grown[:, :, -1:], [0, 0, i, 0])
        return i + 1, _attend(x, keys, values), cache

    steps = d.integer(0, length)
    return tf.while_loop(lambda i, *_: i < steps, advance, (0, first, cache))[1 : d.choice(3, 2)]


@case
def cache_of_all_layers(d):
    """As in KerasHub: one tensor of [batch, layer, keys or values, position, depth]."""
    batch, layers, length, depth = d.shape(4, low=2, high=3)
    cache = d.floats([batch, layers, 2, length, depth], constant=False, dynamic=False)
    first = d.floats([batch, 1, depth], constant=False, dynamic=False)

    def advance(i, x, cache):
        updated = []
        for layer in range(layers):
            keys, values = (
                _update(cache[:, layer, ...][:, side], x @ weights(d, depth, depth), [0, i, 0])
                for side in (0, 1)
            )
            x = _attend(x, keys, values)
            updated.append(tf.stack([keys, values], 1))
        return i + 1, x, tf.stack(updated, 1)

    steps = d.integer(0, length)
    return tf.while_loop(lambda i, *_: i < steps, advance, (0, first, cache))[1 : d.choice(3, 2)]
