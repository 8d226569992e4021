"""Programs of one builtin op in any type and shape, as lowerings may emit them."""

import numpy as np

from converter.ir import Graph, Port, Program, Signature, Type, Value
from converter.ir.types import BOOL, I32, I64, STRING
from converter.rewrite.builder import Builder


class Sketch(Builder):
    """Builds one signature, and keeps a seeded sample for each of its inputs."""

    def __init__(self, dtype="float32", shape=(2, 3), *, dynamic=False):
        super().__init__(Program(), Graph("main"), source="the_node")
        self.dtype, self.sizes, self.rank = np.dtype(dtype), tuple(shape), len(shape)
        self.dynamic = dynamic
        self.samples = []
        self.random = np.random.default_rng(0)

    def given(self, sample, *, dynamic=False):
        """An input that will hold this array."""
        sample = np.asarray(sample, None if hasattr(sample, "dtype") else I32)
        value = Value(Type.declared(sample.dtype, [-1] * sample.ndim if dynamic else sample.shape))
        self.graph.inputs.append(value)
        self.samples.append(sample)
        return value

    def x(self, shape=None, dtype=None, low=-9, high=10):
        """An input without zeros, except among booleans."""
        shape = self.sizes if shape is None else shape
        return self.given(self.draw(shape, dtype, low, high), dynamic=self.dynamic)

    def draw(self, shape, dtype=None, low=-9, high=10):
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        if dtype == BOOL:
            return np.asarray(self.random.random(shape) < 0.5)
        if dtype.kind in "fc":
            real, imag = self.random.uniform(low, high, (2, *shape))
            return np.asarray(real + 1j * imag if dtype.kind == "c" else real).astype(dtype)
        whole = self.random.integers(low, high, shape)
        if dtype == STRING:
            return np.vectorize(lambda n: b"%d" % n, otypes=[object])(whole)
        return np.where(whole == 0, 1, whole).astype(dtype)

    def stretched(self, parity):
        """The shape with every other axis of size 1."""
        return [1 if axis % 2 == parity else size for axis, size in enumerate(self.sizes)]

    def finish(self, outputs):
        self.graph.outputs = [outputs] if isinstance(outputs, Value) else outputs
        ports = [
            [Port(f"{stem}{index}", f"{stem}{index}:0") for index in range(len(values))]
            for stem, values in (("x", self.graph.inputs), ("y", self.graph.outputs))
        ]
        self.program.signatures = [Signature("serving_default", self.graph, *ports)]
        return self.program


# By name: the kinds of type that the op means something for, its least rank, and how to build it.
OPS = {}
ANY, NUMBERS, REALS, INTEGERS = "biufcO", "iufc", "iuf", "iu"


def case(name, kinds, least_rank, build):
    OPS[name] = (kinds, least_rank, build)


def family(names, kinds, least_rank, build, suffix=""):
    for op in names.split():
        case(op + suffix, kinds, least_rank, lambda b, op=op: build(b, op))


def _unary(b, op):
    return b.emit(op, b.x())


def _binary(b, op):
    return b.emit(op, b.x(b.stretched(0)), b.x(b.stretched(1)))


def _with_scalar(b, op):
    return b.emit(op, b.x(), b.draw((), low=1))


for _names, _kinds in {
    "ADD SUB MUL DIV": NUMBERS,
    "FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM SQUARED_DIFFERENCE": REALS,
    "LESS LESS_EQUAL GREATER GREATER_EQUAL": REALS,
    "EQUAL NOT_EQUAL": ANY,
    "LOGICAL_AND LOGICAL_OR": "b",
    "BITWISE_XOR": INTEGERS,
}.items():
    family(_names, _kinds, 0, _binary)
    family(_names, _kinds, 0, _with_scalar, "/scalar")
