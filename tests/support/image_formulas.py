"""The part of formulas.py that is about images."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def biased(y, bias):
    return y if bias is None else y + bias


def _windows(o, x, sizes, fill=0):
    """As [batch, row, column, channel, row in the window, column in the window]."""
    strides = o["stride_h"], o["stride_w"]
    axes = zip(x.shape[1:3], sizes, strides, strict=True)
    extra = [max(size - 1 - (length - 1) % stride, 0) for length, size, stride in axes]
    sides = [(n // 2, n - n // 2) if o["padding"] == "SAME" else (0, 0) for n in extra]
    padded = np.pad(x.astype(float), [(0, 0), *sides, (0, 0)], constant_values=fill)
    return sliding_window_view(padded, sizes, (1, 2))[:, :: strides[0], :: strides[1]]


def _pool(reduce):
    return lambda o, x: reduce(
        _windows(o, x, (o["filter_height"], o["filter_width"]), np.nan), (4, 5)
    )


def _convolve(o, x, filters, bias=None):
    count = x.shape[-1] // filters.shape[-1]
    windows = np.split(_windows(o, x, filters.shape[1:3]), count, 3)
    groups = zip(windows, np.split(filters, count), strict=True)
    return biased(np.concatenate([np.einsum("bijcyx,oyxc", *pair) for pair in groups], 3), bias)


def _convolve_transposed(o, shape, filters, x, bias=None):
    """The adjoint of a convolution: each element adds to the places that its window read."""
    places = np.arange(math.prod(shape)).reshape(shape)
    places = _windows(o, places, filters.shape[1:3], -1).astype(int)
    sums = np.zeros(math.prod(shape) + 1)
    np.add.at(sums, places, np.einsum("bijc,oyxc->bijoyx", x.astype(float), filters))
    return biased(sums[:-1].reshape(shape), bias)


def _resize(sample):
    def formula(o, x, sizes):
        for axis, size in enumerate(sizes, 1):
            places = (np.arange(size) + 0.5 * o["half_pixel_centers"]) * x.shape[axis] / size
            x = np.apply_along_axis(lambda line, at=places: sample(line, at), axis, x)
        return x

    return formula


def _to_blocks(x, rows, columns):
    """As [batch, row, column, row in the block, column in the block, channel]."""
    return x.reshape(len(x), -1, rows, x.shape[2] // columns, columns, x.shape[3]).swapaxes(2, 3)


def _from_blocks(x):
    return x.swapaxes(2, 3).reshape(len(x), x.shape[1] * x.shape[3], -1, x.shape[5])


def _space_to_depth(o, x):
    blocks = _to_blocks(x, o["block_size"], o["block_size"])
    return blocks.reshape(*blocks.shape[:3], -1)


def _space_to_batch(o, x, block, sides):
    blocks = _to_blocks(np.pad(x, [(0, 0), *sides, (0, 0)]), *block).transpose(3, 4, 0, 1, 2, 5)
    return blocks.reshape(-1, *blocks.shape[3:])


def _batch_to_space(o, x, block, crops):
    (top, bottom), (left, right) = crops
    y = _from_blocks(x.reshape(*block, -1, *x.shape[1:]).transpose(2, 3, 4, 0, 1, 5))
    return y[:, top : y.shape[1] - bottom, left : y.shape[2] - right]


def _depth_to_space(o, x):
    return _from_blocks(x.reshape(*x.shape[:3], o["block_size"], o["block_size"], -1))


IMAGE_FORMULAS = {
    "CONV_2D": _convolve,
    "DEPTHWISE_CONV_2D": lambda o, x, filters, bias: _convolve(o, x, filters.swapaxes(0, 3), bias),
    "TRANSPOSE_CONV": _convolve_transposed,
    "MAX_POOL_2D": _pool(np.nanmax),
    "AVERAGE_POOL_2D": _pool(np.nanmean),
    "RESIZE_BILINEAR": _resize(lambda line, at: np.interp(at, range(len(line)), line)),
    "RESIZE_NEAREST_NEIGHBOR": _resize(lambda line, at: line[at.astype(int)]),
    "SPACE_TO_DEPTH": _space_to_depth,
    "DEPTH_TO_SPACE": _depth_to_space,
    "SPACE_TO_BATCH_ND": _space_to_batch,
    "BATCH_TO_SPACE_ND": _batch_to_space,
}
