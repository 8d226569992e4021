"""The copies that keep LiteRT from using one buffer for two tensors, or sizing one too early."""

from __future__ import annotations

import itertools
from collections.abc import Callable

from converter._schema.tflite import option_defaults
from converter.ir import Graph, Node, Program, Sym, Type, Value
from converter.ir.dims import may_be_zero
from converter.ir.types import F32, I32, RESOURCE, STRING
from converter.ir.walk import reachable
from converter.ops import SPECS, Trait, is_op
from converter.ops.versions import OLD_RANK
from converter.rewrite.builder import Builder
from converter.targets.repairs.kernels import LITERT

# The kernels whose result may share an operand's buffer: unchanged, or overwriting it.
_VIEWS = {"BITCAST", "EXPAND_DIMS", "RESHAPE", "SQUEEZE"}
_OVERWRITE = {"ADD", "DIV", "DYNAMIC_UPDATE_SLICE", "MUL", "SOFTMAX", "SUB"}
_SIZED_AS_THEY_RUN = {"MULTINOMIAL", "RANGE", "SEGMENT_SUM", "UNIQUE", "WHERE"}
# The kernels whose integer operands do not decide the size of the result.
_ONLY_INDEXED = {"DYNAMIC_UPDATE_SLICE", "EMBEDDING_LOOKUP", "GATHER", "GATHER_ND"}
_FOLDING = {
    *("BROADCAST_ARGS", "CONCATENATION", "GATHER", "MUL", "RANGE", "REDUCE_PROD", "RESHAPE"),
    *("STRIDED_SLICE", "TILE"),
}
# Smaller tensors are never overwritten.
_LEAST_SHARED_BYTES = 5


def separate_outputs(program: Program) -> None:
    """Copy the outputs that need a tensor of their own."""
    for graph in dict.fromkeys(signature.graph for signature in program.signatures):
        # Each of these tensors has a name.
        _separate(program, graph, lambda position, value: not value.producer)
        b = Builder(program, graph)
        graph.outputs = [real_copy(b, x) if _may_lack_buffer(x) else x for x in graph.outputs]
    for node in list(program.nodes):
        if node.op == "WHILE":
            _separate_carried(program, node.options["body_subgraph_index"])
        elif node.op == "IF":
            for branch in node.subgraphs:
                _separate(program, branch, lambda position, value: False)


def _may_lack_buffer(x: Value) -> bool:
    """Whether the kernel allocates this result itself, and not in the arena.

    `CompiledModel` cannot put the caller's buffer there, nor Python return it when it is empty.
    """
    if not (x.producer and LITERT.takes("CAST", x.dtype)):
        return False
    return _is_sized_late(x.producer) or _is_computed_early(x)


def _is_sized_late(node: Node) -> bool:
    if node.subgraphs or node.op in _SIZED_AS_THEY_RUN:
        return True
    if node.op in ("READ_VARIABLE", "SLICE") and not (node.out.type.is_static and node.out.rank):
        return True
    if node.op == "TOPK_V2" and not node.operands[0].type.is_static:
        return True
    if node.op.startswith("UNSORTED_SEGMENT") and _may_lack_buffer(node.operands[0]):
        return True
    data = SPECS[node.op].data_positions(node)
    others = [x for position, x in enumerate(node.inputs) if x and position not in data]
    # An empty constant has no buffer, so the kernels take it for a computed tensor.
    sizes = [x for x in others if x.dtype == I32 and not (x.constant and x.type.size)]
    return bool(sizes) and node.op not in _ONLY_INDEXED


def _is_computed_early(x: Value) -> bool:
    """Several kernels work on constants and shapes already as they are prepared."""
    if x.constant or is_op(x.producer, Trait.READS_NO_DATA):
        return True
    node = x.producer
    return bool(node and node.op in _FOLDING and all(map(_is_computed_early, node.operands)))


def _separate_carried(program: Program, body: Graph) -> None:
    """Results overwrite the body's inputs one by one, so none may be another's input."""
    places = {value: position for position, value in enumerate(body.inputs)}
    _separate(program, body, lambda position, value: places.get(value, position) != position)


def _separate(program: Program, graph: Graph, needs_copy: Callable[[int, Value], bool]) -> None:
    """A repeated output always needs one, and a constant string crashes LiteRT without one."""
    b, outputs, seen = Builder(program, graph), graph.outputs, set()
    for position, value in enumerate(outputs):
        is_unsafe = value in seen or (value.constant and value.dtype == STRING)
        if value.dtype != RESOURCE and (is_unsafe or needs_copy(position, value)):
            outputs[position] = _reshaped_copy(b, value)
        seen.add(outputs[position])
    graph.outputs = outputs


def _reshaped_copy(b: Builder, x: Value) -> Value:
    """RESHAPE takes every type, and copies where its result is an output."""
    sizes = x.type.sizes
    if sizes == () and LITERT.takes("CAST", x.dtype) and not x.type.quantization:
        return real_copy(b, x)
    is_known = sizes is not None and (-1 not in sizes or (sizes.count(-1) == 1 and 0 not in sizes))
    return _idle(b, "RESHAPE", x, b.vector(sizes or ()) if is_known else b.shape(x))


def defer_branches(program: Program) -> None:
    """Hide dynamic sizes from a condition's branches, until one of them runs.

    LiteRT prepares both, and would fail on the one that is not meant for the present sizes. Only
    a batch that the condition does not test is taken to suit both.
    """
    inputs = (x for signature in program.signatures for x in signature.graph.inputs)
    batches = {x.shape[0] for x in inputs if x.type.dims}
    for node in [node for node in program.nodes if node.op == "IF"]:
        assert node.graph
        free = {dim for x in node.operands for dim in x.type.dims or () if isinstance(dim, Sym)}
        suits_both = len(free) <= 1 and free <= batches and not _tests_sizes(node)
        for position, x in enumerate(() if suits_both else node.operands[1:]):
            if not x.type.is_static:
                sizes = Builder.at(program, node).shape(x)
                node.graph.set_inputs(node, [*node.inputs, sizes])
                for branch in node.subgraphs:
                    _resize_input(program, branch, position, Value(sizes.type))


