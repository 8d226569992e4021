"""What the builtins mean, as plain NumPy in any type and rank. None of it is the product's code."""

import math

import numpy as np

from tests.support.image_formulas import IMAGE_FORMULAS, biased


def evaluate(graph, samples):
    """The outputs of a graph without loops, branches or state."""
    known = dict(zip(graph.inputs, samples, strict=True))

    def array(value):
        return value.array() if value.constant else known[value]

    for node in graph.nodes:
        with np.errstate(all="ignore"):
            results = FORMULAS[node.op](node.options, *(x and array(x) for x in node.inputs))
        if (activation := node.options.get("fused_activation_function", "NONE")) != "NONE":
            results = FORMULAS[activation]({}, results)
        results = results if isinstance(results, list) else [results]
        for value, result in zip(node.outputs, results, strict=True):
            known[value] = np.asarray(result).astype(value.dtype)
    return [array(value) for value in graph.outputs]


def _erf(x):
    return np.vectorize(math.erf, otypes=[float])(x)


def _divide(x, y):
    """Integers round toward zero."""
    return (x - np.fmod(x, y)) // y if np.asarray(x).dtype.kind in "iu" else x / y


def _gelu(o, x):
    tanh_form = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    return x / 2 * (1 + (tanh_form if o["approximate"] else _erf(x / math.sqrt(2))))


def _softmax(x):
    return np.exp(x.astype(float)) / np.exp(x.astype(float)).sum(-1, keepdims=True)


def _reduction(reduce):
    return lambda o, x, axes: reduce(x, axis=tuple(axes.ravel()), keepdims=o["keep_dims"])


def _mean(x, axis, keepdims):
    total = x.sum(axis, keepdims=keepdims)
    return _divide(total, total.dtype.type(math.prod(x.shape[each] for each in axis)))


def _running_sum(o, x, axis):
    flipped = np.flip(x, axis) if o["reverse"] else x
    sums = np.cumsum(flipped, axis) - flipped * o["exclusive"]
    return np.flip(sums, axis) if o["reverse"] else sums


def _top(o, x, k):
    order = np.argsort(-x.astype(object), kind="stable")[..., :k]
    return [np.take_along_axis(x, order, -1), order]


def _unique(o, x):
    found = list(dict.fromkeys(x))
    return [found, [found.index(each) for each in x]]


def _segments(combine, start):
    def formula(o, x, ids, count=None):
        limits = (np.iinfo if x.dtype.kind in "iu" else np.finfo)(x.dtype)
        shape = (ids.max() + 1 if count is None else count, *x.shape[1:])
        result = np.full(shape, start(limits), x.dtype)
        combine.at(result, ids, x)
        return result

    return formula


def _scatter(o, indices, x, shape):
    result = np.zeros(shape, x.dtype)
    np.add.at(result, tuple(indices.T), x)
    return result


def _overwritten(x, index, values):
    x = x.copy()
    x[index] = values
    return x


def _box(starts, sizes):
    return tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))


def _update(x, part, starts):
    starts = np.clip(starts, 0, np.subtract(x.shape, part.shape))
    return _overwritten(x, _box(starts, part.shape), part)


def _strided_slice(o, x, *bounds):
    def entry(at, begin, end, stride):
        has = {name for name, mask in o.items() if mask >> at & 1}
        if has & {"new_axis_mask", "ellipsis_mask"}:
            return ... if "ellipsis_mask" in has else None
        if "shrink_axis_mask" in has:
            return begin
        return slice(
            None if "begin_mask" in has else begin, None if "end_mask" in has else end, stride
        )

    return np.asarray(x[tuple(map(entry, range(len(bounds[0])), *bounds))], x.dtype)


def _gather(o, x, indices):
    if not o["batch_dims"]:
        return np.asarray(np.take(x, indices.astype(np.intp), o["axis"]), x.dtype)
    inner = {"axis": o["axis"] - 1, "batch_dims": o["batch_dims"] - 1}
    return np.stack([_gather(inner, *pair) for pair in zip(x, indices, strict=True)])


def _pad(x, sides, **how):
    return np.pad(x, sides, **how) if x.ndim else x


def _product(o, x, y):
    return (x.swapaxes(-1, -2) if o["adj_x"] else x) @ (y.swapaxes(-1, -2) if o["adj_y"] else y)


