"""Computing only the part of a tensor that is read, such as one token or every other pixel."""

from __future__ import annotations

from typing import NamedTuple

from converter.ir import Node, Value
from converter.ops import Trait, is_op
from converter.optimize.layers import has_constant_parameters
from converter.optimize.queries import is_float, nearby, size_of
from converter.optimize.reshapes import has_constant_shape, reshape_to
from converter.optimize.windows import CONVOLUTIONS, strides_of, window_of
from converter.rewrite.builder import Builder
from converter.rewrite.patterns import Decline, Op, Rewrite, rule

_HOISTED_OVER = Trait.ELEMENTWISE | Trait.REDUCTION


class Part(NamedTuple):
    """The indices that are read along each axis that is not read whole."""

    indices: dict[int, range]

    def steps(self, x: Value) -> tuple[int, int] | None:
        """The strides, if this is every nth row and column of an image."""
        if x.rank != 4 or not self.indices.keys() <= {1, 2}:
            return None
        if any(
            each != range(0, size_of(x, axis), each.step) for axis, each in self.indices.items()
        ):
            return None
        rows, columns = (self.indices.get(axis, range(0)).step for axis in (1, 2))
        return rows, columns


def part_read_by(user: Node, x: Value) -> Part | None:
    slices = _slices_of(user) if user.inputs[0] is x else None
    if slices is None:
        return None
    indices = {}
    for axis, each in slices.items():
        size = size_of(x, axis)
        if size < 0 and each != slice(None, None, 1):
            return None
        if size >= 0 and range(size)[each] != range(size):
            indices[axis] = range(size)[each]
    return Part(indices) if indices and all(indices.values()) else None


def _slices_of(user: Node) -> dict[int, slice] | None:
    if user.op in CONVOLUTIONS and has_constant_parameters(user) and window_of(user) == (1, 1):
        return {axis: slice(None, None, step) for axis, step in enumerate(strides_of(user), 1)}
    if not all(value.constant for value in user.operands[1:]):
        return None
    if user.op == "SLICE":
        spans = zip(*(value.ints() for value in user.operands[1:]), strict=True)
        return {
            axis: slice(start or None, None if size < 0 else start + size, 1)
            for axis, (start, size) in enumerate(spans)
        }
    if user.op != "STRIDED_SLICE":
        return None
    options = user.options
    if options["ellipsis_mask"] or options["new_axis_mask"] or options.get("offset"):
        return None
    slices = {}
    bounds = zip(*(value.ints() for value in user.operands[1:]), strict=True)
    for axis, (start, stop, step) in enumerate(bounds):
        whole_start, whole_stop, shrinks = (
            options[f"{kind}_mask"] >> axis & 1 for kind in ("begin", "end", "shrink_axis")
        )
        if step < 1 or (shrinks and whole_start):
            return None
        if shrinks:
            slices[axis] = slice(start, start + 1 or None, 1)
        else:
            slices[axis] = slice(None if whole_start else start, None if whole_stop else stop, step)
    return slices


@rule(Op(_HOISTED_OVER, activated=True), Op(("FULLY_CONNECTED", *CONVOLUTIONS), activated=True))
def compute_only_what_is_read(b: Builder, node: Node) -> Rewrite:
    out = node.out
    if not (is_float(out) and out.uses):
        return None
    part = part_read_by(next(iter(out.uses))[0], out)
    if part is None or not _follows_layer(node):
        return None
    if any(part_read_by(user, out) != part for user in out.users):
        return Decline("its users read different parts")
    if all(2 * len(each) > size_of(out, axis) + 1 for axis, each in part.indices.items()):
        return Decline("most of the result is read")
    if not all(user.op in CONVOLUTIONS or has_constant_shape(user.out.type) for user in out.users):
        return None
    result = _compute_part(b, node, part)
    if result is None:
        return Decline("the part depends on all of the operand")
    return {user: [_read_whole(b, user, result)] for user in out.users}


