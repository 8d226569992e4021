"""Finding the tensors that `--input-tensor` and `--output-tensor` name."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from converter.errors import ConverterError, listing
from converter.frontends.tensorflow.format import Endpoint, Ref, SavedModel
from converter.frontends.tensorflow.lowering.structure.steps import Steps, short_name

_SPELLING = re.compile(r"(?:([^=]+)=)?(.+?)(?::(\d{1,9}))?", re.DOTALL)


class Cut(NamedTuple):
    """`[NAME=]NODE[:N]`"""

    key: str
    node: str
    output: int

    @classmethod
    def parse(cls, text: str) -> Cut:
        match = _SPELLING.fullmatch(text)
        if match is None:
            raise ConverterError(f"{text!r} does not name a tensor", "Write [NAME=]NODE[:N].")
        key, node, output = match[1], match[2], int(match[3] or 0)
        return cls(key or (f"{node}:{output}" if output else node), node, output)

    def endpoint(self, model: SavedModel, steps: Steps, own: Mapping[str, Endpoint]) -> Endpoint:
        """`own` are the signature's ends, whose keys count unless just one node has that name."""
        if self.node in own and not self.output and len(_matches(self.node, steps)) != 1:
            return own[self.node]
        step = steps[_find(self.node, steps)]
        if self.output >= (count := len(step.node.output_dtypes)):
            raise ConverterError(
                f"it has {count} outputs, so none is numbered {self.output}",
                node=self.node,
                op=step.node.op,
            )
        name = model.tensor_name(self.node, self.output)
        return Endpoint(Ref(step.name, self.output), name, None, None)


def spelling(ref: Ref, steps: Steps) -> str:
    """The shortest way to name a tensor in a cut."""
    short = short_name(ref.node)
    name = short if _matches(short, steps) == [ref.node] else ref.node
    return f"{name}:{ref.index}"


def _matches(name: str, paths: Collection[str]) -> list[str]:
    """A name may leave out the calls that lead to a node, or any number of outer name scopes."""
    if name in paths:
        return [name]
    short = short_name(name)
    whole = [path for path in paths if short_name(path) == short]
    return whole or [path for path in paths if short_name(path).endswith(f"/{short}")]


def _find(name: str, steps: Steps) -> str:
    found = _matches(name, steps)
    if len(found) == 1:
        return found[0]
    if found:
        raise ConverterError(
            f"{name!r} names {len(found)} nodes", f"Choose from: {listing(found, 6)}."
        )
    for step in steps.values():
        if any(_matches(name, [inner.name for inner in body.walk()]) for body in step.bodies):
            raise ConverterError(
                f"{name!r} is inside a loop or a branch, where the graph cannot be cut",
                f"Cut at an input or an output of {short_name(step.name)}.",
            )
    from difflib import get_close_matches

    names = sorted({short_name(path) for path in steps})
    nearest = get_close_matches(name, names, 5, 0.0)
    raise ConverterError(
        f"there is no node {name!r}", f"The nearest names are: {listing(nearest)}."
    )
