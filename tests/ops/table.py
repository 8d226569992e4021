"""Rows for every op that has no state of its own. An op's first row serves for all its dtypes."""

import numpy as np

from converter.ir import Type
from converter.ir.types import F32, I32, I64, U8
from tests.ops.rows import Given, State, W, X, rows

ORDERINGS = "LESS LESS_EQUAL GREATER GREATER_EQUAL EQUAL NOT_EQUAL"
HALVES = Given([-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 0, 1e10], F32)

ELEMENTWISE = [
    *rows("ABS NEG SIGN SQUARE SIN COS FLOOR CEIL ROUND ZEROS_LIKE TANH LOGISTIC", X(4, 9)),
    *rows("RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1 ELU GELU HARD_SWISH EXP", X(4, 9)),
    *rows("GELU LOGISTIC HARD_SWISH", X(300, 250, low=-12, high=12)),
    *rows("GELU", X(300, 250, low=-12, high=12), approximate=True),
    *rows("GELU LOGISTIC HARD_SWISH ELU RELU6", X()),
    *rows("ROUND FLOOR CEIL SIGN", HALVES),
    *rows("SQRT RSQRT LOG", X(4, 9, low=1)),
    *(row for alpha in (0.2, 1.5, -1.0) for row in rows("LEAKY_RELU", X(4, 9), alpha=alpha)),
    *rows("LOGICAL_NOT", X(4, 9), dtype=bool),
    *rows("REAL IMAG COMPLEX_ABS", X(4, 9), dtype="complex64"),
    *rows("CAST", X(4, 9, low=0), out_data_type=F32),
    *rows("CAST", X(4, 9), out_data_type=I32),
    *rows("CAST", X(4, 9), out_data_type=F32, dtype="complex64"),
    *rows("BITCAST", X(3, 2), out=[Type(I32, (3, 2))]),
    *rows("BITCAST", X(3), out=[Type(U8, (3, 4))]),
    *rows("BITCAST", X(3, 2), out=[Type(I64, (3,))]),
    *rows("BUCKETIZE", X(4, 9), boundaries=(-2.0, 0.5, 3.0)),
    *rows("FAKE_QUANT", X(40, 9), min=-2.3, max=6.0, num_bits=8),
    *rows("FAKE_QUANT", X(40, 9), min=1.0, max=6.0, num_bits=4),
    *rows("DEQUANTIZE", X(4, 9), dtype="float16"),
    *rows("ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM", X(3, 1, 5), X(4, 1)),
    *rows(f"SQUARED_DIFFERENCE {ORDERINGS}", X(3, 1, 5), X(4, 1)),
    *rows("ADD SUB MUL DIV", X(2, 40, 50, 24), W(24), fused_activation_function="RELU6"),
    *rows("ADD MUL", W(1, 1, 24), X(2, 40, 50, 24)),
    *rows("ADD DIV", X(), X(), fused_activation_function="RELU_N1_TO_1"),
    *rows("FLOOR_DIV FLOOR_MOD", Given([1, 6, -1], F32), Given([0.1, 0.2, 0.1], F32)),
    *rows("POW", X(3, 5, low=1), X(5, low=1, high=4)),
    *(row for power in (2, 3, 0.5) for row in rows("POW", X(3, 5, low=1), power)),
    *rows("ATAN2", X(4, 9), X(4, 9)),
    *rows("PRELU", X(2, 3, 4), W(3, 1, low=-2, high=2)),
    *rows("LOGICAL_AND LOGICAL_OR", X(3, 1, 5), X(4, 1), dtype=bool),
    *rows("BITWISE_XOR RIGHT_SHIFT", X(3, 1, 5), X(4, 1), dtype=I32),
    *rows("ADD_N", X(2, 3), X(2, 3), X(2, 3)),
    *rows("SELECT", X(3, dtype=bool), X(3, 3), X(3, 3)),
    *rows("SELECT SELECT_V2", X(2, 3, dtype=bool), X(2, 3), X(2, 3)),
    *rows("SELECT_V2", X(3, dtype=bool), X(2, 1), X()),
]