def _follows_layer(node: Node) -> bool:
    """Slicing costs about as much as an elementwise op, so only a layer makes it pay."""

    def sources(each: Node) -> list[Node]:
        producers = [x.producer for x in each.operands if x.producer]
        return producers if is_op(each, _HOISTED_OVER) else []

    return any(is_op(each, Trait.AFFINE) for each in nearby([node], sources))


def _compute_part(b: Builder, node: Node, part: Part) -> Value | None:
    x, rank = node.operands[0], node.out.rank
    if any(value.type.dims is None for value in node.operands):
        return None
    if node.op in CONVOLUTIONS:
        return _strided(b, node, part)
    if is_op(node, Trait.ELEMENTWISE):
        operands = [_cut(b, value, part, rank) for value in node.operands]
        return None if None in operands else b.like(node, *operands)
    is_dense = node.op == "FULLY_CONNECTED"
    if x.rank != rank or (
        is_dense and (rank - 1 in part.indices or x.shape[:-1] != node.out.shape[:-1])
    ):
        return None
    if not (is_dense or node.operands[1].constant):
        return None
    cut = _cut(b, x, part, rank)
    return cut and b.like(node, cut, *node.inputs[1:])


def _cut(b: Builder, x: Value, part: Part, rank: int) -> Value | None:
    """The part of an operand that is broadcast to this rank."""
    missing = rank - x.rank
    cuts = {
        axis - missing: each
        for axis, each in part.indices.items()
        if axis >= missing and x.shape[axis - missing] != 1
    }
    if any(size_of(x, axis) < 0 for axis in cuts):
        return None
    if not cuts:
        return x
    ranges = [cuts.get(axis, range(0)) for axis in range(x.rank)]
    whole = sum(1 << axis for axis in range(x.rank) if axis not in cuts)
    starts, stops, steps = zip(*((r.start, r.stop, r.step) for r in ranges), strict=True)
    return b.STRIDED_SLICE(x, starts, stops, steps, begin_mask=whole, end_mask=whole)


def _strided(b: Builder, conv: Node, part: Part) -> Value | None:
    x, steps = conv.operands[0], part.steps(conv.out)
    if steps is None or strides_of(conv) != (1, 1) or not has_constant_parameters(conv):
        return None
    if (conv.options["dilation_h_factor"], conv.options["dilation_w_factor"]) != (1, 1):
        return None
    taps = [size_of(conv.operands[1], axis) for axis in (1, 2)]
    if conv.options["padding"] == "SAME" and taps != [1, 1]:
        x = b.PAD(x, [[0, 0], *([(each - 1) // 2, each // 2] for each in taps), [0, 0]])
    return b.like(conv, x, *conv.inputs[1:], padding="VALID", stride_h=steps[0], stride_w=steps[1])


def _read_whole(b: Builder, user: Node, part: Value) -> Value:
    if user.op not in CONVOLUTIONS:
        return reshape_to(b, part, user.out.type)
    b.source = user.source
    return b.like(user, part, *user.inputs[1:], stride_h=1, stride_w=1)


@rule(Op("DYNAMIC_UPDATE_SLICE", "x"))
def join_written_rows(b: Builder, node: Node, x: Value) -> Rewrite:
    """An unrolled scan writes each row of its result in turn, and each write copies all."""
    if not x.type.dims or any(user.op == node.op for user in node.out.users):
        return None
    rows: dict[int, Value] = {}
    write: Node | None = node
    while write and write.op == node.op:
        buffer, row, start = write.operands
        if not start.constant or row.type.dims != (1, *x.shape[1:]):
            break
        rows.setdefault(start.ints()[0], row)
        write = buffer.producer
    if len(rows) != x.shape[0] or not rows or sorted(rows) != list(range(len(rows))):
        return Decline("not every row is written, whole and at a known place")
    return b.concat([rows[at] for at in sorted(rows)], 0)


RULES = [compute_only_what_is_read, join_written_rows]
