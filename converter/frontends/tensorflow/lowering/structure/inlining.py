"""Replacing calls by the nodes of the functions that they call."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from converter import limits
from converter.errors import ConverterError
from converter.frontends.tensorflow.format import Function, Ref, SavedModel, TfNode
from converter.frontends.tensorflow.format.graph import CALL_OPS
from converter.frontends.tensorflow.lowering.structure.calls import callee, fused_op
from converter.frontends.tensorflow.lowering.structure.nesting import FLAT_OPS, nest
from converter.frontends.tensorflow.lowering.structure.steps import FORWARD, Body, Step, order

# The attributes that name the functions of each control-flow op.
_BODY_ATTRS = {
    prefix + op: attrs
    for op, attrs in {
        "If": ("then_branch", "else_branch"),
        "Case": ("branches",),
        "While": ("cond", "body"),
    }.items()
    for prefix in ("", "Stateless")
} | {"XlaCallModule": ("function_list",)}


def too_large() -> ConverterError:
    return ConverterError(
        f"once inlined, the model exceeds the limit of {limits.MAX_INLINED_NODES:,} nodes",
        "Convert a part of it, or write repeated calls as a loop.",
    )


class Inliner:
    """Flattens parts of one model. The body of a control-flow function is made only once."""

    def __init__(self, model: SavedModel) -> None:
        self._model = model
        self._bodies: dict[str, Body] = {}
        # For each function, its nodes after inlining and the depth of the calls in it.
        self._extents: dict[str, tuple[int, int]] = {}

    def flatten(self, roots: Iterable[str], given: Collection[Ref] = ()) -> dict[str, Step]:
        """The steps of these top-level nodes and of all that they wait for."""
        nodes = self._model.graph.nodes
        top = {name: Step(name, n.op, n, n.inputs, n.controls) for name, n in nodes.items()}
        needed = order(top, roots, given)
        self._measure([step.node for step in needed], ())
        steps: dict[str, Step] = {}
        for step in needed:
            self._add(step, steps)
        return steps

    def _called(self, node: TfNode) -> list[Function]:
        if function := callee(self._model, node):
            return [] if fused_op(function) else [function]
        if node.op not in _BODY_ATTRS:
            return []
        named = [node.attrs[attr] for attr in _BODY_ATTRS[node.op]]
        refs = [ref for each in named for ref in (each if isinstance(each, list) else [each])]
        return [self._model.function(ref.name) for ref in refs]

    def _measure(self, nodes: Collection[TfNode], callers: tuple[str, ...]) -> tuple[int, int]:
        """Refuse what is too deep or too large before any of it is built."""
        size, depth = len(nodes), 0
        for node in nodes:
            for function in self._called(node):
                name = function.name
                if name in callers:
                    raise ConverterError(
                        f"the function {name} calls itself, and TFLite has no recursion",
                        "Write the recursion as a tf.while_loop.",
                        node=node.name,
                        op=node.op,
                    )
                if name not in self._extents and len(callers) < limits.MAX_NESTING:
                    self._extents[name] = self._measure(function.nodes.values(), (*callers, name))
                inner_size, inner_depth = self._extents.get(name, (0, 0))
                size, depth = size + inner_size, max(depth, inner_depth + 1)
        if len(callers) + depth > limits.MAX_NESTING:
            raise ConverterError(
                f"calls are nested deeper than the limit of {limits.MAX_NESTING}",
                "Export the model with fewer tf.functions inside one another.",
            )
        if size > limits.MAX_INLINED_NODES:
            raise too_large()
        return size, depth

    def _add(self, step: Step, steps: dict[str, Step]) -> None:
        if step.op in _BODY_ATTRS:
            step = step._replace(bodies=tuple(map(self._body, self._called(step.node))))
        elif function := callee(self._model, step.node):
            is_fused = fused_op(function)
            step = (
                step._replace(op=CALL_OPS[0]) if is_fused else self._inline(step, function, steps)
            )
        if steps.setdefault(step.name, step) is not step:
            raise ConverterError("two nodes have this name once calls are inlined", node=step.name)

    def _inline(self, call: Step, function: Function, steps: dict[str, Step]) -> Step:
        """Adds the function's steps, and returns one that stands for the call."""
        if len(call.inputs) != len(function.params):
            raise ConverterError(
                f"it passes {len(call.inputs)} arguments to {function.name}, "
                f"which takes {len(function.params)}",
                node=call.name,
                op=call.op,
            )
        # A node of the caller may lie in a name scope that is spelled like the call.
        prefix = f"{call.name}/"
        while any(prefix + name in steps for name in function.nodes):
            prefix = f"{prefix[:-1]}_/"
        arguments = dict(zip(function.params, call.inputs, strict=True))

        def moved(refs: Iterable[Ref]) -> tuple[Ref, ...]:
            return tuple([Ref(prefix + node, index) for node, index in refs])

        for name, node in function.nodes.items():
            # Every step waits for what the call waits for, if only through its inputs.
            controls = () if node.inputs else call.controls
            if node.controls:
                controls += tuple([prefix + control for control in node.controls])
            if name in arguments:
                steps[prefix + name] = Step(
                    prefix + name, FORWARD, node, (arguments[name],), controls
                )
            else:
                self._add(Step(prefix + name, node.op, node, moved(node.inputs), controls), steps)
        effects = (*call.controls, *(prefix + name for name in _effects(function)))
        return Step(call.name, FORWARD, call.node, moved(function.results), effects)

    def _body(self, function: Function) -> Body:
        if function.name not in self._bodies:
            steps: dict[str, Step] = {}
            for name, node in function.nodes.items():
                if node.op != "_Arg":
                    self._add(Step(name, node.op, node, node.inputs, node.controls), steps)
            params = [Ref(name, 0) for name in function.params]
            self._bodies[function.name] = nest(steps, params, function.results, _effects(function))
        return self._bodies[function.name]


def _effects(function: Function) -> list[str]:
    """What TensorFlow runs in a function whether or not a result needs it."""
    if any(node.op in FLAT_OPS for node in function.nodes.values()):
        # Cut from a TensorFlow 1 graph, where a node may be in a frame or a branch that is dead.
        return function.control_results
    stateful = [name for name, node in function.nodes.items() if node.is_stateful]
    return [*stateful, *function.control_results]
