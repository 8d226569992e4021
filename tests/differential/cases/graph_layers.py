"""The steps of drawn graphs that compute on floats."""

from tests.differential.draw import tf
from tests.differential.steps import LAYERS, POINTWISE, alike, step, weights, width

_ACTIVATIONS = (
    lambda x: tf.nn.relu(x),
    lambda x: tf.nn.relu6(x),
    lambda x: tf.tanh(x),
    lambda x: tf.sigmoid(x),
    lambda x: x * tf.sigmoid(x),
    lambda x: x * tf.nn.relu6(x + 3) * (1 / 6),
    lambda x: tf.clip_by_value(x * 0.2 + 0.5, 0, 1),
    lambda x: tf.maximum(tf.minimum(x, 1.0), -1.0),
    lambda x: tf.nn.gelu(x),
    lambda x: tf.nn.gelu(x, approximate=True),
    lambda x: tf.nn.leaky_relu(x),
    lambda x: tf.maximum(x, 0.1 * x),
    lambda x: tf.nn.elu(x),
    lambda x: tf.nn.softplus(x),
    lambda x: tf.abs(x),
    lambda x: -x,
    lambda x: x * x,
    lambda x: x**2,
    lambda x: tf.exp(-tf.abs(x)),
    lambda x: tf.math.log(tf.abs(x) + 1),
    lambda x: tf.sqrt(tf.abs(x)),
    lambda x: 1 / tf.sqrt(tf.abs(x)),
    lambda x: tf.math.rsqrt(x * x + 0.1),
)
_ARITHMETIC = "add", "multiply", "subtract", "maximum", "minimum", "squared_difference"


@step(POINTWISE, 5)
def activation(d, x, earlier):
    return d.choice(*_ACTIVATIONS)(x)


@step(POINTWISE, 3)
def with_constant(d, x, earlier):
    sizes = [size if size and d.chance() else 1 for size in x.shape[d.axis(x.shape.rank) :]]
    constant = weights(d, *sizes) if d.chance(0.6) else d.choice(0.5, 0.0, 1.0, -1.0, 6.0, 255.0)
    if d.chance(0.15):
        return x / (tf.abs(constant) + 0.5)
    return getattr(tf.math, d.choice(*_ARITHMETIC))(*[x, constant][:: d.choice(1, -1)])


@step(POINTWISE, 2)
def with_earlier(d, x, earlier):
    y = alike(d, x, earlier)
    if d.chance(0.25):
        y = tf.reduce_mean(y, d.axis(x.shape.rank), keepdims=True)
    return getattr(tf.math, d.choice(*_ARITHMETIC))(*[x, y][:: d.choice(1, -1)])


@step(POINTWISE)
def selection(d, x, earlier):
    return tf.where(x > 0.25, x, d.choice(0.0, alike(d, x, earlier) * 0.5))


@step(POINTWISE)
def parametric_relu(d, x, earlier):
    return tf.nn.relu(x) - weights(d, x.shape[-1] or 1) * tf.nn.relu(-x)


@step(POINTWISE)
def masked(d, x, earlier):
    is_kept = alike(d, x, earlier) > -0.5
    mask = d.choice(-1e4, -1e9, -1e30, float("-inf"))
    if d.chance() or mask == float("-inf"):
        return tf.sigmoid(tf.where(is_kept, x, mask))
    return d.choice(tf.sigmoid, tf.tanh, tf.exp)(
        tf.minimum(x, 3.0) + (1 - tf.cast(is_kept, tf.float32)) * mask
    )


@step(POINTWISE)
def softmax(d, x, earlier):
    if x.shape[-1] and d.chance(0.3):
        x += tf.one_hot(0, x.shape[-1], 0.0, d.choice(-1e4, -1e9, -1e30, float("-inf")))
        return tf.nn.softmax(x)
    return d.choice(tf.nn.softmax, tf.nn.log_softmax)(x, d.choice(-1, d.axis(x.shape.rank)))


