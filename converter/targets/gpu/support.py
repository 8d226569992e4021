"""Which nodes the accelerator takes, as read in its model builder and seen on LiteRT 2.4.1."""

from __future__ import annotations

from converter.ir import DType, Node, Value
from converter.ir.types import BOOL, F16, F32, I8, I16, I32, U8, U16, U32, dtype_name
from converter.ops import SPECS, Trait
from converter.ops.versions import rank_of
from converter.targets.target import Obstacle
from converter.tflite.versions import version_of

MOST_AXES = 4
COMPARISONS = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")

# It takes 8-bit integers wherever it takes floats, since they might be quantized.
_FLOATS = {F16, F32, I8, U8}
_SIGNED = {*_FLOATS, I16, I32}
_ALL = {*_SIGNED, U16, U32, BOOL}
# Ops by the types of the tensors that they may compute on.
_KERNELS: list[tuple[set[DType], str]] = [
    (_FLOATS, "CEIL ELU EXP FLOOR GELU HARD_SWISH LOG LOGISTIC POW ROUND RSQRT SQRT SQUARE TANH"),
    (_FLOATS, "LEAKY_RELU PRELU RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 SOFTMAX SQUARED_DIFFERENCE"),
    (_FLOATS, "BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV"),
    (_FLOATS, "AVERAGE_POOL_2D MAX_POOL_2D RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR MEAN CUMSUM"),
    (_FLOATS, "DEPTH_TO_SPACE SPACE_TO_DEPTH MIRROR_PAD SPLIT SPLIT_V UNPACK QUANTIZE DEQUANTIZE"),
    ({*_FLOATS, I32}, "ARG_MAX EMBEDDING_LOOKUP TOPK_V2"),
    (_SIGNED, "ABS ADD ATAN2 COS DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM MUL NEG RIGHT_SHIFT"),
    (_SIGNED, "SIGN SIN SUB SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD TILE"),
    ({BOOL}, "LOGICAL_AND LOGICAL_NOT LOGICAL_OR REDUCE_ALL REDUCE_ANY"),
    (_ALL, "BITCAST CAST CONCATENATION DYNAMIC_UPDATE_SLICE GATHER PACK PAD PADV2 RESHAPE"),
    (_ALL, f"REVERSE_V2 SELECT SELECT_V2 SLICE STRIDED_SLICE TRANSPOSE {' '.join(COMPARISONS)}"),
]
OPS = {op: dtypes for dtypes, ops in _KERNELS for op in ops.split()}
# The newest version that it takes, where we may write a newer one.
_VERSIONS = {
    **dict.fromkeys([op for op in OPS if SPECS[op].has(Trait.ELEMENTWISE | Trait.POOL)], 2),
    **dict.fromkeys(["PRELU", "RESHAPE", "SELECT_V2", "SELECT", "TOPK_V2"], 1),
    **dict.fromkeys(["SPACE_TO_DEPTH", "STRIDED_SLICE"], 2),
    **dict.fromkeys(["DEQUANTIZE", "FLOOR_DIV", "GELU", "TRANSPOSE_CONV"], 3),
    **dict.fromkeys(["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"], 3),
    **dict.fromkeys(["MAXIMUM", "MINIMUM"], 4),
    **dict.fromkeys(["ABS", "PAD", "PADV2"], 5),
    **dict.fromkeys(["ADD", "CAST", "CONV_2D", "DEPTHWISE_CONV_2D"], 6),
    "MUL": 8,
    "FULLY_CONNECTED": 14,
}
# These also take a constant for each of their data operands.
_JOINING = ("CONCATENATION", "GATHER", "PACK", "SELECT", "SELECT_V2", "EMBEDDING_LOOKUP")
_STATE = ("CALL_ONCE", "VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE")
_CUT = "cut it off with --input-tensor or --output-tensor and compute it in the app."


def is_static(node: Node) -> bool:
    return all(value.type.is_static for value in (*node.operands, *node.outputs))


def is_within_reach(node: Node) -> bool:
    """Whether the shapes are such as the accelerator takes."""
    return is_static(node) and rank_of(node) <= MOST_AXES


def obstacle(node: Node) -> Obstacle | None:
    """Why the node stays on the CPU."""
    if found := refusal(node):
        return found
    reason = _unfit_operands(node)
    return Obstacle(reason, f"Change that in the model, or {_CUT}") if reason else None


