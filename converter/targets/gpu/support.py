"""Which nodes the GPU delegate takes, by its gpu_compatibility.cc and model_builder.cc."""

from __future__ import annotations

from collections import defaultdict

from converter.errors import listing
from converter.ir import Node, Program, Value
from converter.ir.types import BOOL, F16, F32, I8, I32, U8, dtype_name
from converter.ops import SPECS, Trait
from converter.ops.versions import rank_of
from converter.tflite.versions import version_of

MOST_AXES = 4
COMPARISONS = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")

_ANY_VERSION = 99
# Ops by the newest version that the delegate takes.
_OPS_BY_VERSION = {
    1: "PRELU RESHAPE SELECT_V2",
    2: f"""ABS ADD COS DIV ELU EXP FLOOR FLOOR_DIV FLOOR_MOD GELU LOG LOGISTIC MAXIMUM MINIMUM NEG
        POW RSQRT SIGN SIN SQRT SQUARE SQUARED_DIFFERENCE SUB TANH {" ".join(COMPARISONS)}
        AVERAGE_POOL_2D MAX_POOL_2D CONCATENATION MIRROR_PAD PAD PADV2 QUANTIZE SLICE SOFTMAX
        LEAKY_RELU RELU RELU6 RELU_N1_TO_1 SPACE_TO_DEPTH""",
    3: "DEQUANTIZE MUL RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR TRANSPOSE_CONV",
    4: "STRIDED_SLICE TRANSPOSE",
    6: "CONV_2D DEPTHWISE_CONV_2D",
    9: "FULLY_CONNECTED",
    _ANY_VERSION: """BATCH_MATMUL CAST CUMSUM DEPTH_TO_SPACE GATHER HARD_SWISH MEAN PACK REDUCE_MAX
        REDUCE_MIN REDUCE_PROD SPLIT SPLIT_V SUM TILE""",
}
OPS = {op: version for version, ops in _OPS_BY_VERSION.items() for op in ops.split()}
# Ops that also take computed tensors of other types than floats.
_OTHER_TYPES = {
    "CAST": {BOOL, I32},
    "GATHER": {I32},
    "SELECT_V2": {BOOL},
}
_CASTS = {(BOOL, F32), (F32, BOOL), (F32, I32), (I32, F32)}


def is_static(node: Node) -> bool:
    return all(value.type.is_static for value in (*node.operands, *node.outputs))


def is_within_reach(node: Node) -> bool:
    """Whether the shapes are such as the delegate takes."""
    return is_static(node) and rank_of(node) <= MOST_AXES


def obstacle(node: Node) -> str | None:
    """Why the node stays on the CPU."""
    return refusal(node) or _unfit_operands(node) or _unfit_neighbours(node)


def refusal(node: Node) -> str | None:
    """Why the delegate has no kernel for the node, whatever surrounds it."""
    if node.op not in OPS:
        return "the GPU delegate has no such op"
    if rank_of(node) > MOST_AXES:
        return f"the GPU delegate takes {MOST_AXES} axes at most"
    for value in (*node.operands, *node.outputs):
        if not (value.constant or _takes_type(node, value)):
            return f"the GPU delegate does not take it on {dtype_name(value.dtype)}"
        if value.type.quantization and value.type.quantization.bits == 4:
            return "the GPU delegate does not take 4-bit weights"
    if node.op == "CAST" and (node.operands[0].dtype, node.out.dtype) not in _CASTS:
        return "the GPU delegate casts only between float32 and int32 or bool"
    if version_of(node) > OPS[node.op]:
        return f"the GPU delegate takes it only up to version {OPS[node.op]}"
    return None


def loss_to_cpu(node: Node) -> str | None:
    """Why a quantized node would stay on the CPU, where the float op that it stands for may not."""
    return refusal(node) if node.op in OPS or node.op == "EMBEDDING_LOOKUP" else None


def _takes_type(node: Node, value: Value) -> bool:
    if value.type.quantization:
        return value.dtype in (I8, U8)
    if value.producer is node and node.op != "CAST":
        return value.dtype in (F32, F16) or node.op in COMPARISONS
    return value.dtype in {F32, F16, *_OTHER_TYPES.get(node.op, ())}


def _unfit_operands(node: Node) -> str | None:
    spec, first = SPECS[node.op], node.operands[0]
    is_stored = [not x or _is_stored(x) for x in node.inputs]
    if node.op == "GATHER":
        return None if len(node.operands[1].type.dims or ()) == 1 else "its indices are not a list"
    if node.op == "SELECT_V2":
        return "its condition is a constant" if first.constant else None
    if node.op == "BATCH_MATMUL" and (is_stored[0] or (is_stored[1] and node.operands[1].rank > 2)):
        return "it multiplies by a batch of constant matrices"
    if node.op in ("PRELU", "PADV2") and not all(is_stored[1:]):
        return "its parameters are computed at run time"
    if spec.channel_axis is not None and is_stored.count(False) > 2:
        return "its weights and its bias are both computed at run time"
    data = spec.data_positions(node)
    if not all(stored for position, stored in enumerate(is_stored) if position not in data):
        return "its sizes or axes are computed at run time"
    is_binary = spec.has(Trait.ELEMENTWISE) and len(node.inputs) == 2
    if is_binary and first is node.inputs[1] and node.op not in ("ADD", "MUL"):
        return "it reads one tensor twice"
    return None


def _is_stored(value: Value) -> bool:
    """The delegate expands quantized and float16 weights as it loads them."""
    source = value.producer
    return bool(
        value.constant or (source and source.op == "DEQUANTIZE" and source.operands[0].constant)
    )


def _unfit_neighbours(node: Node) -> str | None:
    """Booleans live only between a comparison and the one op that turns them into floats."""
    if node.op in COMPARISONS:
        user, *others = node.out.users or [node]
        if others or user.op not in ("CAST", "SELECT_V2") or user.out.dtype != F32:
            return "the GPU delegate compares only for a select or a cast to float32"
    if node.op == "CAST" and node.operands[0].dtype == BOOL:
        (x,) = node.operands
        if not x.producer or len(x.uses) != 1 or len(node.out.uses) != 1:
            return "the GPU delegate casts booleans only between two single ops"
    return None


def check(program: Program) -> None:
    """Name what stays on the CPU."""
    sources: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for signature in program.signatures:
        for node in signature.graph.nodes:
            if not is_static(node):
                program.warn(
                    f"the GPU delegate will refuse signature {signature.key}, since the shape of "
                    f"{node.source} ({node.op}) depends on the data. "
                    "Cut the graph ahead of it with --output-tensor."
                )
                break
            if reason := obstacle(node):
                sources[node.op, reason][node.source] = None
    for (op, reason), names in sources.items():
        program.warn(f"{op} stays on the CPU, since {reason}: {listing(names, 4)}.")