family("NEG SQUARE ZEROS_LIKE", NUMBERS, 0, _unary)
family("ABS SIGN RELU RELU6", REALS, 0, _unary)
family("RELU_N1_TO_1 RELU_0_TO_1 FLOOR CEIL ROUND SIN COS ELU GELU", "f", 0, _unary)
family("HARD_SWISH TANH LOGISTIC ERF ERFC", "f", 0, _unary)
family("SQRT RSQRT", "f", 0, lambda b, op: b.emit(op, b.x(low=1)))
family("EXP LOG", "fc", 0, lambda b, op: b.emit(op, b.x(low=1, high=3)))
family("REAL IMAG COMPLEX_ABS", "c", 0, _unary)
family("LOG_SOFTMAX L2_NORMALIZATION", "f", 1, _unary)
family("ATAN2", "f", 0, _binary)
case("LOGICAL_NOT", "b", 0, lambda b: b.LOGICAL_NOT(b.x()))
case("GELU/tanh", "f", 0, lambda b: b.GELU(b.x(), approximate=True))
case("LEAKY_RELU", "f", 0, lambda b: b.LEAKY_RELU(b.x(), alpha=1.5))
case("PRELU", "f", 1, lambda b: b.PRELU(b.x(), b.draw(b.sizes[-1:])))
case("SOFTMAX", "f", 1, lambda b: b.SOFTMAX(b.x(), beta=0.5))
case("POW", REALS, 0, lambda b: b.POW(b.x(low=1, high=4), b.x(b.stretched(0), low=1, high=5)))
case("POW/cube", REALS, 0, lambda b: b.POW(b.x(), 3))
case("RIGHT_SHIFT", INTEGERS, 0, lambda b: b.RIGHT_SHIFT(b.x(), b.x(b.stretched(0), low=1, high=4)))
case("ADD_N", NUMBERS, 0, lambda b: b.ADD_N(b.x(), b.x(), b.x()))
case("ADD/row", "f", 2, lambda b: b.ADD(b.x(), b.x(b.sizes[-2:])))
case("BUCKETIZE", "if", 0, lambda b: b.BUCKETIZE(b.x(), boundaries=(-2.0, 0.5, 3.0)))
for _name in ("RELU", "RELU6", "TANH"):
    family(
        "ADD SUB MUL DIV",
        "f" if _name == "TANH" else "if",
        0,
        lambda b, op, name=_name: b.emit(op, b.x(), b.x(), fused_activation_function=name),
        f"/{_name}",
    )
for _name in ("bool", "int8", "uint16", "int32", "int64", "uint64", "float32", "complex64"):
    case(f"CAST/{_name}", "biuf", 0, lambda b, to=_name: b.cast(b.x(low=0), np.dtype(to)))

for _names, _kinds in {
    "SUM MEAN": NUMBERS,
    "REDUCE_MAX REDUCE_MIN": REALS,
    "REDUCE_ANY REDUCE_ALL": "b",
}.items():
    family(_names, _kinds, 0, lambda b, op: b.emit(op, b.x(), list(range(0, b.rank, 2))))
    family(_names, _kinds, 1, lambda b, op: b.emit(op, b.x(), [-1], keep_dims=True), "/last")
    family(_names, _kinds, 1, lambda b, op: b.emit(op, b.x(), []), "/none")
case("REDUCE_PROD", REALS, 1, lambda b: b.REDUCE_PROD(b.x(low=-2, high=3), [0, -1][: b.rank]))
case("SUM/int64 axes", "f", 1, lambda b: b.SUM(b.x(), np.array([0], I64)))
family("ARG_MAX ARG_MIN", REALS, 1, lambda b, op: b.emit(op, b.x(), 0, output_type=I64))
case("ARG_MAX/last", REALS, 1, lambda b: b.ARG_MAX(b.x(), -1, output_type=I32))
case("CUMSUM", NUMBERS, 1, lambda b: b.CUMSUM(b.x(), -1, exclusive=True, reverse=True))
case("TOPK_V2", REALS, 1, lambda b: b.emit_all("TOPK_V2", b.x(), min(2, b.sizes[-1])))
case("UNIQUE", REALS, 1, lambda b: b.emit_all("UNIQUE", b.x(b.sizes[:1]), idx_out_type=I64))
case("WHERE", "biuf", 0, lambda b: b.WHERE(b.x()))


