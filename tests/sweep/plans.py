"""Which case and which twists a seed stands for."""

import hashlib
import math
import random
import re

from tests.differential.draw import CASES
from tests.differential.harness import Trial
from tests.differential.twists import MODES, SHAPES, VALUES

# These have more ways to go wrong than a case of one op, and together get half of the seeds.
_OPEN_ENDED = {"network": 90, "mixed_graph": 120, "graph_with_flow": 50, "pointwise_graph": 40}
_OPEN_ENDED |= {"trained_with_ranges": 50, "integer_graph": 30}
_BY_FAMILY = {"graphs": 8, "exactness": 3, "text": 2, "large_layers": 3}
# Like optimizers and gradients, these spread an infinity in a way that is not defined.
_ADDING_IN_ANY_ORDER = {
    "factorizations",
    "layers_images",
    "layers_numeric",
    "layers_windows",
    "large_layers",
}
# By a pattern for the cases' names, the twists under which TensorFlow's answer is no standard.
_UNFIT = {
    # It checks nothing in an empty tensor, or returns whatever its memory held.
    "FFT|Inplace|least_squares": {"empty", "emptied"},
    "^(Depthwise|Conv3D).*Backprop|^Conv2DBackpropFilter": {"empty", "emptied"},
    "^SparseSegment(Sum|Mean|SqrtN)$|^LSTMBlockCell": {"emptied"},
    # It answers an empty batch with NaN for the stored statistics, or with a result of one axis.
    r"FusedBatchNorm(V\d)?$|function_that_a_server_batches": {"emptied"},
    # It leaves out the bias where there is nothing to multiply.
    "fused_matrix_product": {"empty", "emptied"},
    # Among the limits in docs/targets.md.
    "ImageProjectiveTransform": {"empty", "emptied"},
    "reshape_by_shape_arithmetic": {"emptied"},
    "^ctc_|CumulativeLogsumexp": {"nan"},
    "^LRN$|complex_arithmetic": {"infinite", "nan", "huge"},
    "Cumprod": {"huge"},
    "resize_keeps_large_labels": {"micro"},
    # It gives a filter without taps a span and a maximum all the same.
    "^dilation$": {"empty", "emptied"},
    # Its sum of the shifts for one axis overflows.
    "^roll": {"extreme"},
    # The answer would take gigabytes, or the inputs be no axes.
    "ragged_range|data_formats": {"extreme"},
    # Rounding the inputs already changes the length of the result.
    "range_of_fractions": {"int8-io", "uint8-io", "int16-io"},
}
_INTEGER_IO = {"int8": ["int8-io", "uint8-io"], "int16x8": ["int16-io"]}


def plan(seed, names, allowed, always=None):
    """A trial of one of these cases, with some of the allowed twists."""
    # Each case draws a lot of its own, so that a new one leaves most seeds as they were.
    name = min(names, key=lambda name: -math.log(_lot(seed, name)) / _weight(name))
    twists = _twists(random.Random(seed), CASES[name].family) if always is None else always
    if CASES[name].family in _ADDING_IN_ANY_ORDER or "Apply" in name or "Grad" in name:
        allowed = set(allowed) - {"infinite", "nan", "huge"}
    for pattern, unfit in _UNFIT.items():
        if re.search(pattern, name):
            allowed = set(allowed) - unfit
    return Trial(name, seed, tuple(twist for twist in twists if twist in allowed))


def _lot(seed, name):
    """Uniform between 0 and 1."""
    return (int.from_bytes(hashlib.md5(f"{seed} {name}".encode()).digest()[:6]) + 1) / 2**48


def _weight(name):
    return _OPEN_ENDED.get(name, _BY_FAMILY.get(CASES[name].family, 1))


def _twists(rng, family):
    def maybe(probability, options):
        return [rng.choice(options)] if rng.random() < probability else []

    target = maybe(0.3, ["micro", "micro", "gpu", "gpu", "old", "old", "web"])
    modes = MODES[:2] if target == ["micro"] else MODES[:2] + MODES
    if mode := maybe(0.55 if family == "graphs" else 0.15, modes):
        twists = mode + maybe(0.2, ["per-tensor", "per-tensor", "kept-float"]) + maybe(0.35, SHAPES)
        twists += maybe(0.3, _INTEGER_IO[mode[0]]) if mode[0] in _INTEGER_IO else []
    else:
        twists = (["extreme"] if family == "exactness" else maybe(0.4, VALUES)) + maybe(0.5, SHAPES)
    return twists + target + maybe(0.15, ["unroll", "unoptimized"]) + maybe(0.3, ["bytes"])