@step(POINTWISE)
def normalization(d, x, earlier):
    axis, channels = d.choice(-1, d.axis(x.shape.rank)), x.shape[-1] or 1
    if d.chance(0.3):
        return tf.math.l2_normalize(x, axis)
    if d.chance():
        mean, variance = tf.nn.moments(x, [axis], keepdims=True)
    else:
        mean, variance = weights(d, channels), tf.abs(weights(d, channels))
    offset, scale = weights(d, channels), weights(d, channels)
    return tf.nn.batch_normalization(x, mean, variance, offset, scale, 0.01)


@step(POINTWISE)
def running_sum(d, x, earlier):
    return tf.cumsum(x, d.axis(x.shape.rank), reverse=d.chance())


def _biased(d, y):
    return tf.nn.bias_add(y, weights(d, y.shape[-1])) if y.shape.rank > 1 and d.chance() else y


@step(LAYERS, 4)
def dense(d, x, earlier):
    if not (depth := x.shape[-1]):
        return None
    product = d.choice(
        tf.matmul, lambda *xs: tf.tensordot(*xs, 1), lambda *xs: tf.einsum("...i,ij->...j", *xs)
    )
    x = x if x.shape.rank > 1 else x[None]
    return _biased(d, product(x, weights(d, depth, width(d), fan_in=depth)))


@step(LAYERS)
def attention(d, x, earlier):
    if x.shape.rank < 2 or (x.shape[-2] or 0) > 300:
        return None
    scores = tf.matmul(x, alike(d, x, earlier), transpose_b=True) / (x.shape[-1] or 1)
    return tf.nn.softmax(scores) @ x if d.chance() else scores


def _window(d, x):
    """Sizes, strides and padding."""
    sizes = [d.integer(1, 3), d.choice(1, 2, 3, 5, 7)]
    fits = all(size <= (room or 1) for size, room in zip(sizes, x.shape[1:3], strict=True))
    return sizes, [1, *[d.choice(1, 1, 2, 3)] * 2, 1], "VALID" if fits and d.chance() else "SAME"


def _on_images(layer):
    """A sequence is an image of one row."""

    def apply(d, x, earlier):
        if x.shape.rank not in (3, 4) or not x.shape[-1]:
            return None
        return layer(d, x) if x.shape.rank == 4 else layer(d, x[:, None])[:, 0]

    return apply


@step(LAYERS, 4)
@_on_images
def convolution(d, x):
    (sizes, strides, padding), depth = _window(d, x), x.shape[-1]
    if d.chance(0.3):
        filters = weights(d, *sizes, depth, d.choice(1, 1, 2), fan_in=sizes[0] * sizes[1])
        return _biased(d, tf.nn.depthwise_conv2d(x, filters, strides, padding))
    filters = weights(d, *sizes, depth, width(d), fan_in=sizes[0] * sizes[1] * depth)
    if d.chance(0.2):
        return _biased(d, tf.nn.atrous_conv2d(x, filters, 2, "SAME"))
    return _biased(d, tf.nn.conv2d(x, filters, strides, padding))


@step(LAYERS)
@_on_images
def transposed_convolution(d, x):
    size, stride, channels = d.integer(1, 4), d.integer(1, 2), width(d)
    filters = weights(d, size, size, channels, x.shape[-1], fan_in=size * x.shape[-1])
    batch, rows, columns, _ = tf.unstack(tf.shape(x))
    shape = [batch, rows * stride, columns * stride, channels]
    return _biased(d, tf.nn.conv2d_transpose(x, filters, shape, stride))


@step(LAYERS, 2)
@_on_images
def pool(d, x):
    return d.choice(tf.nn.max_pool2d, tf.nn.avg_pool2d)(x, *_window(d, x))


@step(LAYERS)
@_on_images
def resize(d, x):
    return tf.image.resize(x, d.shape(2, high=9), d.choice("bilinear", "nearest"))


@step(LAYERS, 2)
def reduction(d, x, earlier):
    reduce = d.choice(tf.reduce_mean, tf.reduce_sum, tf.reduce_max, tf.reduce_min)
    axes = d.axes(x.shape.rank) or [-1]
    return reduce(x, axes, keepdims=len(axes) == x.shape.rank or d.chance())
