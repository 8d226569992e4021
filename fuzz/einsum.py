"""Fuzz the parser of einsum's equations. An input's first byte picks the operands' shapes."""

import contextlib

from converter.compose.einsum import einsum
from converter.errors import ConverterError
from converter.ir.types import F32
from converter.limits import MAX_RANK
from fuzz import harness
from tests.support.small_programs import program_of

_SHAPES = [[[2, 3], [3, 2]], [[2, 2]], [[-1, 2, 3], [1, 3, 2]], [[], [2]], [[2], [2], [2]]]


def seeds():
    return [b"\0ab,bc->ac", b"\1aa->a", b"\1a...->aa...", b"\2...ab, ...bc->...ca", b"\3,a->"]


def check(data):
    # A result with more axes is refused by the lowering, which is left out here.
    equation = data[1:MAX_RANK].decode(errors="replace")
    inputs = {f"x{at}": (F32, x) for at, x in enumerate(harness.pick(_SHAPES, sum(data[:1])))}
    with contextlib.suppress(ConverterError):
        program_of(lambda b, *operands: einsum(b, *operands, equation=equation), **inputs)


if __name__ == "__main__":
    harness.run(check, seeds(), "compose.einsum")