def _matmul(b):
    batch = b.rank - 2
    x = b.x([*b.stretched(0)[:batch], *b.sizes[batch:]])
    return b.BATCH_MATMUL(x, b.x([*b.stretched(1)[:batch], 4, b.sizes[-1]]), adj_y=True)


def _dense(b):
    weights = b.draw((4, b.sizes[-1]))
    return b.FULLY_CONNECTED(b.x(), weights, b.draw((4,)), keep_num_dims=True)


def _segments(b, op):
    ids = b.given(np.arange(b.sizes[0], dtype=I64) * 2)
    return b.emit(op, b.x(), ids, *([] if op == "SEGMENT_SUM" else [2 * b.sizes[0]]))


case("BATCH_MATMUL", "ifc", 2, _matmul)
case("BATCH_MATMUL/adjoint", "f", 2, lambda b: b.BATCH_MATMUL(b.x(), b.x(), adj_x=True))
case("FULLY_CONNECTED", "if", 1, _dense)
family("SEGMENT_SUM UNSORTED_SEGMENT_SUM", NUMBERS, 1, _segments)
family("UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD", REALS, 1, _segments)


def _paddings(b, dtype=I32):
    return np.array([[size > 1, size > 2] for size in b.sizes], dtype).reshape(-1, 2)


def _strided(b):
    return b.STRIDED_SLICE(
        b.x(), [-1] * b.rank, [0] * b.rank, [-2] * b.rank, end_mask=2**b.rank - 1
    )


def _masked(b, begin):
    masks = {"new_axis_mask": 1, "ellipsis_mask": 2, "shrink_axis_mask": 4}
    return b.STRIDED_SLICE(b.x(), begin, [0, 0, 0], [1, 1, 1], **masks)


def _slice(b, wrap):
    begin = np.array([size > 1 for size in b.sizes], I64)
    return b.SLICE(b.x(), wrap(begin), np.minimum(b.sizes, 1).astype(I64))


def _update(b):
    update = b.x(np.minimum(b.sizes, 1))
    return b.DYNAMIC_UPDATE_SLICE(b.x(), update, b.given([1] * b.rank))


def _scatter(b):
    return b.SCATTER_ND(
        b.given(np.arange(b.sizes[0], dtype=I64)[:, None]), b.x(), [5, *b.sizes[1:]]
    )


def _sparse(b):
    return b.SPARSE_TO_DENSE(b.given([[0] * b.rank]), b.sizes, b.x((1,)), b.draw(()))


def _reverse_sequence(b):
    return b.REVERSE_SEQUENCE(b.x(), b.given(np.full(b.sizes[0], b.sizes[1], I64)), seq_dim=1)


