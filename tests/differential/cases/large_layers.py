"""Layers that are large enough for the rewrites that pay only at full size."""

import numpy as np

from tests.differential.draw import case, tf
from tests.differential.steps import weights


def _image(d, height, width, depth):
    d.calls = 1
    return d.floats([d.integer(1, 2), height, width, depth], constant=False, dynamic=[0])


def _convolved(d, x, count, sizes=(1, 1), stride=1, padding="SAME"):
    filters = weights(d, *sizes, x.shape[-1], count, fan_in=np.prod(sizes) * x.shape[-1])
    y = tf.nn.conv2d(x, filters, stride, padding)
    return y + weights(d, count) if d.chance(0.7) else y


def _activated(d, x):
    return d.choice(tf.nn.relu, tf.nn.relu6, tf.nn.silu, tf.nn.gelu, tf.identity)(x)


def _depthwise(d, x):
    sizes, stride = [d.choice(3, 1, 2, 4, 5), d.choice(3, 1, 2)], d.choice(1, 1, 2, 3)
    filters = weights(d, *sizes, x.shape[-1], 1, fan_in=sizes[0] * sizes[1])
    gaps = [d.integer(1, 3), 1] if stride == 1 else None
    padding = d.choice("SAME", "SAME", "VALID")
    return tf.nn.depthwise_conv2d(x, filters, [1, stride, stride, 1], padding, dilations=gaps)


def _normalized(d, x):
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return (x - mean) * tf.math.rsqrt(variance + 0.01)


@case
def large_bottleneck(d):
    x = _image(d, d.integer(90, 130), d.integer(70, 90), d.integer(3, 8))
    y = _activated(d, _convolved(d, x, 96))
    for _ in range(d.integer(1, 3)):
        step = d.choice(
            lambda y: _depthwise(d, y),
            lambda y: _depthwise(d, y),
            lambda y: tf.pad(y, [[0, 0], [d.integer(0, 9), d.choice(1, 0, 40)], [1, 0], [0, 0]]),
            lambda y: tf.concat([y, tf.tanh(y)], d.choice(3, 2, 1)),
            lambda y: _normalized(d, y),
            lambda y: y * weights(d, y.shape[-1]) + weights(d, y.shape[-1]),
            lambda y: y * tf.sigmoid(tf.reduce_mean(y, d.choice([1, 2], 1, 2), keepdims=True)),
        )
        y = _activated(d, step(y))
    y = _convolved(d, y, x.shape[-1])
    return x + y if x.shape[1:] == y.shape[1:] else y


@case
def large_depthwise(d):
    sizes, stride = d.choice((7, 7), (1, 31), (1, 32), (6, 5), (9, 9)), d.choice(1, 2, 3)
    shape = [d.integer(1, 2), *(size + d.integer(4, 30) for size in sizes), d.integer(1, 5)]
    x, padding = d.floats(shape, constant=False, dynamic=[0]), d.choice("SAME", "VALID")
    filters = weights(d, *sizes, shape[-1], 1, fan_in=sizes[0] * sizes[1])
    return _activated(d, tf.nn.depthwise_conv2d(x, filters, [1, stride, stride, 1], padding))


@case
def large_sequence(d):
    d.calls, depth = 1, d.choice(200, 256)
    x = d.floats([d.integer(1, 2), d.integer(30, 40), depth], constant=False, dynamic=[0, 1])
    taps, stride = d.integer(4, 6), d.integer(1, 3)
    filters = weights(d, taps, depth, 260, fan_in=taps * depth)
    return _activated(d, tf.nn.conv1d(x, filters, stride, "SAME"))


@case
def large_pyramid(d):
    x = _image(d, 4 * d.integer(6, 9), 4 * d.integer(6, 9), d.integer(3, 8))

    def level():
        stride = d.choice(2, 4, 1)
        y = _convolved(d, x, d.choice(128, 96, 5), stride=stride)
        y = _activated(d, y) if d.chance() else y
        if d.chance(0.3):
            return tf.repeat(tf.repeat(y, stride, 1), stride, 2)
        return tf.image.resize(y, x.shape[1:3], d.choice("bilinear", "nearest"))

    joined = tf.concat([level() for _ in range(d.integer(1, 4))], -1)
    return [_activated(d, _convolved(d, joined, d.integer(1, 40))) for _ in range(d.integer(1, 2))]