_AS_IN_NUMPY = (
    "ADD ABS SIGN SQUARE SQRT EXP LOG SIN COS TANH FLOOR CEIL ROUND REAL IMAG MAXIMUM MINIMUM "
    "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL LOGICAL_AND LOGICAL_OR LOGICAL_NOT "
    "BITWISE_XOR RIGHT_SHIFT TILE ZEROS_LIKE RESHAPE TRANSPOSE BROADCAST_TO SHAPE"
)
_WITHOUT_OPTIONS = {
    **{op: getattr(np, op.lower()) for op in _AS_IN_NUMPY.split()},
    "SUB": np.subtract,
    "MUL": np.multiply,
    "DIV": _divide,
    "FLOOR_DIV": np.floor_divide,
    "FLOOR_MOD": np.mod,
    "POW": np.power,
    "NEG": np.negative,
    "ATAN2": np.arctan2,
    "COMPLEX_ABS": np.abs,
    "SQUARED_DIFFERENCE": lambda x, y: np.square(np.subtract(x, y)),
    "ADD_N": lambda *parts: np.sum(parts, 0),
    "RSQRT": lambda x: x**-0.5,
    "ERF": _erf,
    "ERFC": lambda x: 1 - _erf(x),
    "RELU": lambda x: np.maximum(x, 0),
    "RELU6": lambda x: np.clip(x, 0, 6),
    "RELU_N1_TO_1": lambda x: np.clip(x, -1, 1),
    "RELU_0_TO_1": lambda x: np.clip(x, 0, 1),
    "PRELU": lambda x, slopes: np.where(x > 0, x, x * slopes),
    "ELU": lambda x: np.where(x > 0, x, np.expm1(x)),
    "HARD_SWISH": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "LOGISTIC": lambda x: 1 / (1 + np.exp(-x)),
    "LOG_SOFTMAX": lambda x: np.log(_softmax(x)),
    "L2_NORMALIZATION": lambda x: x / np.linalg.norm(x, axis=-1, keepdims=True),
    "CAST": lambda x: x,
    "RANGE": lambda *bounds: np.arange(*(each.item() for each in bounds)),
    "FILL": np.full,
    "WHERE": np.argwhere,
    "SELECT": lambda which, x, y: np.where(which.T, x.T, y.T).T,
    "SELECT_V2": np.where,
    "ARG_MAX": lambda x, axis: x.argmax(axis.item()),
    "ARG_MIN": lambda x, axis: x.argmin(axis.item()),
    "FULLY_CONNECTED": lambda x, weights, bias=None: biased(x @ weights.T, bias),
    "EXPAND_DIMS": lambda x, axis: np.expand_dims(x, axis.item()),
    "REVERSE_V2": lambda x, axes: np.flip(x, tuple(axes)),
    "PAD": _pad,
    "PADV2": lambda x, sides, fill: _pad(x, sides, constant_values=fill),
    "SLICE": lambda x, starts, sizes: x[(*_box(starts, np.where(sizes < 0, x.shape, sizes)), ...)],
    "DYNAMIC_UPDATE_SLICE": _update,
    "GATHER_ND": lambda x, indices: x[tuple(np.moveaxis(indices, -1, 0))],
    "SPARSE_TO_DENSE": lambda at, shape, x, fill: _overwritten(np.full(shape, fill), (*at.T,), x),
    "MATRIX_DIAG": lambda x: x[..., None] * np.eye(x.shape[-1], dtype=x.dtype),
    "MATRIX_SET_DIAG": lambda x, y: _overwritten(x, (..., *np.diag_indices(y.shape[-1])), y),
}
# Each takes the node's options, and then its operands.
FORMULAS = {
    **{op: lambda o, *xs, plain=plain: plain(*xs) for op, plain in _WITHOUT_OPTIONS.items()},
    "GELU": _gelu,
    "LEAKY_RELU": lambda o, x: np.where(x > 0, x, x * o["alpha"]),
    "SOFTMAX": lambda o, x: _softmax(x * o["beta"]),
    "BUCKETIZE": lambda o, x: np.digitize(x, o["boundaries"]),
    "SUM": _reduction(np.sum),
    "MEAN": _reduction(_mean),
    **{
        f"REDUCE_{x.upper()}": _reduction(getattr(np, x))
        for x in ["max", "min", "prod", "any", "all"]
    },
    "CUMSUM": _running_sum,
    "TOPK_V2": _top,
    "UNIQUE": _unique,
    "BATCH_MATMUL": _product,
    "SEGMENT_SUM": _segments(np.add, lambda limits: 0),
    "UNSORTED_SEGMENT_SUM": _segments(np.add, lambda limits: 0),
    "UNSORTED_SEGMENT_PROD": _segments(np.multiply, lambda limits: 1),
    "UNSORTED_SEGMENT_MAX": _segments(np.maximum, lambda limits: limits.min),
    "UNSORTED_SEGMENT_MIN": _segments(np.minimum, lambda limits: limits.max),
    "SCATTER_ND": _scatter,
    "SQUEEZE": lambda o, x: np.squeeze(x, tuple(o["squeeze_dims"])),
    "CONCATENATION": lambda o, *parts: np.concatenate(parts, o["axis"]),
    "PACK": lambda o, *parts: np.stack(parts, o["axis"]),
    "UNPACK": lambda o, x: list(np.moveaxis(x, o["axis"], 0)),
    "SPLIT": lambda o, axis, x: np.split(x, o["num_splits"], axis.item()),
    "SPLIT_V": lambda o, x, sizes, axis: np.split(x, np.cumsum(sizes[:-1]), axis.item()),
    "MIRROR_PAD": lambda o, x, sides: _pad(x, sides, mode=o["mode"].lower()),
    "REVERSE_SEQUENCE": lambda o, x, lengths: np.stack(
        [np.concatenate([row[:n][::-1], row[n:]]) for row, n in zip(x, lengths, strict=True)]
    ),
    "STRIDED_SLICE": _strided_slice,
    "GATHER": _gather,
    "ONE_HOT": lambda o, x, depth, on, off: np.moveaxis(
        np.where(x[..., None] == np.arange(depth), on, off), -1, o["axis"]
    ),
    **IMAGE_FORMULAS,
}