SHAPES = [
    *rows("SHAPE", X(2, 3), out_type=I64),
    *rows("RANK", X(2, 3)),
    *rows("RESHAPE", X(2, 3, 4), [4, -1]),
    *rows("RESHAPE", X(2, 3, 4), Given([-1, 2])),
    *rows("RESHAPE", X(2, 3), new_shape=(3, 2)),
    *rows("RESHAPE", X(1, 1), np.zeros(0, I32)),
    *rows("RESHAPE", X(0, 3, 4), [0, -1]),
    *rows("EXPAND_DIMS", X(2, 3), -2),
    *rows("EXPAND_DIMS", X(2, 3), Given(2)),
    *rows("SQUEEZE", X(1, 2, 1), squeeze_dims=(-1,)),
    *rows("SQUEEZE", X(1, 2, 1)),
    *rows("FILL", Given([2, 1]), W(low=-9, high=10)),
    *rows("FILL", [2, 3], X()),
    *rows("BROADCAST_TO", X(3, 1), [2, 1, 1, 1, 1, 2, 3, 4]),
    *rows("BROADCAST_ARGS", Given([2, 1, 3], None), Given([4, 1], None), dtype=I32),
    *rows("RANGE", Given(9, None), Given(-4, None), Given(-3, None)),
    *rows("RANGE", Given(0.1, F32), 70.0, 0.1),
]

PADDINGS = [[1, 0], [0, 0], [2, 1], [0, 1], [1, 1]]
LAYOUT = [
    *rows("TRANSPOSE", X(2, 3, 1, 4, 2, 3), [5, 0, 2, 1, 4, 3]),
    *rows("TRANSPOSE", X(2, 3, 4), Given([-1, 0, 1])),
    *rows("CONCATENATION", X(2, 3), X(2, 0), X(2, 1), axis=-1),
    *rows("PACK", X(2, 3), X(2, 3), values_count=2, axis=-2),
    *rows("UNPACK", X(3), num=3),
    *rows("UNPACK", X(2, 3, 4), num=3, axis=-2),
    *rows("SPLIT", -1, X(2, 6), num_splits=3),
    *rows("SPLIT_V", X(2, 6), [1, -1, 2], 1, num_splits=3),
    *rows("SPLIT_V", X(2, 6), Given([5, 1]), Given(-1), num_splits=2),
    *rows("TILE", X(2, 3), [2, 3]),
    *rows("TILE", X(2, 3), Given([1, 2])),
    *rows("REVERSE_V2", X(2, 3, 4), [1, -1]),
    *rows("REVERSE_SEQUENCE", X(4, 2, 3), Given([4, 0, 2]), seq_dim=0, batch_dim=2),
    *rows("PAD", X(2, 1, 3, 2, 2), PADDINGS),
    *rows("PAD", X(2, 1), Given(PADDINGS[:2])),
    *rows("PADV2", X(2, 1, 3, 2, 2), PADDINGS, X()),
    *rows("MIRROR_PAD", X(3, 4), [[2, 0], [1, 3]], mode="REFLECT"),
    *rows("MIRROR_PAD", X(3, 4), [[3, 0], [1, 4]], mode="SYMMETRIC"),
    *rows("SPACE_TO_DEPTH DEPTH_TO_SPACE", X(2, 4, 6, 8), block_size=2),
    *rows("SPACE_TO_BATCH_ND", X(2, 3, 4, 2), [2, 3], [[1, 0], [1, 1]]),
    *rows("BATCH_TO_SPACE_ND", X(12, 2, 3, 2), [2, 3], [[1, 0], [1, 1]]),
    *rows("SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND", X(4, 3, 2), [2], [[0, 1]]),
]