def refusal(node: Node) -> Obstacle | None:
    """Why there is no kernel for the node, wherever its operands come from."""
    if node.op not in OPS:
        return Obstacle("the GPU delegate has no such op", f"{_instead(node)}, or {_CUT}")
    if rank_of(node) > MOST_AXES:
        return Obstacle(
            f"the GPU delegate takes {MOST_AXES} axes at most",
            f"Merge some of its axes in the model, or {_CUT}",
        )
    is_quantized = any(x.type.quantization for x in (*node.operands, *node.outputs))
    requantize = "Quantize to float16, or leave it out with --keep-float."
    if (dtype := refused_dtype(node)) is not None:
        taken = " or ".join(dtype_name(x) for x in (F32, I32) if x in OPS[node.op]) or "bool"
        return Obstacle(
            f"the GPU delegate does not take it on {dtype_name(dtype)}",
            requantize if is_quantized else f"Use {taken} there in the model, or {_CUT}",
        )
    if any(x.type.quantization and x.type.quantization.bits == 4 for x in node.operands):
        return Obstacle("the GPU delegate does not take 4-bit weights", requantize)
    if version_of(node) > _VERSIONS.get(node.op, version_of(node)):
        return Obstacle(
            f"the GPU delegate takes it only up to version {_VERSIONS[node.op]}",
            requantize if is_quantized else f"Give it plain float32 operands, or {_CUT}",
        )
    return None


def _instead(node: Node) -> str:
    if node.op == "WHILE":
        return "Give the loop a fixed number of steps, so that it is unrolled"
    if node.op == "IF":
        return "Compute both branches and select between their results"
    if node.op in _STATE:
        return "Pass the state as an input and an output"
    return "Compute it with other ops in the model"


def refused_dtype(node: Node) -> DType | None:
    computed = (x for x in (*node.operands, *node.outputs) if not x.constant)
    return next((x.dtype for x in computed if not _takes(node.op, x)), None)


def _takes(op: str, value: Value) -> bool:
    return value.dtype in ((I8, U8) if value.type.quantization else OPS.get(op, ()))


def loss_to_cpu(node: Node) -> str | None:
    """Why a quantized node would stay on the CPU, where the float op that it stands for may not."""
    found = refusal(node) if node.op in OPS else None
    return found.reason if found else None


def _unfit_operands(node: Node) -> str | None:
    spec = SPECS[node.op]
    stored = [not x or is_stored(x) for x in node.inputs]
    if all(stored):
        return None if node.op == "DEQUANTIZE" else "all of its operands are constants"
    if node.op == "GATHER" and node.operands[1].rank != 1:
        return "its indices are not a list"
    if node.op == "GATHER" and stored[0] and not node.operands[0].constant:
        return "its table is stored as float16"
    if node.op in _JOINING or node.op == "DYNAMIC_UPDATE_SLICE":
        return None
    if node.op == "TRANSPOSE" and node.out.rank < 2:
        return "it has a single axis"
    if spec.weights and stored[spec.input]:
        return "its input is a constant"
    if node.op in ("PRELU", "PADV2") and not all(stored[1:]):
        return "its parameters are computed at run time"
    if spec.channel_axis is not None and stored.count(False) > 2:
        return "its weights and its bias are both computed at run time"
    data = spec.data_positions(node)
    if not all(each for position, each in enumerate(stored) if position not in data):
        return "its sizes or axes are computed at run time"
    is_binary = spec.has(Trait.ELEMENTWISE) and len(node.inputs) == 2
    if is_binary and any(map(_is_unread_constant, node.operands)):
        return "its constant is neither a float nor an int32"
    if is_binary and node.inputs[0] is node.inputs[1] and node.op not in ("ADD", "MUL"):
        return "it reads one tensor twice"
    return None


def _is_unread_constant(x: Value) -> bool:
    return bool(x.constant) and x.dtype not in (F16, F32, I32) and not x.type.quantization


def is_stored(value: Value) -> bool:
    """Float16 weights are expanded as they are loaded, and integers by an op of their own."""
    source = value.producer
    stored = source.operands[0] if source and source.op == "DEQUANTIZE" else value
    return bool(value.constant or (stored.constant and stored.dtype == F16))