case("copies", ANY, 0, lambda b: [x := b.x(), x, b.const(b.draw(b.sizes))])
case("RESHAPE", ANY, 0, lambda b: b.RESHAPE(b.x(), np.array([-1], I64)))
case("EXPAND_DIMS", ANY, 0, lambda b: b.expand(b.x(), -1))
case("SQUEEZE", ANY, 0, lambda b: b.squeeze(b.x([1, *b.sizes]), 0))
case("TRANSPOSE", ANY, 0, lambda b: b.TRANSPOSE(b.x(), np.arange(b.rank, dtype=I64)[::-1]))
case("TRANSPOSE/rotation", ANY, 2, lambda b: b.move_axis(b.x(), 0, -1))
case("CONCATENATION", ANY, 1, lambda b: b.CONCATENATION(b.x(), b.x(), axis=-1))
case("CONCATENATION/many", "f", 1, lambda b: b.CONCATENATION(*[b.x(), b.x()] * 12))
case("PACK", ANY, 0, lambda b: b.stack([b.x(), b.x()], -1))
case("UNPACK", ANY, 0, lambda b: b.emit_all("UNPACK", b.x([*b.sizes, 2]), num=2, axis=-1))
case("SPLIT", ANY, 0, lambda b: b.emit_all("SPLIT", -1, b.x([*b.sizes, 4]), num_splits=2))
case(
    "SPLIT_V", ANY, 0, lambda b: b.emit_all("SPLIT_V", b.x([3, *b.sizes]), [1, -1], 0, num_splits=2)
)
case("TILE", ANY, 0, lambda b: b.TILE(b.x(), [(3, 1, 2)[axis % 3] for axis in range(b.rank)]))
case("REVERSE_V2", ANY, 0, lambda b: b.REVERSE_V2(b.x(), list(range(-1, -b.rank - 1, -2))))
case("REVERSE_SEQUENCE", ANY, 2, _reverse_sequence)
case("PAD", "biufc", 0, lambda b: b.PAD(b.x(), _paddings(b, I64)))
case("PAD/computed", "f", 1, lambda b: b.PAD(b.x(), b.given(_paddings(b))))
case("PADV2", ANY, 0, lambda b: b.PADV2(b.x(), _paddings(b), b.draw(())))
for _name in ("REFLECT", "SYMMETRIC"):
    case(
        f"MIRROR_PAD/{_name}", ANY, 0, lambda b, m=_name: b.MIRROR_PAD(b.x(), _paddings(b), mode=m)
    )
case("SLICE", ANY, 0, lambda b: _slice(b, b.const))
case("SLICE/computed", "f", 1, lambda b: _slice(b, b.given))
case("STRIDED_SLICE", ANY, 0, _strided)
case("STRIDED_SLICE/index", ANY, 1, lambda b: b.index(b.x([2, *b.sizes[1:]]), 0, -1))
case("STRIDED_SLICE/masks", "f", 1, lambda b: _masked(b, [0, 0, -1]))
case("STRIDED_SLICE/computed", "f", 1, lambda b: _masked(b, b.given([0, 0, -1])))
case("DYNAMIC_UPDATE_SLICE", "biufc", 1, _update)
case("GATHER", ANY, 0, lambda b: b.GATHER(b.x([*b.sizes, 3]), b.given([[2], [0]]), axis=-1))
case("GATHER/rows", ANY, 0, lambda b: b.GATHER(b.x([3, *b.sizes]), np.array([2, 0], np.uint8)))
case("GATHER/by", "iu", 0, lambda b: b.GATHER(b.draw((4, 2), "float32"), b.x(low=1, high=4)))
case(
    "GATHER/batched",
    ANY,
    0,
    lambda b: b.GATHER(b.x([2, 3, *b.sizes]), b.given([[2], [0]]), axis=1, batch_dims=1),
)
case("GATHER_ND", ANY, 0, lambda b: b.GATHER_ND(b.x([2, 3, *b.sizes]), b.given([[1, 2], [0, 1]])))
case("SCATTER_ND", NUMBERS, 1, _scatter)
case("SPARSE_TO_DENSE", ANY, 1, _sparse)
case("ONE_HOT", ANY, 0, lambda b: b.ONE_HOT(b.x(dtype=I64), 3, b.x(()), b.x(()), axis=0))
case("FILL", ANY, 0, lambda b: b.FILL(list(b.sizes), b.x(())))
case("BROADCAST_TO", ANY, 0, lambda b: b.BROADCAST_TO(b.x(b.stretched(0)), list(b.sizes)))
case("SELECT", ANY, 1, lambda b: b.SELECT(b.x(b.sizes[:1], BOOL), b.x(), b.x()))
case(
    "SELECT_V2", ANY, 0, lambda b: b.where(b.x(b.stretched(0), BOOL), b.x(b.stretched(1)), b.x(()))
)
case("MATRIX_DIAG", "biufc", 1, lambda b: b.MATRIX_DIAG(b.x()))
case(
    "MATRIX_SET_DIAG",
    "biufc",
    0,
    lambda b: b.MATRIX_SET_DIAG(b.x([*b.sizes, 2, 3]), b.x([*b.sizes, 2])),
)
case("RANGE", "if", 0, lambda b: b.RANGE(b.x((), high=-3), b.x((), low=3), b.x((), low=1, high=3)))

