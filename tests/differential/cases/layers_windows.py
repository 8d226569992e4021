"""Convolutions, pools and patches, and their gradients."""

import numpy as np

from tests.differential.cases.layers_dense import allow_removed_ops, unlisted
from tests.differential.draw import call, case, cases, tf


class Geometry:
    """A window over an image. Attributes and shapes are channels-last."""

    def __init__(self, d, rank, *, dilated=False, explicit=False):
        self.sizes, self.strides = d.shape(rank, high=3), d.shape(rank, high=3)
        self.dilations = d.shape(rank, high=3) if dilated and d.chance() else [1] * rank
        self.padding = d.choice("SAME", "VALID", *(["EXPLICIT"] if explicit else []))
        if rank == 3 and self.padding == "SAME":
            # With longer strides, TensorFlow's 3-D kernels with and without oneDNN disagree.
            self.strides = np.minimum(self.strides, np.add(self.sizes, 1)).tolist()
        self.spans = (np.array(self.sizes) - 1) * self.dilations + 1
        self.pads = [[d.integer(0, size - 1) for _ in "ab"] for size in self.sizes]
        self.batch = d.integer(1, 2)
        least = [1] * rank if self.padding == "SAME" else self.spans
        self.extents = [int(span) + d.integer(0, 5) for span in least]

    def attributes(self, **lists):
        result = {name: [1, *entries, 1] for name, entries in lists.items()}
        if self.padding == "EXPLICIT":
            result["explicit_paddings"] = [0, 0, *np.ravel(self.pads).tolist(), 0, 0]
        return result | {"strides": [1, *self.strides, 1], "padding": self.padding}

    def image(self, channels):
        return [self.batch, *self.extents, channels]

    def result(self, channels):
        extents = np.array(self.extents)
        if self.padding != "SAME":
            extents += 1 - self.spans + np.sum(self.pads, 1) * (self.padding == "EXPLICIT")
        return [self.batch, *(-(-extents // self.strides)).tolist(), channels]


def spatial_axes(shape):
    return range(len(shape) - 1)


def image(d, shape, **how):
    return d.floats(shape, dynamic=spatial_axes(shape), **how)


def weights(d, shape, **how):
    return d.floats(shape, constant=d.chance(0.7), dynamic=False, **how)


def convolution(d, op, *, grouped=True, dilated=True):
    """The geometry, and the shapes of the input, the filter and the result."""
    rank = 3 if "3D" in op else 2
    geometry = Geometry(d, rank, dilated=dilated, explicit=rank == 2)
    channels, outputs = d.shape(2, high=3)
    if "Depthwise" in op:
        geometry.strides = geometry.strides[:1] * 2
        filters, outputs = [*geometry.sizes, channels, outputs], channels * outputs
    else:
        groups = d.choice(1, 1, 2, 3) if grouped else 1
        filters = [*geometry.sizes, channels, outputs * groups]
        channels, outputs = channels * groups, outputs * groups
    return geometry, geometry.image(channels), filters, geometry.result(outputs)


@cases("Conv2D Conv3D")
def conv(d, op):
    geometry, shape, filters, _ = convolution(d, op, grouped=op == "Conv2D", dilated=op == "Conv2D")
    dtype = d.dtype("float32 float64 float16")
    x, filters = image(d, shape, dtype=dtype), weights(d, filters, dtype=dtype)
    return call(op, x, filters, **geometry.attributes(dilations=geometry.dilations))


@case
def conv_of_integers(d):
    d.refusal = "no exact convolution of int32"
    return tf.nn.conv2d(d.ints([1, 4, 4, 2]), d.ints([3, 3, 2, 2]), 1, "SAME")


@case
def depthwise_conv(d):
    geometry, shape, filters, _ = convolution(d, "Depthwise", dilated=False)
    x = d.floats(shape)
    return call("DepthwiseConv2dNative", x, weights(d, filters), **geometry.attributes())


@case
def conv_of_any_rank(d):
    geometry, shape, filters, _ = convolution(d, d.choice("2D", "3D"), grouped=False, dilated=False)
    batch = d.shape((0, 1))
    x, options = image(d, [*batch, *shape]), geometry.attributes()
    return call("Conv", x, weights(d, filters), batch_dims=1 + len(batch), **options)


@case
def conv_as_python_spells_it(d):
    rank = d.integer(1, 3)
    geometry = Geometry(d, rank, dilated=True)
    strides = None if max(geometry.dilations) > 1 else geometry.strides
    x, filters = image(d, geometry.image(2)), weights(d, [*geometry.sizes, 2, 3])
    return tf.nn.convolution(x, filters, strides, geometry.padding, dilations=geometry.dilations)


def gradient_case(d, op, takes_sizes):
    """TensorFlow's CPU kernels for these have no groups or dilations."""
    geometry, shape, filters, result = convolution(d, op, grouped=False, dilated=False)
    if "Input" in op:
        sizes = d.tensor(shape, "int32", constant=d.chance(0.7), dynamic=False)
        operands = sizes if takes_sizes else image(d, shape), weights(d, filters)
    else:
        operands = image(d, shape), filters if takes_sizes else weights(d, filters)
    return call(op, *operands, image(d, result), **geometry.attributes())


@cases(
    "Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput "
    "Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter"
)
def conv_gradient(d, op):
    return gradient_case(d, op, takes_sizes=True)


@cases("Conv3DBackpropInput Conv3DBackpropFilter")
def conv_gradient_from_tensors(d, op):
    allow_removed_ops()
    return gradient_case(d, op, takes_sizes=False)


def channels_first(shape, width=1):
    return [*shape[:width], *shape[-width:], *shape[width:-width]]


def compiled(d, op, operands, attributes):
    """XLA has the formats, groups and dilations that TensorFlow's CPU kernels lack.

    An operand is a shape to draw values for, or a function that gives it for a format.
    """
    order = channels_first if d.chance(0.7) else lambda shape, width=1: shape
    for name, entries in attributes.items():
        if isinstance(entries, list):
            attributes[name] = order(entries, 2 if name == "explicit_paddings" else 1)
    if order is channels_first:
        attributes["data_format"] = "NCDHW" if "3D" in op else "NCHW"
    hidden = [0, 2, 3] if order is channels_first else [0, 1, 2]
    tensors = [x(order) if callable(x) else d.floats(order(x), dynamic=hidden) for x in operands]
    d.calls = 1
    return tf.function(
        lambda: call(op, *tensors, **attributes), jit_compile=True, autograph=False
    )()


@cases(
    "xla_Conv2D xla_Conv3D xla_DepthwiseConv2dNative "
    "xla_Conv2DBackpropInput xla_Conv3DBackpropInputV2 xla_DepthwiseConv2dNativeBackpropInput "
    "xla_Conv2DBackpropFilter xla_Conv3DBackpropFilterV2 xla_DepthwiseConv2dNativeBackpropFilter"
)
def conv_in_any_format(d, name):
    op = name.removeprefix("xla_")
    geometry, shape, filters, result = convolution(d, op)
    if "Input" in op:
        operands = lambda order: order(shape), lambda _: weights(d, filters), result
    elif "Filter" in op:
        operands = shape, lambda _: filters, result
    else:
        operands = shape, lambda _: weights(d, filters)
    return compiled(d, op, operands, geometry.attributes(dilations=geometry.dilations))


@cases("xla_MaxPool xla_AvgPool3D xla_MaxPoolGrad xla_AvgPoolGrad")
def pool_in_any_format(d, name):
    op = name.removeprefix("xla_")
    geometry = Geometry(d, 3 if "3D" in op else 2)
    shape, result = geometry.image(2), geometry.result(2)
    gradients = {
        "MaxPoolGrad": [shape, result, result],
        "AvgPoolGrad": [lambda order: order(shape), result],
    }
    return compiled(d, op, gradients.get(op, [shape]), geometry.attributes(ksize=geometry.sizes))


@case
def fused_conv(d):
    geometry, shape, filters, result = convolution(d, "2D", grouped=False)
    first, lows = d.choice((b"BiasAdd", [-2]), (b"FusedBatchNorm", [-2, -2, -2, 0.1]))
    vectors = [weights(d, result[-1:], low=low) for low in lows]
    lists = geometry.attributes(dilations=geometry.dilations)
    return unlisted(
        "_FusedConv2D",
        [image(d, shape), weights(d, filters), *vectors],
        "float32",
        padding={"s": lists.pop("padding").encode()},
        TArgs={"list": {"type": [tf.float32.as_datatype_enum] * len(vectors)}},
        num_args={"i": len(vectors)},
        num_host_args={"i": 0},
        fused_ops={"list": {"s": [first, *d.choice([], [b"Relu"], [b"Elu"], [b"LeakyRelu"])]}},
        epsilon={"f": 0.01},
        **{name: {"list": {"i": entries}} for name, entries in lists.items()},
    )


@cases("FusedPadConv2D FusedResizeAndPadConv2D")
def fused_pad_conv(d, op):
    geometry = Geometry(d, 2)
    operands = [image(d, [1, *d.shape(2, low=3, high=6), 2])]
    options = geometry.attributes() | {"mode": d.choice("REFLECT", "SYMMETRIC")}
    if "Resize" in op:
        operands.append(d.shape(2, low=3, high=8))
        options["resize_align_corners"] = d.chance()
    paddings = [[0, 0], *geometry.pads, [0, 0]]
    return call(op, *operands, paddings, weights(d, [*geometry.sizes, 2, 3]), **options)


def pool_call(op, geometry, *operands, **options):
    options |= geometry.attributes(ksize=geometry.sizes)
    if op.endswith("V2"):
        operands = *operands, options.pop("ksize"), options.pop("strides")
    return call(op, *operands, **options)


def pool_geometry(d, op):
    return Geometry(d, 3 if "3D" in op else 2, explicit=op in ("MaxPool", "MaxPoolGrad"))


@cases("MaxPool MaxPoolV2 MaxPool3D AvgPool AvgPool3D")
def pool(d, op):
    geometry = pool_geometry(d, op)
    dtype = d.dtype("float32 float16 int32 int64 uint8" if op == "MaxPool" else "float32")
    return pool_call(op, geometry, d.values(geometry.image(d.integer(1, 3)), dtype))


@case
def max_pool_over_channels(d):
    window = [1, 1, 1, d.integer(2, 3)]
    return tf.nn.max_pool2d(image(d, [*d.shape(3), 6]), window, window, "VALID")


@case
def max_pool_with_argmax(d):
    geometry, options = Geometry(d, 2), {"include_batch_in_index": d.chance()}
    x = d.floats(geometry.image(2), special=[0, 2])
    y, argmax = pool_call("MaxPoolWithArgmax", geometry, x, **options)
    dy = d.floats(geometry.result(2))
    return y, argmax, pool_call("MaxPoolGradWithArgmax", geometry, x, dy, argmax, **options)


@cases("MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad AvgPoolGrad AvgPool3DGrad")
def pool_gradient(d, op):
    d.is_resizable = "Avg" not in op
    geometry = pool_geometry(d, op)
    dy = d.floats(geometry.result(2))
    if op.startswith("Avg"):
        return pool_call(op, geometry, d.parameter(geometry.image(2)), dy)
    # TensorFlow's 3-D kernels disagree with each other about ties.
    x = d.floats(geometry.image(2), special=[] if "3D" in op else [0, 2])
    return pool_call(op, geometry, x, pool_call(op.replace("Grad", ""), geometry, x), dy)


@cases("ExtractImagePatches ExtractVolumePatches")
def patches(d, op):
    is_flat = "Image" in op
    geometry = Geometry(d, 2 if is_flat else 3, dilated=is_flat)
    rates = {"rates": geometry.dilations} if is_flat else {}
    x = d.values(geometry.image(d.integer(1, 3)), d.dtype("float32 int32 uint8"))
    return call(op, x, **geometry.attributes(ksizes=geometry.sizes, **rates))


@case
def volume_patches_that_stop_short(d):
    x = d.floats([1, 3, 8, 2, 1])
    return tf.extract_volume_patches(x, [1, 1, 2, 1, 1], [1, 3, 4, 1, 1], "SAME")


@case
def dilation(d):
    geometry, dtype = Geometry(d, 2, dilated=True), d.dtype("float32 int32")
    x, filters = d.values(geometry.image(2), dtype), d.values([*geometry.sizes, 2], dtype)
    return call("Dilation2D", x, filters, **geometry.attributes(rates=geometry.dilations))