SLICING = [
    *rows("SLICE", X(3, 4, 2, 1, 2), [1, 0, 1, 0, 0], [2, -1, -1, 1, 1]),
    *rows("SLICE", X(3, 4), Given([1, 2]), [2, -1]),
    *rows("STRIDED_SLICE", X(3, 4, 2, 1, 5), [0, -1, 0, 0, 9], [9, 0, 1, 1, -9], [2, -1, 1, 1, -2]),
    *rows("STRIDED_SLICE", X(3), [-1], [0], [1], shrink_axis_mask=1),
    *rows("STRIDED_SLICE", X(3, 4), [2], [0], [1], shrink_axis_mask=1, begin_mask=1),
    *rows("STRIDED_SLICE", X(3, 4), [1, 1], [2, 2], [-1, 1], begin_mask=2, end_mask=1),
    *rows("STRIDED_SLICE", X(3, 4), [1, 1], [2, 2], [1, 1], offset=True),
    *rows("STRIDED_SLICE", X(3, 4), Given([1, -3]), Given([2, -1]), [1, 1]),
    *rows(
        "STRIDED_SLICE",
        *(X(2, 3, 4), [0, 0, 1], [0, 0, 2], [1, 1, 1]),
        new_axis_mask=1,
        ellipsis_mask=2,
        shrink_axis_mask=4,
    ),
    *rows("DYNAMIC_UPDATE_SLICE", X(4, 5), X(2, 2), Given([-1, 4])),
    *rows("DYNAMIC_UPDATE_SLICE", X(3, *[1] * 6, 2), X(*[1] * 8), Given([1] * 8)),
]

SEGMENTS = " ".join(f"UNSORTED_SEGMENT_{kind}" for kind in ("SUM", "PROD", "MAX", "MIN"))
INDEXING = [
    *rows("GATHER", X(4), Given([3, 0, 3])),
    *rows("GATHER", X(4), Given(2), dtype=object),
    *rows("GATHER", X(2, 4, 3), Given([[3], [0]]), axis=-2),
    *rows("GATHER", X(2, 3, 4, 2), Given([[3, 1, 1], [0, 2, 3]]), axis=2, batch_dims=1),
    *rows("GATHER", X(2, 4), Given([[3], [0]]), axis=1, batch_dims=-1),
    *rows("GATHER_ND", X(2, 3, 2), Given([[1, 2], [0, 1], [1, 0]])),
    *rows("GATHER_ND", X(2, 3), Given([1, 2])),
    *rows("EMBEDDING_LOOKUP", Given([3, 0, 3]), W(4, 2, 3)),
    *rows("SCATTER_ND", Given([[1], [3], [1]]), X(3, 2), [4, 2]),
    *rows("SPARSE_TO_DENSE", Given([[0, 1, 0, 0], [1, 2, 0, 1]]), [2, 3, 1, 2], X(2), X()),
    *rows("SPARSE_TO_DENSE", Given([0, 3]), [5], X(), X()),
    *rows("ONE_HOT", Given([[0, -1], [2, 7]]), 3, X(), X(), axis=1),
    *rows("ONE_HOT", Given([0, 2]), Given(3), X(), X(), axis=-1),
    *rows("WHERE", Given([[0, 1, 2], [3, 0, 0]], None)),
    *rows("MATRIX_DIAG", X(2, 3)),
    *rows("MATRIX_SET_DIAG", X(2, 3, 4), X(2, 3)),
    *rows("SEGMENT_SUM", X(4, 2), Given([0, 0, 1, 2])),
    *rows(SEGMENTS, X(4, 2), Given([2, -1, 0, 2]), 4),
]

REDUCERS = "SUM MEAN REDUCE_PROD REDUCE_MAX REDUCE_MIN"
REDUCTIONS = [
    *rows(REDUCERS, X(2, 5, 3), [0, -1]),
    *rows(REDUCERS, X(2, 5, 3), [1, 1], keep_dims=True),
    *rows(REDUCERS, X(2, 5, 3), Given([1])),
    *rows(REDUCERS, X(2, 3), np.zeros(0, I32)),
    *rows("SUM REDUCE_PROD", X(2, 0), [1]),
    *rows("SUM MEAN", X(2, 30, 20, 16), [1, 2]),
    *rows("SUM MEAN", X(2, 30, 20, 16), [3], keep_dims=True),
    *rows("REDUCE_ANY REDUCE_ALL", X(9, 2), [1], dtype=bool),
    *rows("ARG_MAX ARG_MIN", X(3, 20), -1, output_type=I64),
    *rows("ARG_MAX ARG_MIN", X(3, 20), [0], output_type=I32),
    *rows("CUMSUM", X(3, 4), -1),
    *rows("CUMSUM", X(3, 4), 0, exclusive=True),
    *rows("CUMSUM", X(3, 4), 1, exclusive=True, reverse=True),
    *rows("TOPK_V2", X(3, 20), 6),
    *rows("TOPK_V2", X(20), Given(20)),
    *rows("UNIQUE", Given([4, 1, 4, 0, 1, 7], None), idx_out_type=I64),
    *rows("SOFTMAX", X(2, 3, 7), beta=0.5),
    *rows("LOG_SOFTMAX L2_NORMALIZATION", X(2, 1, 3, 7)),
    *rows("L2_NORMALIZATION", X(2, 7, low=-1e-8, high=1e-8)),
    *rows("LOCAL_RESPONSE_NORMALIZATION", X(1, 2, 3, 7), radius=2, bias=1.5, alpha=0.1, beta=0.7),
    *rows("RFFT2D", X(2, 3, 10), [4, 8]),
]


