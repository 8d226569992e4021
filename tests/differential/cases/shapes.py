"""Shapes, slices, padding and layouts."""

import math

import numpy as np

from tests.differential.draw import call, case, cases, raw, tf

NUMBERS = "float32 int32 int64 float64 float16 int8 uint8 int16 complex64"
ANY = f"{NUMBERS} bool object"
INDICES = "int32 int64"


def _any(d, rank=(0, 4), names=ANY, empty=0.08, **how):
    shape = d.shape(rank, high=4 if np.max(rank) < 5 else 3, empty=empty)
    return d.values(shape, d.dtype(names), **how), shape


def _sizes(d, values):
    return d.parameter(values, d.dtype(INDICES))


@case
def shape_size_rank(d):
    (x, _), out_type = _any(d), d.dtype(INDICES)
    shapes = raw.ShapeN(input=[x, x], out_type=out_type)
    return [*(call(op, x, out_type=out_type) for op in ("Shape", "Size")), call("Rank", x), shapes]


@case
def reshape(d):
    x, shape = _any(d)
    target = [int(size) for size in d.rng.permutation([*shape, 1])]
    if 0 not in shape and d.chance():
        target[d.axis(len(target))] = -1
    return tf.reshape(x, _sizes(d, target))


@case
def reshape_by_shape_arithmetic(d):
    x = d.floats([*d.shape(2), 6], dynamic=[0, 1])
    batch, steps = tf.shape(x, d.dtype(INDICES))[0], tf.shape(x)[1]
    batch = tf.cast(batch, tf.int32)
    heads = tf.reshape(x, [batch, steps, 2, 3])
    return [heads, tf.reshape(heads, [batch * steps, -1]), tf.zeros([batch + 1, steps // 2])]


@case
def expand_dims(d):
    x, shape = _any(d)
    return call("ExpandDims", x, _sizes(d, d.axis(len(shape) + 1)))


@case
def squeeze(d):
    shape = d.shape(high=2)
    axes = [axis for axis in d.axes(len(shape)) if shape[axis] == 1]
    return tf.squeeze(d.values(shape, d.dtype(ANY)), axes)


@cases("Transpose ConjugateTranspose")
def transpose(d, op):
    x, shape = _any(d, (0, 7), "complex64" if op == "ConjugateTranspose" else ANY)
    order = d.rng.permutation(len(shape))
    return call(op, x, _sizes(d, order) if len(shape) < 5 else order)


@case
def broadcast_to(d):
    shape = d.shape((0, 5), high=3, empty=0.08)
    return tf.broadcast_to(d.values(d.broadcastable(shape), d.dtype(ANY)), _sizes(d, shape))


@case
def tile(d):
    x, shape = _any(d)
    return tf.tile(x, _sizes(d, d.shape(len(shape), high=3, empty=0.08)))


@case
def fill(d):
    return tf.fill(_sizes(d, d.shape(empty=0.1)), d.values([], d.dtype(ANY)))


@case
def filled_like(d):
    x, shape = _any(d, names=f"{NUMBERS} bool")
    empty = raw.Empty(shape=d.parameter(shape), dtype=tf.float32, init=True)
    return [call("ZerosLike", x), call("OnesLike", x), empty]


@case
def range_(d):
    dtype, step = d.dtype("int32 int64 float32"), d.choice(1, 2, -3)
    start = d.integer(-5, 5)
    stop = start + d.integer(0, 9) * np.sign(step)
    return call("Range", *(d.parameter(each, dtype) for each in (start, stop, step)))


@case
def lin_space(d):
    return call("LinSpace", d.floats([]), d.floats([]), _sizes(d, d.integer(1, 6)))


@cases("BroadcastArgs BroadcastGradientArgs")
def broadcast_args(d, op):
    shape, dtype = d.shape(high=3), d.dtype(INDICES)
    return call(op, *(d.parameter(d.broadcastable(shape), dtype) for _ in range(2)))


@case
def gradient_axes_of_ones(d):
    return call("BroadcastGradientArgs", d.parameter([1, 1]), d.parameter([1]))


@case
def gradients_of_broadcasting_and_joining(d):
    shape = d.shape((1, 3))
    x, y = d.floats(shape), d.floats(d.broadcastable(shape))
    joined = tf.concat([x * y, tf.tanh(x) / (y * y + 1)], d.axis(len(shape)))
    return tf.gradients(tf.reduce_mean(joined[..., 1:] ** 2), [x, y])


@case
def concat_offset(d):
    axis, shape = d.axis(3), d.shape(3)
    shapes = [np.where(np.arange(3) == axis % 3, d.integer(0, 4), shape) for _ in range(3)]
    return call("ConcatOffset", d.parameter(axis), [d.parameter(each) for each in shapes])


@case
def unravel_index(d):
    shape, dtype = d.shape((1, 3)), d.dtype(INDICES)
    indices = d.ints(d.shape((0, 1)), 0, math.prod(shape) - 1, dtype)
    return tf.unravel_index(indices, d.parameter(shape, dtype))


@case
def data_formats(d):
    source, target = d.choice(
        ("NHWC", "NCHW"), ("NCHW", "NHWC"), ("NDHWC", "NCDHW"), ("NHWC", "CWNH")
    )
    formats, rank = {"src_format": source, "dst_format": target}, len(source)
    vector = d.ints([rank - d.choice(0, 2), *d.choice([], [2])], dynamic=False)
    axes = d.ints([5], -rank, rank - 1)
    return [
        call("DataFormatDimMap", axes, **formats),
        call("DataFormatVecPermute", vector, **formats),
    ]


def _subscript(d, shape):
    """The operands and masks of a strided slice, and the shape of its result."""
    items = []
    for size in shape:
        if size and d.chance(0.25):
            items.append(d.axis(size))
        else:
            ends = [d.choice(None, d.integer(-size - 2, size + 2)) for _ in range(2)]
            items.append(slice(*ends, d.choice(1, 1, 1, 1, 2, -1, -2)))
    first = d.integer(0, len(items))
    if d.chance(0.4):
        items[first : d.integer(first, len(items))] = [...]
    elif d.chance():
        del items[max(first, 1) :]
    for _ in range(d.choice(0, 0, 1, 2)):
        items.insert(d.integer(0, len(items)), None)
    slices = [each if isinstance(each, slice) else slice(0, 0, 1) for each in items]
    slices = [
        slice(x, x + 1, 1) if isinstance(x, int) else y for x, y in zip(items, slices, strict=True)
    ]
    flags = {
        "begin_mask": [each.start is None for each in slices],
        "end_mask": [each.stop is None for each in slices],
        "ellipsis_mask": [each is ... for each in items],
        "new_axis_mask": [each is None for each in items],
        "shrink_axis_mask": [isinstance(each, int) for each in items],
    }
    masks = {name: sum(bit << at for at, bit in enumerate(bits)) for name, bits in flags.items()}
    dtype = d.dtype(INDICES)
    bounds = [[getattr(each, end) or 0 for each in slices] for end in ("start", "stop", "step")]
    return [d.parameter(each, dtype) for each in bounds], masks, np.empty(shape)[tuple(items)].shape


@case
def strided_slice(d):
    x, shape = _any(d, (1, 6))
    bounds, masks, _ = _subscript(d, shape)
    return call("StridedSlice", x, *bounds, **masks)


@case
def strided_slice_grad(d):
    shape = d.shape((1, 4))
    bounds, masks, taken = _subscript(d, shape)
    return call(
        "StridedSliceGrad",
        d.parameter(shape, bounds[0].dtype.name),
        *bounds,
        d.floats(taken),
        **masks,
    )


@case
def strided_slice_update(d):
    x, shape = _any(d, (1, 4), "float32 int32 int64 bool")
    bounds, masks, taken = _subscript(d, shape)
    update = d.values(d.broadcastable(taken), x.dtype.name)
    # The op itself lets any update pass for an empty slice.
    fitted = tf.broadcast_to(update, tf.shape(call("StridedSlice", x, *bounds, **masks)))
    return call("TensorStridedSliceUpdate", x, *bounds, update, **masks), tf.size(fitted)


@case
def slice_(d):
    (x, shape), dtype = _any(d, (0, 6)), d.dtype(INDICES)
    begin = [d.integer(0, max(size - 1, 0)) for size in shape]
    size = [d.choice(-1, d.integer(n > 0, n - at)) for n, at in zip(shape, begin, strict=True)]
    return tf.slice(x, d.parameter(begin, dtype), d.parameter(size, dtype))


@case
def xla_slices(d):
    from tensorflow.compiler.tf2xla.python import xla

    @tf.function(jit_compile=True)
    def move(x, source, destination):
        return xla.dynamic_update_slice(x, xla.dynamic_slice(x, source, size), destination)

    x, shape = _any(d, (1, 3), "float32 int32", empty=0)
    size = [d.integer(1, n) for n in shape]
    return move(x, *(d.ints([len(shape)], -1, 4, dynamic=False) for _ in range(2)))


@cases("Concat ConcatV2")
def concat(d, op):
    shape, dtype = d.shape((1, 5), high=3), d.dtype(ANY)
    axis, parts = d.axis(len(shape)), []
    for _ in range(d.integer(2, 4)):
        shape[axis] = d.integer(0, 3)
        parts.append(d.values(list(shape), dtype))
    return call(op, parts, axis) if op == "ConcatV2" else call(op, axis, parts)


@case
def pack(d):
    shape, dtype = d.shape(empty=0.08), d.dtype(ANY)
    parts = [d.values(shape, dtype) for _ in range(d.integer(1, 3))]
    return call("Pack", parts, axis=d.axis(len(shape) + 1))


@case
def parallel_stack(d):
    shape = d.shape()
    return tf.parallel_stack([d.floats(shape, dynamic=False) for _ in range(2)])


@case
def unknown_rank(d):
    x = tf.squeeze(d.floats([2, 1, 3, 4], constant=False, dynamic=True))
    return [
        [x[d.choice(0, slice(1, None))], x[:, None, ::2], tf.gather(x, [1, 0], axis=d.axis(3))],
        [tf.concat([x, x], d.axis(3)), tf.stack([x, x], -1), tf.transpose(x, [2, 0, 1])],
        [tf.reduce_sum(x, d.choice(None, d.axis(3))), tf.math.log1p(tf.where(x > 0, x, 0.5))],
        [tf.size(x), tf.rank(x), tf.shape(x)[-1], tf.zeros_like(x)],
        [tf.reshape(x, [-1, 4]), tf.expand_dims(x, -1)],
    ]


@case
def unpack(d):
    x, shape = _any(d, (1, 5), empty=0)
    axis = d.axis(len(shape))
    return tf.unstack(x, shape[axis], axis)


@case
def split(d):
    shape, count = d.shape((1, 5), high=3), d.integer(1, 3)
    axis = d.axis(len(shape))
    shape[axis] *= count
    return call("Split", d.parameter(axis), d.values(shape, d.dtype(ANY)), num_split=count)


@case
def split_v(d):
    shape, sizes = d.shape((1, 4)), d.shape((1, 3), empty=0.2)
    axis = d.axis(len(shape))
    shape[axis] = sum(sizes)
    if d.chance():
        sizes[d.axis(len(sizes))] = -1
    x = d.values(shape, d.dtype(ANY))
    return call("SplitV", x, _sizes(d, sizes), d.parameter(axis), num_split=len(sizes))


@cases("Pad PadV2")
def pad(d, op):
    x, shape = _any(d, (1, 6), f"{NUMBERS} bool")
    filler = [d.values([], x.dtype.name)] if op == "PadV2" else []
    return call(op, x, _sizes(d, d.rng.integers(0, 3, (len(shape), 2))), *filler)


@case
def mirror_pad(d):
    (x, shape), mode = (
        _any(d, (1, 4), "float32 int32 int64 uint8", 0),
        d.choice("REFLECT", "SYMMETRIC"),
    )
    paddings = _sizes(d, [d.rng.integers(0, size + (mode != "REFLECT"), 2) for size in shape])
    padded = call("MirrorPad", x, paddings, mode=mode)
    return [padded, call("MirrorPadGrad", padded, paddings, mode=mode)]


@case
def reverse(d):
    x, shape = _any(d, (0, 5))
    flags = np.array([d.chance() for _ in shape], bool)
    return [tf.reverse(x, np.array(d.axes(len(shape)), np.int32)), call("Reverse", x, flags)]


@case
def reverse_sequence(d):
    x, shape = _any(d, (2, 4), f"{NUMBERS} bool", 0)
    steps, batch = (int(axis) for axis in d.rng.permutation(len(shape))[:2])
    lengths = d.ints([shape[batch]], 0, shape[steps], d.dtype(INDICES))
    return tf.reverse_sequence(x, lengths, steps, batch)


@case
def roll(d):
    x, shape = _any(d, (1, 4))
    count = d.shape((0, 1), high=3)
    axes = d.rng.integers(-len(shape), len(shape), count)
    return tf.roll(x, _sizes(d, d.rng.integers(-9, 9, count)), axes)


@cases("SpaceToDepth DepthToSpace")
def space_and_depth(d, op):
    block, shape = d.integer(2, 3), d.shape(4, high=2)
    factors = [1, block, block, 1] if op == "SpaceToDepth" else [1, 1, 1, block**2]
    x = d.values(np.multiply(shape, factors), d.dtype("float32 int32 int64 uint8 bool"))
    if d.chance(0.8):
        return call(op, x, block_size=block)
    # Only XLA runs this layout on a CPU.
    compiled = tf.function(
        lambda x: call(op, x, block_size=block, data_format="NCHW"), jit_compile=True
    )
    return compiled(tf.transpose(x, [0, 3, 1, 2]))


def _blocked(d, blocks, rest):
    space = d.shape(len(blocks), high=5)
    before = d.rng.integers(0, 3, len(blocks))
    paddings = np.stack([before, -(before + space) % blocks], 1)
    x = d.values([d.integer(1, 2), *space, *rest], d.dtype("float32 int32 int64 uint8"))
    return x, _sizes(d, paddings)


@case
def space_and_batch_nd(d):
    blocks = d.shape((1, 3), high=3)
    x, paddings = _blocked(d, blocks, d.shape(d.choice(0, 1, 1, 2), high=2))
    batched = tf.space_to_batch(x, blocks, paddings)
    return [batched, tf.batch_to_space(batched, blocks, paddings)]


@case
def space_and_batch(d):
    block = d.integer(2, 3)
    x, paddings = _blocked(d, [block] * 2, [2])
    batched = call("SpaceToBatch", x, paddings, block_size=block)
    return [batched, call("BatchToSpace", batched, paddings, block_size=block)]
