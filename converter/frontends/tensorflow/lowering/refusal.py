"""One message for everything that could not be lowered, with what the user can do about it."""

from __future__ import annotations

import shlex
from collections import defaultdict

from converter.errors import ConverterError, listing
from converter.frontends.tensorflow.format import SavedModel
from converter.frontends.tensorflow.lowering.program import Outcome
from converter.frontends.tensorflow.lowering.scope import NO_LOWERING
from converter.frontends.tensorflow.lowering.strings import NEEDS_BYTES
from converter.frontends.tensorflow.lowering.suggestion import suggest_cut
from converter.options import Options

_MOST_CAUSES = 6


def refusal(model: SavedModel, options: Options, outcome: Outcome) -> ConverterError:
    by_op: defaultdict[str | None, dict[str | None, ConverterError]] = defaultdict(dict)
    for failures in outcome.failures.values():
        for _, error in failures:
            by_op[error.op][error.node] = error
    firsts = [next(iter(errors.values())) for errors in by_op.values()]
    remedies = [error.remedy for error in firsts if error.remedy]
    if any(error.cause == NEEDS_BYTES for error in firsts):
        remedies.append("To convert string ops too, with text as padded bytes: --text-as-bytes")
    if not all(error.remedy for error in firsts):
        remedies += _ways_around(model, options, outcome)
    remedy = "\n".join(dict.fromkeys(remedies))
    first = firsts[0]
    if len(firsts) == 1:
        others = len(by_op[first.op]) - 1
        cause = first.cause + (f" (likewise {others} more of its kind)" if others else "")
    else:
        cause = _several(firsts)
    error = ConverterError(cause, remedy, node=first.node, op=first.op)
    error.__cause__ = first
    return error


def _several(errors: list[ConverterError]) -> str:
    """The first error's cause, then the others. Ops without a lowering are all named."""
    first, *rest = errors
    explained = [error for error in rest if error.cause != NO_LOWERING]
    lines = [f"{first.cause}. These cannot be converted either:"]
    lines += [f"  {error.op} (node {error.node})" for error in rest if error.cause == NO_LOWERING]
    lines += [f"  {e.op} (node {e.node}): {e.cause}" for e in explained[:_MOST_CAUSES]]
    if unexplained := explained[_MOST_CAUSES:]:
        lines.append(f"  {listing((error.op for error in unexplained), len(unexplained))}")
    return "\n".join(lines)


def _ways_around(model: SavedModel, options: Options, outcome: Outcome) -> list[str]:
    ways = []
    if good := [signature.key for signature in outcome.program.signatures]:
        flags = shlex.join(word for key in good for word in ("--signature", key))
        ways.append(f"To convert only the signatures that do not need this: {flags}")
    if cut := suggest_cut(model, options, outcome):
        ways.append(f"To convert the numeric part, and do the rest in the app: {shlex.join(cut)}")
    elif not good:
        ways.append("No numeric part was found to cut out with --input-tensor and --output-tensor.")
    if not options.allow_flex and not options.allow_custom_ops:
        ways.append(
            "To keep such ops, pass --allow-flex (the app needs Select TF ops) "
            "or --allow-custom-ops (the app brings the kernels)."
        )
    return ways
