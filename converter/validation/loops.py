"""Making sure that a file's loops end, before a runtime that cannot be stopped is given them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from converter.errors import ConverterError
from converter.frontends.source import Call
from converter.ir import Program, Signature
from converter.runtime.executor import Executor
from converter.validation.calls import arguments

# In one call. A recurrent layer takes some twenty for each step.
MOST_OPS = 1_000_000


class EndlessLoop(ConverterError):
    """The file was not seen to end on a call."""


def ending_calls(
    program: Program, signatures: Sequence[Signature], calls: Iterable[Call]
) -> Iterator[Call]:
    """Each call, once it has been seen to end. Any other failure is left for the real run."""
    is_watched = any(node.op == "WHILE" for node in program.nodes)
    ops = 0

    def count(*_: object) -> None:
        nonlocal ops
        ops += 1
        if ops > MOST_OPS:
            raise ConverterError(
                f"a loop has not ended after {MOST_OPS:,} ops",
                "If it does end, give --inputs on which it ends sooner.",
            )

    executor = Executor(program, observe=count)
    by_key = {signature.key: signature for signature in signatures}
    for call in calls:
        signature, ops = by_key[call.signature], 0
        try:
            if is_watched:
                executor.run(signature.graph, arguments(signature, call))
        except ConverterError as error:
            if ops > MOST_OPS:
                raise EndlessLoop(error.cause, error.remedy, node=error.node, op=error.op) from None
            is_watched = False
        yield call