def _windows(padding, height, width):
    steps = {"padding": padding, "stride_h": height, "stride_w": width}
    dilated = steps | {"dilation_h_factor": 2, "dilation_w_factor": 3}
    clipped = steps | {"fused_activation_function": "RELU6"}
    pools = "MAX_POOL_2D AVERAGE_POOL_2D L2_POOL_2D"
    image, volume = X(2, 8, 9, 4), X(2, 5, 8, 9, 2)
    # The sizes that a 3 by 2 window leaves of the image.
    left = (8, 9) if padding == "SAME" else (6, 8)
    small = (-(-left[0] // height), -(-left[1] // width), 3)
    depth = 3 if padding == "SAME" else 2
    return [
        *rows("CONV_2D", image, W(5, 3, 2, 4), W(5), **clipped),
        *rows("CONV_2D", image, X(5, 3, 2, 4), X(5), **dilated),
        *rows("CONV_2D", image, W(5, 1, 1, 4), W(5), **steps),
        *rows("CONV_2D", image, W(6, 2, 2, 2), W(6), **steps),
        *rows("CONV_2D", X(1, 90, 70, 16), W(8, 3, 3, 16), W(8), **steps),
        *rows("DEPTHWISE_CONV_2D", image, W(1, 3, 2, 4), W(4), depth_multiplier=1, **clipped),
        *rows("DEPTHWISE_CONV_2D", image, X(1, 3, 2, 8), W(8), depth_multiplier=2, **dilated),
        *rows(
            "DEPTHWISE_CONV_2D",
            X(1, 90, 70, 16),
            W(1, 5, 5, 16),
            W(16),
            depth_multiplier=1,
            **steps,
        ),
        *rows("CONV_3D", volume, W(2, 3, 2, 2, 3), W(3), stride_d=2, **dilated),
        *rows("TRANSPOSE_CONV", [2, 8, 9, 4], W(4, 3, 2, 3), X(2, *small), W(4), **clipped),
        *rows("TRANSPOSE_CONV", Given([2, 8, 9, 4]), W(4, 3, 2, 3), X(2, *small), **steps),
        *rows(
            "CONV_3D_TRANSPOSE",
            *([2, 5, 8, 9, 4], W(2, 3, 2, 4, 3), X(2, depth, *small), W(4)),
            **{"stride_d": 2, **steps},
        ),
        *rows(pools, image, filter_height=3, filter_width=2, **steps),
        *rows(pools, image, filter_height=1, filter_width=1, **clipped),
        *rows(pools, image, filter_height=8, filter_width=9, **steps),
    ]


def _resizes(**options):
    ops, sizes = "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", ([13, 4], [1, 14], Given([9, 3]))
    return [row for size in sizes for row in rows(ops, X(2, 6, 7, 3), size, **options)]


LAYERS = [
    *rows("FULLY_CONNECTED", X(2, 3, 4), W(5, 4), W(5), keep_num_dims=True),
    *rows("FULLY_CONNECTED", X(2, 3, 4), W(5, 6), None, fused_activation_function="RELU"),
    *rows("FULLY_CONNECTED", X(1, 4), X(5, 4)),
    # Weights in several panels, with a last one that is not full, and rows in several blocks.
    *rows("FULLY_CONNECTED", X(50, 700), W(150, 700), W(150)),
    *rows("CONV_2D", X(3, 8, 8, 80), W(100, 3, 3, 80), W(100), stride_h=1, stride_w=1),
    *rows("FULLY_CONNECTED", X(300, 260), W(256, 260), None),
    *rows("BATCH_MATMUL", X(2, 1, 3, 4, 5), X(2, 1, 5, 2)),
    *rows("BATCH_MATMUL", X(2, 5, 4), W(3, 5), adj_x=True, adj_y=True),
    *rows("BATCH_MATMUL", X(2, 4, 5), W(5, 3)),
    *_windows("SAME", 1, 1),
    *_windows("SAME", 2, 3),
    *_windows("VALID", 1, 1),
    *_windows("VALID", 3, 2),
    *_resizes(),
    *_resizes(align_corners=True),
    *_resizes(half_pixel_centers=True),
]

BOXES = (X(40, 4), X(40))
SUPPRESSION = [
    *rows("NON_MAX_SUPPRESSION_V4", *BOXES, 30, 0.2, -3.0),
    *rows("NON_MAX_SUPPRESSION_V4", *BOXES, Given(3), 0.5, 0.0),
    *rows("NON_MAX_SUPPRESSION_V5", *BOXES, 30, 0.2, -3.0, 0.0),
    *rows("NON_MAX_SUPPRESSION_V5", *BOXES, 30, 0.6, 1.0, 0.3),
]


def _lstm(*, coupled=False, peepholes=False, projected=False, diagonal=False):
    """The 17 weights of a layer of 4 units over 3 features, and its states for 2 sequences."""
    width = 5 if projected else 4

    def gates(*shape):
        return [None if coupled else W(*shape), W(*shape), W(*shape), W(*shape)]

    recurrent = gates(4) if diagonal else gates(4, width)
    looks = gates(4)[:3] if peepholes else [None] * 3
    projection = [W(5, 4), W(5)] if projected else [None] * 2
    return [*gates(4, 3), *recurrent, *looks, *gates(4), *projection], [
        State(2, width),
        State(2, 4),
    ]


def _recurrent(time_major):
    x, extra = (X(*((6, 2) if time_major else (2, 6)), 3, low=-1, high=1) for _ in range(2))
    options = {"time_major": time_major, "fused_activation_function": "TANH"}
    clips = options | {"cell_clip": 0.6, "proj_clip": 0.9}
    plain, states = _lstm()
    rich, wide = _lstm(coupled=True, peepholes=True, projected=True)
    one, both = "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM"
    rnn = [W(4, 3), W(4, 4), W(4), State(2, 4)]
    # Unless time is the first axis, LiteRT misplaces the states of an LSTM with merged outputs.
    merged = options | {"merge_outputs": time_major}
    return [
        *rows(one, x, *plain, *states, *[None] * 4, **options),
        *rows(one, x, *rich, *wide, **clips),
        *rows(one, x, *plain, *states, *[W(4)] * 4, **options),
        *rows(
            one, x, *_lstm(diagonal=True)[0], *states, diagonal_recurrent_tensors=True, **options
        ),
        *rows(both, x, *rich * 2, *wide * 2, *[None] * 9, **clips),
        *rows(both, x, *plain * 2, *states * 2, extra, *[W(4, 3)] * 8, **merged),
        *rows(both, x, *plain * 2, *states * 2, extra, *[None] * 8, **options),
        *rows("UNIDIRECTIONAL_SEQUENCE_RNN", x, *rnn, **options),
        *rows(
            "BIDIRECTIONAL_SEQUENCE_RNN", x, *rnn * 2, *[None] * 3, merge_outputs=True, **options
        ),
        *rows("BIDIRECTIONAL_SEQUENCE_RNN", x, *rnn * 2, extra, W(4, 3), W(4, 3), **options),
    ]


RECURRENT = [
    *_recurrent(time_major=True),
    *_recurrent(time_major=False),
    *rows("LSTM", X(2, 3), *_lstm()[0], *_lstm()[1], fused_activation_function="RELU6"),
    *rows("RNN", X(2, 3), W(4, 3), W(4, 4), W(4), State(2, 4), fused_activation_function="RELU"),
    *rows("SVDF", X(2, 3), W(4, 3), W(4, 5), W(2), State(2, 20), rank=2),
]

ROWS = [
    *ELEMENTWISE,
    *SHAPES,
    *LAYOUT,
    *SLICING,
    *INDEXING,
    *REDUCTIONS,
    *LAYERS,
    *SUPPRESSION,
    *RECURRENT,
]
FIRST_ROWS = {row.op: row for row in reversed(ROWS)}
