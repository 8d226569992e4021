"""TFLite Micro's kernels, as measured on the `tflite-micro` package."""

from __future__ import annotations

from converter.errors import ConverterError
from converter.ir import DType, Node, Program
from converter.ir.graph import CUSTOM
from converter.ir.types import BOOL, F32, I8, I16, I32, RESOURCE, U8, dtype_name
from converter.limits import MAX_RANK
from converter.ops import SPECS, Trait
from converter.targets.repairs.kernels import CUT, Kernels, has_computed_sizes, typed_values
from converter.targets.repairs.missing_kernels import check_kernels

NAME = "TFLite Micro"
# The int8 softmax aborts once its exponentials, each at most 1, add up to this.
_MOST_CLASSES = 512

_MOVED = {F32, I8, I16, I32}
_STORED = {*_MOVED, BOOL, U8, RESOURCE}
# Ops by the types that they take unquantized and, after that, quantized.
_KERNELS: list[tuple[set[DType], set[DType], str]] = [
    ({F32}, set(), "CEIL COS EXP FLOOR FLOOR_DIV FLOOR_MOD L2_POOL_2D LOG NEG ROUND SIN SQRT"),
    ({F32}, set(), "ADD_N CUMSUM SQUARE"),
    ({F32}, {I8}, "ELU HARD_SWISH L2_NORMALIZATION LOG_SOFTMAX PRELU EMBEDDING_LOOKUP"),
    ({F32}, {I8}, "RESIZE_BILINEAR SVDF UNIDIRECTIONAL_SEQUENCE_LSTM"),
    ({F32}, {I8, I16}, "ABS LEAKY_RELU LOGISTIC RELU RELU6 RSQRT SOFTMAX TANH MEAN SUM"),
    ({F32}, {I8, I16}, "CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV FULLY_CONNECTED BATCH_MATMUL"),
    ({F32}, {I8, I16}, "AVERAGE_POOL_2D MAX_POOL_2D RESIZE_NEAREST_NEIGHBOR"),
    ({F32, I32}, {I8, I16}, "ADD SUB MUL"),
    ({F32, I32}, {I8}, "DIV SQUARED_DIFFERENCE LESS LESS_EQUAL GREATER GREATER_EQUAL"),
    ({F32, I32, BOOL}, {I8}, "EQUAL NOT_EQUAL"),
    ({BOOL}, set(), "LOGICAL_AND LOGICAL_OR LOGICAL_NOT REDUCE_ALL"),
    ({F32, I8}, {I8}, "ARG_MAX ARG_MIN REDUCE_MAX REDUCE_MIN GATHER GATHER_ND MIRROR_PAD"),
    ({F32, I8}, {I8}, "BATCH_TO_SPACE_ND DEPTH_TO_SPACE SPACE_TO_DEPTH"),
    ({F32, I8, I16}, {I8, I16}, "TRANSPOSE SELECT_V2"),
    ({F32, I8, I32}, {I8}, "FILL"),
    (_MOVED, {I8, I16}, "MAXIMUM MINIMUM PACK UNPACK SPLIT SPLIT_V PAD PADV2 DYNAMIC_UPDATE_SLICE"),
    ({*_MOVED, BOOL}, {I8, I16}, "CONCATENATION SLICE STRIDED_SLICE"),
    ({*_MOVED, BOOL}, set(), "CAST"),
    (_STORED, {I8, I16}, "RESHAPE BROADCAST_TO REVERSE_V2 SHAPE IF WHILE CALL_ONCE"),
    (_STORED, {I8, I16}, "VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE"),
    ({F32}, {I8, I16, U8}, "QUANTIZE DEQUANTIZE"),
]
_PLAIN = {op: dtypes for dtypes, _, ops in _KERNELS for op in ops.split()}
_QUANTIZED = {op: dtypes for _, dtypes, ops in _KERNELS for op in ops.split()}
_RANKS = {
    **dict.fromkeys(["L2_NORMALIZATION", "STRIDED_SLICE"], 4),
    **dict.fromkeys(["BATCH_MATMUL", "BROADCAST_TO", "PAD", "PADV2", "SLICE", "TRANSPOSE"], 5),
    **dict.fromkeys(["CAST", "RESHAPE", "IF", "WHILE"], MAX_RANK),
    **dict.fromkeys(["READ_VARIABLE", "ASSIGN_VARIABLE"], MAX_RANK),
}
# The resolver's methods whose names do not follow from the op's.
_METHODS = {
    "BATCH_MATMUL": "BatchMatMul",
    "CUMSUM": "CumSum",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "UnidirectionalSequenceLSTM",
    "PADV2": "PadV2",
    "TFLite_Detection_PostProcess": "DetectionPostprocess",
}


