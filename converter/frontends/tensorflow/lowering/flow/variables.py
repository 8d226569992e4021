"""Resource variables and TensorFlow 1's reference variables, which share their lowerings."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from converter.compose import indexing
from converter.compose.indexing import ROW_UPDATES, RowUpdate
from converter.compose.layout import flatten, merge_leading
from converter.errors import ConverterError
from converter.frontends.tensorflow.format import TfNode
from converter.frontends.tensorflow.lowering.edges import Edge, Refused, Variable
from converter.frontends.tensorflow.lowering.registry import all_lowerings, keywords, lowers
from converter.frontends.tensorflow.lowering.scope import Scope
from converter.ir import DType, Type, Value
from converter.ir.types import BOOL, I32
from converter.rewrite.builder import Builder

# From the builder, the node, the variable's value and the op's other inputs to its next value.
Update: TypeAlias = Callable[..., Value]

LOCKS = "use_locking"


@lowers(
    "VarHandleOp",
    "VariableV2",
    "Variable",
    limits="Frozen, unless an exported signature writes it.",
    ignores="container shared_name debug_name allowed_devices",
    takes_handles=True,
)
def variable(b: Scope, *, dtype: DType, shape: tuple[int, ...] | None, node: TfNode) -> Variable:
    model, known = b.model, b.state.variables
    is_top_level = model.graph.nodes.get(node.name) is node
    name = node.name if is_top_level else node.attrs["shared_name"] or node.name
    if name not in known:
        initial = model.variable(name)
        # The oldest op states the empty shape where it means none.
        sizes = initial.shape if initial and node.op == "Variable" else shape
        known[name] = Variable(name, Type.declared(dtype, sizes), initial, node.op != "VarHandleOp")
    return known[name]


@lowers("ReadVariableOp", takes_handles=True)
def read(b: Scope, handle: Variable) -> Value:
    return b.state.read(b, handle)


@lowers("VarIsInitializedOp", "IsVariableInitialized", forwards=True)
def is_initialized(b: Scope, handle: Variable | Refused) -> Value:
    if isinstance(handle, Refused):
        raise handle
    if handle.initial is None and handle.is_written:
        raise ConverterError("whether this variable has a value is known only at run time")
    return b.const(handle.initial is not None, BOOL)


@lowers("VariableShape", takes_handles=True)
def shape_of(b: Scope, handle: Variable, *, out_type: DType) -> Value:
    return b.SHAPE(b.tensor(handle), out_type=out_type)


@lowers("ResourceGather", ignores="validate_indices", takes_handles=True)
def gather(b: Scope, handle: Variable, indices: Edge, *, batch_dims: int) -> Value:
    rows, positions = b.tensor(handle), b.tensor(indices)
    leading = batch_dims if batch_dims >= 0 else batch_dims + positions.rank
    return indexing.gather(b, rows, positions, leading, leading)


@lowers("ResourceGatherNd", takes_handles=True)
def gather_slices(b: Scope, handle: Variable, indices: Edge) -> Value:
    return indexing.gather_nd(b, b.tensor(handle), b.tensor(indices))


@lowers("AssignVariableOp", "Assign", ignores=f"validate_shape {LOCKS}", writes=True)
def assign(b: Scope, handle: Variable, new: Edge) -> Variable:
    b.state.write(b, handle, b.tensor(new))
    return handle


def _updates(update: Update, *ops: str, ignores: str = LOCKS) -> None:
    @lowers(*ops, ignores=ignores, writes=True)
    def modify(b: Scope, handle: Variable, *others: Edge, node: TfNode) -> Variable:
        return assign(b, handle, update(b, node, *map(b.tensor, (handle, *others))))


def _scattering_rows(combine: RowUpdate) -> Update:
    def update(b: Scope, node: TfNode, old: Value, indices: Value, rows: Value) -> Value:
        row = b.dims(old)[1:]
        rows = merge_leading(b, b.broadcast_to(rows, [*b.dims(indices), *row]), indices.rank)
        return combine(b, old, b.cast(flatten(b, indices), I32), rows)

    return update


def _like(op: str) -> Update:
    """The update that an op on tensors computes, given the attributes of its twin on variables."""

    def update(b: Scope, node: TfNode, *values: Value) -> Value:
        function: Update = all_lowerings()[op].function
        return function(b, *values, **keywords(function, node))

    return update


def _scaling_rows(op: str) -> RowUpdate:
    def update(b: Builder, x: Value, rows: Value, factors: Value) -> Value:
        return b.emit(op, x, b.UNSORTED_SEGMENT_PROD(factors, rows, b.dim(x, 0)))

    return update


_updates(lambda b, _, old, x: b.ADD(old, x), "AssignAddVariableOp", "AssignAdd")
_updates(lambda b, _, old, x: b.SUB(old, x), "AssignSubVariableOp", "AssignSub")
_updates(
    _like("TensorStridedSliceUpdate"),
    "ResourceStridedSliceAssign",
    "StridedSliceAssign",
    ignores="begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask",
)
_SCALINGS = {"Mul": _scaling_rows("MUL"), "Div": _scaling_rows("DIV")}
for _kind, _combine in (ROW_UPDATES | _SCALINGS).items():
    _updates(_scattering_rows(_combine), f"ResourceScatter{_kind}", f"Scatter{_kind}")
for _kind in ROW_UPDATES:
    _updates(
        _like(f"TensorScatter{_kind}"),
        f"ResourceScatterNd{_kind}",
        f"ScatterNd{_kind}",
        ignores=f"{LOCKS} bad_indices_policy",
    )
