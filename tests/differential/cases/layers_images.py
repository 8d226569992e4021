"""Resizing, sampling, color and non-max suppression."""

import numpy as np

from tests.differential.draw import call, case, cases, tf

KERNELS = "lanczos1 lanczos3 lanczos5 gaussian box triangle keyscubic mitchellcubic"


def images(d, dtypes="float32"):
    return d.values([d.integer(1, 2), *d.shape(2, high=9), d.integer(1, 3)], d.dtype(dtypes))


def alignment(d):
    return d.choice({}, {"align_corners": True}, {"half_pixel_centers": True})


@cases("ResizeBilinear ResizeNearestNeighbor ResizeBicubic ResizeArea")
def resize(d, op):
    options = {"align_corners": d.chance()} if op == "ResizeArea" else alignment(d)
    x = images(d, "float32 uint8 int32 float64")
    return call(op, x, d.parameter(d.shape(2, high=14)), **options)


@case
def resize_keeps_large_labels(d):
    labels = d.ints([1, *d.shape(2, high=9), 1], 2**30, 2**30 + 9, d.dtype("int64 int32"))
    return call("ResizeNearestNeighbor", labels, d.parameter(d.shape(2, high=14)), **alignment(d))


@cases("ResizeBilinearGrad ResizeNearestNeighborGrad ResizeBicubicGrad")
def resize_gradient(d, op):
    old, new = d.shape(2, high=9), d.shape(2, high=9)
    original = d.parameter(old) if "Nearest" in op else d.floats([2, *old, 3])
    return call(op, d.floats([2, *new, 3]), original, **alignment(d))


@case
def scale_and_translate(d):
    scale, translation = d.floats([2], 0.3, 3, dynamic=False), d.floats([2], dynamic=False)
    operands = images(d, "float32 uint8"), d.parameter(d.shape(2, high=12)), scale, translation
    kernel = d.choice(*KERNELS.split())
    return call("ScaleAndTranslate", *operands, kernel_type=kernel, antialias=d.chance())


@case
def resize_with_antialias(d):
    method = d.choice("bilinear", "bicubic", "lanczos3", "lanczos5", "gaussian", "mitchellcubic")
    return tf.image.resize(images(d), d.parameter(d.shape(2, high=12)), method, antialias=True)


@case
def crop_and_resize(d):
    count = d.integer(0, 4)
    x = d.values([2, *d.shape(2, high=9), 2], d.dtype("float32 uint8"))
    # It takes no boxes in any shape.
    boxes = d.floats([count, 4], -0.2, 1.2, special=[0, 1], dynamic=None if count else [0])
    options = {"method": d.choice("bilinear", "nearest"), "extrapolation_value": d.choice(0.0, 7.0)}
    size = d.parameter(d.shape(2, high=6))
    return call("CropAndResize", x, boxes, d.ints([count], 0, 1), size, **options)


@cases("ImageProjectiveTransformV2 ImageProjectiveTransformV3")
def projective_transform(d, op):
    spread = np.array([1, 1, 6, 1, 1, 6, 0.03, 0.03])
    shape = [d.choice(1, 2), 8]
    transforms = d.tensor(lambda: d.rng.uniform(-spread, spread, shape), "float32")
    interpolation = d.choice("NEAREST", "BILINEAR")
    dtype = d.dtype("float32 uint8" if interpolation == "NEAREST" else "float32")
    x = d.values([2, *d.shape(2, high=7), 2], dtype)
    fill = [d.parameter(3.0, "float32")] if op.endswith("V3") else []
    mode, size = d.choice("CONSTANT", "REFLECT", "WRAP", "NEAREST"), d.parameter(d.shape(2, high=7))
    return call(op, x, transforms, size, *fill, interpolation=interpolation, fill_mode=mode)


@cases("RGBToHSV HSVToRGB AdjustHue AdjustSaturation AdjustContrastv2")
def color(d, op):
    d.floor = 1
    x = d.floats([*d.shape((2, 3)), 3], 0, 1, special=[0, 0.5, 1])
    if not op.startswith("Adjust"):
        return call(op, x)
    # No twist reaches the amount: TensorFlow never returns from a huge turn of the hue.
    return call(op, x, d.floats([], 0, 2) - 1 if op == "AdjustHue" else d.floats([], 0, 3))


def boxes(d, shape):
    """Corners on a coarse grid give equal boxes, empty ones, and overlaps equal to a threshold."""
    if d.chance():
        return d.tensor(lambda: d.rng.integers(0, 4, [*shape, 4]) / 2, "float32")
    return d.floats([*shape, 4], -0.2, 1.2)


def threshold(d, *options):
    return d.parameter(d.choice(*options), "float32")


@cases(" ".join(f"NonMaxSuppression{version}" for version in ("", "V2", "V3", "V4", "V5")))
def suppression(d, op):
    version, count = int(op[-1]) if "V" in op else 1, d.choice(0, 1, 5, 12, 30)
    scores = d.floats([count], -0.5, 1, special=[0.5, 0.75] if version < 5 else [])
    operands = [boxes(d, [count]), scores, d.parameter(d.choice(0, 1, 4, 40))]
    if version == 1:
        return call(op, *operands, iou_threshold=d.choice(0.0, 0.25, 0.5))
    choices = (0, 0.25, 0.5, 1), (-np.inf, 0, 0.5), (0, 0.2, 1)
    operands += [threshold(d, *each) for each in choices[: {2: 1, 5: 3}.get(version, 2)]]
    return call(op, *operands, **({"pad_to_max_output_size": d.chance()} if version > 3 else {}))


@cases("soft_suppression_of_no_boxes soft_suppression_of_none_at_run_time")
def soft_suppression_of_nothing(d, name):
    how = {"constant": False, "dynamic": name.endswith("run_time")}
    inputs = d.floats([0, 4], **how), d.floats([0], **how)
    return tf.image.non_max_suppression_with_scores(*inputs, 3, soft_nms_sigma=0.5)


@case
def suppression_with_overlaps(d):
    count = d.choice(0, 1, 5, 12)
    operands = d.floats([count, count], 0, 1), d.floats([count], special=[1]), d.parameter(6)
    thresholds = threshold(d, 0.5, 0.9), threshold(d, -np.inf, 0)
    return call("NonMaxSuppressionWithOverlaps", *operands, *thresholds)


@case
def combined_suppression(d):
    batch, count, classes = d.integer(1, 3), d.choice(1, 5, 12), d.integer(1, 4)
    # It sorts equal scores in no fixed order.
    d.may_grow = False
    return call(
        "CombinedNonMaxSuppression",
        boxes(d, [batch, count, d.choice(1, classes)]),
        # TensorFlow ranks its placeholders, which score -1, among the boxes.
        d.floats([batch, count, classes], low=-1),
        d.parameter(d.choice(1, 3, 20)),
        d.parameter(d.choice(1, 5, 30)),
        threshold(d, 0, 0.25, 0.5, 1),
        threshold(d, -np.inf, 0, 1),
        pad_per_class=d.chance(),
        clip_boxes=d.chance(),
    )