def keep_branches_unequal(program: Program) -> None:
    """Give branches a result of different sizes, if only some calls would give them one.

    While all sizes agree, LiteRT lends a branch the caller's buffers, and it never takes them back.
    """
    for node in [node for node in program.nodes if node.op == "IF"]:
        pairs = zip(*([x.type for x in branch.outputs] for branch in node.subgraphs), strict=True)
        unlike = [(x, y) for x, y in pairs if x.dims is None or x.dims != y.dims]
        if unlike and not any(x.is_static and y.is_static for x, y in unlike):
            for length, branch in enumerate(node.subgraphs, 1):
                branch.outputs = [*branch.outputs, Builder(program, branch).const([0] * length)]
            node.set_outputs([*node.outputs, Value(Type(I32, (Sym(),)))])


def _tests_sizes(node: Node) -> bool:
    """Whether the condition is computed from a shape, by way of scalars and vectors of sizes."""
    sources = reachable(node.operands[:1], _small_operands)
    return any(x.producer and x.producer.op == "SHAPE" for x in sources)


def _small_operands(value: Value) -> list[Value]:
    operands = value.producer.operands if value.producer else ()
    return [x for x in operands if len(x.type.dims or ()) <= 1]


def _resize_input(program: Program, branch: Graph, position: int, sizes: Value) -> None:
    branch.inputs.append(sizes)
    used = branch.inputs[position]
    if used.uses:
        branch.inputs[position] = given = Value(used.type)
        b = Builder(program, branch, next(iter(branch.nodes), None))
        branch.replace_uses(used, _idle(b, "RESHAPE", given, sizes))


def protect_empty_broadcasts(program: Program) -> None:
    """Copy a table such as `positions[:length]` that is broadcast over a batch, and may be empty.

    The kernels take rows of no elements for rows of one, unless the table has no buffer. It has
    none only in the arena.
    """
    copies: dict[Value, Value] = {}
    for node in [node for node in program.nodes if node.op in ("ADD", "MUL", "PRELU")]:
        assert node.graph
        for position, (x, other) in enumerate(itertools.permutations(node.operands)):
            if _repeats_empty_rows(x.type, other.type) and _is_outside_arena(program, x):
                if x not in copies:
                    copies[x] = real_copy(Builder.at(program, node), x)
                node.graph.set_input(node, position, copies[x])


def _is_outside_arena(program: Program, x: Value) -> bool:
    """The inputs of a loop's or a branch's graph are too."""
    if x.producer:
        return _is_sized_late(x.producer)
    return not any(x in signature.graph.inputs for signature in program.signatures)


def _repeats_empty_rows(table: Type, other: Type) -> bool:
    if table.dims is None or other.dims is None or not (table.dtype == F32 or table.quantization):
        return False
    may_be_empty = False
    for own, theirs in itertools.zip_longest(table.dims[::-1], other.dims[::-1], fillvalue=1):
        if (own == 1) != (theirs == 1):
            return may_be_empty and own == 1
        may_be_empty |= may_be_zero(own)
    return False


def protect_shared_buffers(program: Program) -> None:
    """Copy a view that an op would overwrite while the viewed tensor is still needed.

    LiteRT's planner checks that the view and the buffer's first owner have one user each, and
    overlooks the tensors between them.
    """
    for graph in program.graphs:
        for node in graph.nodes:
            for position, x in enumerate(node.inputs if node.op in _OVERWRITE else ()):
                if x and _may_be_overwritten(x, node) and _hides_needed_tensor(x):
                    graph.set_input(node, position, real_copy(Builder.at(program, node), x))


def _may_be_overwritten(x: Value, node: Node) -> bool:
    size = x.type.size
    if size is not None and size * x.dtype.itemsize < _LEAST_SHARED_BYTES:
        return False
    return len(x.uses) == 1 and (size is None or node.out.type.size in (size, None))


def _hides_needed_tensor(x: Value) -> bool:
    while x.producer and x.producer.op in _VIEWS:
        x = x.producer.operands[0]
        if len(x.uses) > 1 and x.producer and x.producer.op in _VIEWS | _OVERWRITE:
            return True
    return False


def real_copy(b: Builder, x: Value) -> Value:
    """Delegates take the transpose, and the cast takes the other types and ranks."""
    most = LITERT.max_rank("TRANSPOSE") if x.type.quantization else OLD_RANK
    if x.type.dims and x.rank <= most and (x.type.quantization or (x.dtype == F32 and x.rank > 1)):
        return _idle(b, "TRANSPOSE", x, b.const(list(range(x.rank))))
    return _idle(b, "CAST", x, in_data_type=x.dtype, out_data_type=x.dtype)


def sliced_copy(b: Builder, x: Value) -> Value:
    if x.rank > OLD_RANK:
        return _reshaped_copy(b, x)
    zeros, ones, whole = b.const([0] * x.rank), b.const([1] * x.rank), 2**x.rank - 1
    return _idle(b, "STRIDED_SLICE", x, zeros, zeros, ones, begin_mask=whole, end_mask=whole)


def _idle(b: Builder, op: str, x: Value, *others: Value, **options: object) -> Value:
    """An op that changes nothing, which the builder would fold or skip."""
    node = Node(op, [x, *others], [Value(x.type)], {**option_defaults(op), **options}, b.source)
    b.graph.insert(node, b.before)
    return node.out