# Ops on images, which ignore the sketch's shape but for the size of its first axis.
_WINDOW = {"stride_w": 1, "stride_h": 2}


def _image(b, channels=4):
    return b.x([*(b.sizes or [1])[:1], 4, 6, channels])


def _convolve(b, op, shape, **options):
    return b.emit(op, _image(b), b.draw(shape), None, **_WINDOW, **options)


def _transposed(b, **options):
    sizes = [*(b.sizes or [1])[:1], 8, 6, 3]
    return b.TRANSPOSE_CONV(sizes, b.draw((3, 2, 2, 4)), _image(b), **_WINDOW, **options)


IMAGE_OPS = {
    "CONV_2D": ("f", lambda b: _convolve(b, "CONV_2D", (3, 2, 2, 4))),
    "CONV_2D/grouped": ("f", lambda b: _convolve(b, "CONV_2D", (6, 2, 2, 2))),
    "CONV_2D/TANH": (
        "f",
        lambda b: _convolve(b, "CONV_2D", (3, 2, 2, 4), fused_activation_function="TANH"),
    ),
    "CONV_2D/computed": (
        "f",
        lambda b: b.CONV_2D(_image(b), b.given(b.draw((3, 2, 2, 4))), **_WINDOW),
    ),
    "DEPTHWISE_CONV_2D": (
        "f",
        lambda b: _convolve(b, "DEPTHWISE_CONV_2D", (1, 2, 2, 8), depth_multiplier=2),
    ),
    "TRANSPOSE_CONV": ("f", _transposed),
    "TRANSPOSE_CONV/RELU": ("f", lambda b: _transposed(b, fused_activation_function="RELU")),
    "MAX_POOL_2D": (
        "if",
        lambda b: b.MAX_POOL_2D(_image(b), filter_width=2, filter_height=3, **_WINDOW),
    ),
    "AVERAGE_POOL_2D": (
        "f",
        lambda b: b.AVERAGE_POOL_2D(_image(b), filter_width=2, filter_height=3, **_WINDOW),
    ),
    "RESIZE_BILINEAR": ("f", lambda b: b.RESIZE_BILINEAR(_image(b), [5, 9])),
    "RESIZE_NEAREST_NEIGHBOR": (REALS, lambda b: b.RESIZE_NEAREST_NEIGHBOR(_image(b), [5, 9])),
    "RESIZE_NEAREST_NEIGHBOR/centers": (
        "f",
        lambda b: b.RESIZE_NEAREST_NEIGHBOR(_image(b), [5, 9], half_pixel_centers=True),
    ),
    "SPACE_TO_DEPTH": (ANY, lambda b: b.SPACE_TO_DEPTH(_image(b), block_size=2)),
    "DEPTH_TO_SPACE": (ANY, lambda b: b.DEPTH_TO_SPACE(_image(b), block_size=2)),
    "SPACE_TO_BATCH_ND": (
        "biufc",
        lambda b: b.SPACE_TO_BATCH_ND(_image(b), [2, 3], [[1, 1], [0, 0]]),
    ),
    "BATCH_TO_SPACE_ND": (
        ANY,
        lambda b: b.BATCH_TO_SPACE_ND(b.x([4, 2, 3, 2]), [2, 1], [[1, 0], [0, 0]]),
    ),
}
for _name, (_kinds, _build) in IMAGE_OPS.items():
    case(_name, _kinds, 0, _build)