def _max_rank(op: str) -> int:
    return _RANKS.get(op, 4 if SPECS[op].has(Trait.ELEMENTWISE) else 6)


def _takes(op: str, dtype: DType) -> bool:
    return op == CUSTOM or dtype in _PLAIN.get(op, ())


KERNELS = Kernels(NAME, _takes, _max_rank)


def refusal(node: Node) -> str | None:
    """Why there is no kernel for the quantized form of a node."""
    if node.op == CUSTOM:
        is_flex = node.options["custom_code"].startswith("Flex")
        return f"{NAME} cannot run Select TF ops" if is_flex else None
    stored = [x for x in node.operands if x.constant and x.dtype != F32]
    if node.op == "DEQUANTIZE" and stored:
        return f"{NAME} would keep the expanded weights in its arena"
    quantizations = [x.type.quantization for x in stored if x.type.quantization]
    if quantizations and node.outputs and node.out.dtype == F32:
        return f"{NAME} has no float kernel for quantized weights"
    if any(each.bits == 4 for each in quantizations):
        return f"{NAME} does not take 4-bit weights"
    if node.op == "QUANTIZE" and (node.operands[0].dtype, node.out.dtype) == (F32, U8):
        return f"{NAME} does not quantize to uint8"
    if node.op == "SOFTMAX" and node.out.dtype == I8 and _classes(node) >= _MOST_CLASSES:
        return f"{NAME}'s int8 kernel aborts on {_MOST_CLASSES} classes that are about as likely"
    for value in typed_values(node):
        if value.dtype not in (_QUANTIZED if value.type.quantization else _PLAIN).get(node.op, ()):
            return f"{NAME} has no {node.op} for {dtype_name(value.dtype)}"
    return None


def _classes(node: Node) -> int:
    return (node.out.type.sizes or (1,))[-1]


def check(program: Program) -> None:
    """The arena is planned once, from the shapes in the file."""
    check_kernels(program, KERNELS, f"use --target cpu, or {CUT}")
    if any(x.type.size == 0 for x in program.signatures[0].graph.inputs):
        cause = f"an input is an empty tensor, which {NAME} cannot hold"
        raise ConverterError(cause, "Pin other sizes with --input-shape.")
    for node in program.nodes:
        is_static = all(x.type.is_static or x.dtype == RESOURCE for x in node.outputs)
        if not is_static or (node.op != "SLICE" and has_computed_sizes(node)):
            raise ConverterError(
                f"the shape of its result depends on the data, which {NAME} does not allow",
                "Cut the graph ahead of this node with --output-tensor.",
                node=node.source,
                op=node.op,
            )
        if any(x.constant and x.type.size == 0 for x in SPECS[node.op].data_operands(node)):
            raise ConverterError(
                f"it works on an empty tensor, which {NAME} cannot hold",
                "Pin other sizes with --input-shape, or leave the output out with --output-tensor.",
                node=node.source,
                op=node.op,
            )


def resolver_method(op: str) -> str | None:
    """The method of MicroMutableOpResolver that registers a builtin or a custom op, if any."""
    if op in _METHODS:
        return f"Add{_METHODS[op]}"
    return f"Add{op.title().replace('_', '')}" if op in _PLAIN else None
