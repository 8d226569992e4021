"""Making sure that a file's loops end, before a runtime that cannot be stopped is given them."""

from __future__ import annotations

from collections.abc import Sequence

from converter.errors import ConverterError
from converter.frontends.source import Call
from converter.ir import Program, Signature
from converter.runtime.executor import Executor
from converter.validation.calls import arguments

# In one call. A recurrent layer takes some twenty for each step.
MOST_OPS = 1_000_000


def endless_loop(
    program: Program, signatures: Sequence[Signature], calls: Sequence[Call]
) -> ConverterError | None:
    """Any other failure is left for the real run to report."""
    if not any(node.op == "WHILE" for graph in program.graphs for node in graph.nodes):
        return None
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
            executor.run(signature.graph, arguments(signature, call))
        except ConverterError as error:
            return error if ops > MOST_OPS else None
    return None
