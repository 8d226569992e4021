"""What every front end says when `--rnn unroll` cannot be followed."""

from __future__ import annotations

from converter.errors import ConverterError
from converter.rewrite.builder import Builder


def warn_of_unknown_length(b: Builder) -> None:
    b.program.warn(
        f"the loop {b.source} is not unrolled, since its length is known only at run time. "
        "If that is an input's size, pin it with --input-shape."
    )


def too_many_steps(count: str) -> ConverterError:
    return ConverterError(
        f"it has {count} steps, which are too many to unroll",
        "Use --rnn loop, or pin a shorter length.",
    )
