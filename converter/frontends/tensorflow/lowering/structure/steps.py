"""A TensorFlow graph without calls, in the order in which it is lowered."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from converter.errors import ConverterError
from converter.frontends.tensorflow.format import Ref, TfNode
from converter.frontends.tensorflow.lowering.registry import lowering_of
from converter.ir.walk import reachable

# Each output of such a step is the input at the same position.
FORWARD = "IdentityN"
# The only edge that may close a cycle: the one back to the head of a TensorFlow 1 loop.
BACK_EDGES = ("NextIteration", "RefNextIteration")

ALIASES = ("Identity", "RefIdentity", FORWARD)
_CALLER = re.compile(r"(?<![^/])(?:Stateful)?PartitionedCall(?:_\d+)?/")


class Step(NamedTuple):
    """A node at one place of use. Its name is the path through the calls that lead there."""

    name: str
    op: str
    node: TfNode
    inputs: tuple[Ref, ...]
    controls: tuple[str, ...] = ()
    bodies: tuple[Body, ...] = ()

    def awaited(self, given: Collection[Ref] = ()) -> list[str]:
        """The names of the steps that must run first."""
        return [ref.node for ref in self.inputs if ref not in given] + list(self.controls)

    @property
    def writes(self) -> bool:
        if self.bodies:
            return any(body.writes for body in self.bodies)
        lowering = lowering_of(self.op)
        return lowering is not None and lowering.writes


Steps: TypeAlias = Mapping[str, Step]


class Body:
    """The steps that some results and the effects around them need, given some tensors."""

    def __init__(
        self, ordered: Sequence[Step], params: Sequence[Ref], results: Sequence[Ref]
    ) -> None:
        self.params = list(params)
        self.results = list(results)
        self.steps: dict[str, Step] = {}
        given = set(params)
        needed = {ref.node for ref in results if ref not in given}
        for step in reversed(ordered):
            # Whether an op without a lowering has an effect shows only once its inputs are known.
            if step.name in needed or step.writes or not lowering_of(step.op):
                self.steps[step.name] = step
                needed.update([ref.node for ref in step.inputs if ref not in given])
        self.steps = dict(reversed(self.steps.items()))
        self.writes: bool = any(step.writes for step in self.steps.values())

    def keeps(self, position: int) -> bool:
        """Whether a loop's body returns this parameter as it is."""
        return original(self.steps, self.results[position], self.params) == self.params[position]

    def walk(self) -> Iterator[Step]:
        """Every step, also those of nested bodies."""
        for body in reachable([self], lambda x: (b for s in x.steps.values() for b in s.bodies)):
            yield from body.steps.values()


def short_name(path: str) -> str:
    """A step's name without the calls, which say nothing to a reader."""
    return _CALLER.sub("", path)


def original(steps: Steps, ref: Ref, given: Collection[Ref] = ()) -> Ref:
    """The tensor that `ref` is a mere copy of."""
    while ref not in given and (step := steps.get(ref.node)) and step.op in ALIASES:
        if ref.index >= len(step.inputs):
            break
        ref = step.inputs[ref.index]
    return ref


def order(steps: Steps, roots: Iterable[str], given: Collection[Ref] = ()) -> list[Step]:
    """The roots and all that they wait for, each after its inputs. Absent names are outer steps."""
    ordered: list[Step] = []
    is_done: dict[str, bool] = {}
    later = list(roots)
    stack: list[tuple[Step | None, Iterator[str]]] = [(None, iter(later))]
    while stack:
        step, pending = stack[-1]
        for name in pending:
            if is_done.get(name) or (awaited := steps.get(name)) is None:
                continue
            if step and awaited.op in BACK_EDGES:
                later.append(name)
                continue
            if name in is_done:
                raise ConverterError(
                    "the graph has a cycle: this node depends on its own result",
                    "The model is damaged. Export it again.",
                    node=short_name(name),
                    op=awaited.op,
                )
            is_done[name] = False
            stack.append((awaited, iter(awaited.awaited(given))))
            break
        else:
            stack.pop()
            if step:
                is_done[step.name] = True
                ordered.append(step)
    return ordered
