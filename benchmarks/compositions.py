"""Time the ops that are composed from several builtins, on LiteRT against TensorFlow's kernels.

Give names to time only those.
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import converter
from benchmarks.measure import race

_RANDOM = np.random.default_rng(0)
_SECONDS = 1


def _floats(*shape: int) -> Any:
    return _RANDOM.standard_normal(shape, np.float32)


def _boxes(count: int, largest: float) -> Any:
    corners = _RANDOM.uniform(0, 1 - largest, (count, 2))
    sides = _RANDOM.uniform(largest / 4, largest, (count, 2))
    return np.hstack([corners, corners + sides]).astype(np.float32)


def _ids(limit: int, *shape: int) -> Any:
    return _RANDOM.integers(limit, size=shape, dtype=np.int32)


def _crops(size: int) -> Callable[..., Any]:
    return lambda x, boxes: tf.image.crop_and_resize(x, boxes, [0] * boxes.shape[0], [size, size])


def _soft_suppression(boxes: Any, scores: Any) -> Any:
    return tf.image.non_max_suppression_with_scores(boxes, scores, 100, 1.0, 0.05, 0.5)[1]


def _rotated(x: Any, matrix: Any) -> Any:
    return tf.raw_ops.ImageProjectiveTransformV2(
        images=x, transforms=matrix, output_shape=x.shape[1:3], interpolation="BILINEAR"
    )


def _magnitudes(x: Any) -> Any:
    return tf.abs(tf.signal.rfft(x))


_PHOTO, _SCORES = _floats(1, 480, 640, 3), _RANDOM.random(2000, np.float32)
_UNIT_PHOTO = _RANDOM.random(_PHOTO.shape, np.float32)
_MATRIX, _FEATURES = _floats(256, 1024), _floats(1, 56, 56, 96)
_POSITIVE = np.eye(32, dtype=np.float32) * 40 + (root := _floats(16, 32, 32)) @ root.mT
# Each is a function, and its arguments.
_CASES: dict[str, tuple[Any, ...]] = {
    "100 crops of a feature map": (_crops(14), _floats(1, 64, 64, 256), _boxes(100, 0.4)),
    "Only adding their four corners": (
        lambda x, *corners: sum(tf.gather(x, each) for each in corners),
        _floats(64 * 64, 256),
        *np.sort(_ids(64 * 64, 4, 100, 14 * 14)),
    ),
    "20 crops of a photo": (_crops(112), _PHOTO, _boxes(20, 0.4)),
    "Rotating a photo": (_rotated, _PHOTO, np.float32([[0.9, -0.3, 90, 0.3, 0.9, -60, 0, 0]])),
    "Bicubic resize": (partial(tf.image.resize, size=[224, 224], method="bicubic"), _PHOTO),
    "Area resize": (partial(tf.image.resize, size=[224, 224], method="area"), _PHOTO),
    "Antialiased resize": (partial(tf.image.resize, size=[224, 224], antialias=True), _PHOTO),
    "RGB to HSV": (tf.image.rgb_to_hsv, np.abs(_PHOTO)),
    "Dilation": (
        lambda x: tf.nn.dilation2d(x, _FEATURES[0, :3, :3, :3], [1] * 4, "SAME", "NHWC", [1] * 4),
        _PHOTO,
    ),
    "Hard suppression": (
        partial(tf.image.non_max_suppression, max_output_size=100),
        _boxes(2000, 0.2),
        _SCORES,
    ),
    "Soft suppression": (_soft_suppression, _boxes(2000, 0.2), _SCORES),
    "FFT of 400": (_magnitudes, _floats(100, 400)),
    "FFT of 2,205": (_magnitudes, _floats(32, 2205)),
    "FFT of 16,000": (_magnitudes, _floats(4, 16000)),
    "FFT of 2,003, a prime": (_magnitudes, _floats(32, 2003)),
    "Inverse FFT of 1,024": (lambda x: tf.signal.irfft(tf.complex(x, x)), _floats(100, 513)),
    "3-D max pool": (lambda x: tf.nn.max_pool3d(x, 2, 2, "VALID"), _floats(1, 16, 56, 56, 32)),
    "Cumulative product": (partial(tf.math.cumprod, axis=1), _floats(64, 1024)),
    "Sorted search": (tf.searchsorted, np.sort(_floats(8, 4096)), _floats(8, 4096)),
    "Counting": (partial(tf.math.bincount, minlength=256, maxlength=256), _ids(256, 100_000)),
    "Segment mean": (
        partial(tf.math.unsorted_segment_mean, num_segments=500),
        _floats(10_000, 64),
        _ids(500, 10_000),
    ),
    "Scatter update": (
        tf.tensor_scatter_nd_update,
        _floats(5000, 64),
        _RANDOM.permutation(5000)[:1000, None].astype(np.int32),
        _floats(1000, 64),
    ),
    "Cholesky": (tf.linalg.cholesky, _POSITIVE),
    "Matrix inverse": (tf.linalg.inv, _POSITIVE),
    "Softplus": (tf.nn.softplus, _MATRIX),
    "Erf": (tf.math.erf, _MATRIX),
    "Log gamma": (tf.math.lgamma, _MATRIX),
    "Erfc": (tf.math.erfc, _MATRIX),
    "Inverse erf": (tf.math.erfinv, np.tanh(_MATRIX)),
    "Log1p": (tf.math.log1p, np.abs(_MATRIX)),
    "Expm1": (tf.math.expm1, _MATRIX),
    "Arc sine": (tf.math.asin, np.tanh(_MATRIX)),
    "Arc tangent": (tf.math.atan, _MATRIX),
    "Inverse tanh": (tf.math.atanh, np.tanh(_MATRIX)),
    "Sinh": (tf.math.sinh, _MATRIX),
    "Tangent": (tf.math.tan, _MATRIX),
    "Bessel": (tf.math.bessel_i0e, _MATRIX),
    "Incomplete gamma": (tf.math.igamma, *np.abs(_floats(2, 10_000))),
    "SELU": (tf.nn.selu, _MATRIX),
    "Softsign": (tf.nn.softsign, _MATRIX),
    "Safe division": (tf.math.divide_no_nan, _MATRIX, _MATRIX),
    "Bitwise and": (tf.bitwise.bitwise_and, *_ids(2**30, 2, 256, 1024)),
    "HSV to RGB": (tf.image.hsv_to_rgb, _UNIT_PHOTO),
    "Adjusting hue": (partial(tf.image.adjust_hue, delta=0.1), _UNIT_PHOTO),
    "Adjusting contrast": (partial(tf.image.adjust_contrast, contrast_factor=2), _PHOTO),
    "Image patches": (
        lambda x: tf.image.extract_patches(x, [1, 3, 3, 1], [1] * 4, [1] * 4, "SAME"),
        _FEATURES,
    ),
    "Patches of a photo": (
        lambda x: tf.image.extract_patches(x, [1, 16, 16, 1], [1, 16, 16, 1], [1] * 4, "VALID"),
        _PHOTO,
    ),
    "Max pool with indices": (lambda x: tf.nn.max_pool_with_argmax(x, 2, 2, "SAME"), _FEATURES),
    "3-D convolution": (
        partial(tf.nn.conv3d, filters=_floats(3, 3, 3, 16, 16), strides=[1] * 5, padding="SAME"),
        _floats(1, 16, 32, 32, 16),
    ),
    "Suppression by class": (
        lambda *x: tuple(tf.image.combined_non_max_suppression(*x, 20, 100, 0.5, 0.5)),
        _boxes(2000, 0.2)[None, :, None],
        _RANDOM.random((1, 2000, 20), np.float32),
    ),
    "2-D FFT": (lambda x: tf.abs(tf.signal.fft2d(tf.complex(x, x))), _floats(4, 120, 160)),
    "Roll": (partial(tf.roll, shift=[3, 3], axis=[1, 2]), _FEATURES),
    "Band of a matrix": (lambda x: tf.linalg.band_part(x, -1, 0), _floats(8, 256, 256)),
    "Cumulative log-sum-exp": (partial(tf.math.cumulative_logsumexp, axis=1), _floats(64, 1024)),
    "Unique": (lambda x: tuple(tf.unique_with_counts(x)), _ids(1000, 10_000)),
    "Buckets": (
        lambda x: tf.raw_ops.Bucketize(input=x, boundaries=np.linspace(-2, 2, 30).tolist()),
        _MATRIX,
    ),
    "Histogram": (partial(tf.histogram_fixed_width, value_range=[-3.0, 3.0]), _MATRIX),
    "Partition": (lambda *x: tf.dynamic_partition(*x, 4), _floats(10_000, 64), _ids(4, 10_000)),
    "Segment maximum": (
        partial(tf.math.unsorted_segment_max, num_segments=500),
        _floats(10_000, 64),
        _ids(500, 10_000),
    ),
    "Sparse product": (
        lambda at, x, y: tf.sparse.sparse_dense_matmul(
            tf.SparseTensor(tf.cast(at, tf.int64), x, [2000, 2000]), y
        ),
        _ids(2000, 10_000, 2),
        _floats(10_000),
        _floats(2000, 64),
    ),
    "Seeded normal noise": (partial(tf.random.stateless_normal, [256, 256]), _ids(99, 2)),
    "Greedy CTC": (
        lambda x: tf.nn.ctc_greedy_decoder(x, [500] * 4)[0][0].values,
        _floats(500, 4, 64),
    ),
    "Determinant": (tf.linalg.det, _POSITIVE / 70),
    "Triangular solve": (tf.linalg.triangular_solve, _POSITIVE, _POSITIVE),
    "QR": (lambda x: tuple(tf.linalg.qr(x)), _POSITIVE),
    "Eigenvalues": (tf.linalg.eigvalsh, _POSITIVE),
    "Eigenvectors": (lambda x: tuple(tf.linalg.eigh(x)), _POSITIVE),
    "Singular values": (partial(tf.linalg.svd, compute_uv=False), _POSITIVE),
}


def _calls(folder: Path, function: Callable[..., Any], *arrays: Any) -> dict[str, Any]:
    feed = {f"x{at}": array for at, array in enumerate(arrays)}
    specs = [tf.TensorSpec(x.shape, x.dtype, name) for name, x in feed.items()]
    traced = tf.function(lambda *x: function(*x), autograph=False).get_concrete_function(*specs)
    tf.saved_model.save(tf.Module(), str(folder), traced)
    converter.convert(folder, folder / "model.tflite")
    interpreter = Interpreter(model_content=(folder / "model.tflite").read_bytes(), num_threads=1)
    return {
        "ours": partial(interpreter.get_signature_runner(), **feed),
        "theirs": partial(traced, *map(tf.constant, arrays)),
    }


def main() -> None:
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    print("| Op | LiteRT, ms | TensorFlow, ms | Ratio |\n| --- | --- | --- | --- |")
    for name, case in _CASES.items():
        if any(word in name for word in sys.argv[1:] or [name]):
            with tempfile.TemporaryDirectory() as scratch:
                ours, theirs = race(_calls(Path(scratch), *case), _SECONDS).values()
            print(f"| {name} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.1f} |", flush=True)


if __name__ == "__main__":
    main()
