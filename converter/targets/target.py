"""What a runtime asks of a program, as one value."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, TypeAlias

from converter.ir import Node, Program
from converter.options import QUANTIZE_MODES, Options
from converter.rewrite.patterns import Rule

# Why a runtime would not take a node, which may be quantized.
Refusal: TypeAlias = Callable[[Node], str | None]


class Limit(NamedTuple):
    """What a program must keep to, and the flag that asked for it."""

    refusal: Refusal
    flag: str = "--target"


class Obstacle(NamedTuple):
    """Why an accelerator leaves an op to the CPU, and what a user can do about it."""

    reason: str
    remedy: str


@dataclasses.dataclass(frozen=True)
class Target:
    """LiteRT's limits hold for every target, so that any file also runs there."""

    name: str
    # Whether sizes must be known before the model runs.
    is_static: bool = False
    unrolls_loops: bool = False
    has_float16: bool = True
    has_arena: bool = False
    has_xnnpack: bool = False
    # Whether it has a use for samples without quantizing.
    reads_samples: bool = False
    modes: Collection[str] = QUANTIZE_MODES
    # The optimizer's last phase for a float model.
    speed_rules: Sequence[Rule] = ()
    # What follows it. Each weighs all of the program, and returns how many changes it made.
    speed_passes: Sequence[Callable[[Program], int]] = ()
    # Changes to the whole program, ahead of the rules.
    prepare: Callable[[Program, Options], None] = lambda program, options: None
    # Repairs for the target's kernels: ahead of the quantizer, and after it.
    rules: Sequence[Rule] = ()
    final_rules: Sequence[Rule] = ()
    # Changes to the whole program, after those.
    finish: Callable[[Program], None] = lambda program: None
    limits: Sequence[Limit] = ()
    # What would run, but so poorly that the quantizer does better to avoid it.
    objections: Sequence[Refusal] = ()
    # Refuses a finished program, or warns of it, for what no single node shows.
    check: Callable[[Program], None] = lambda program: None
    # Where there is an accelerator: the nodes of a finished program that it does not take.
    left_to_cpu: Callable[[Program], dict[Node, Obstacle]] | None = None

    def settled(self, options: Options) -> Options:
        """The options with this target's defaults, so that no front end need know the target."""
        return dataclasses.replace(
            options,
            batch_size=options.batch_size or (1 if self.is_static else None),
            rnn="unroll" if self.unrolls_loops and options.rnn == "loop" else options.rnn,
        )

    @property
    def refusals(self) -> list[Refusal]:
        """All that the quantizer must ask about a node that it would emit."""
        return [*(limit.refusal for limit in self.limits), *self.objections]
