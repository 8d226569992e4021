"""The stages that make a program fit its target."""

from __future__ import annotations

from converter.ir import Program
from converter.ops import has_effect
from converter.options import Options
from converter.targets.boundaries import separate_outputs


def conform(program: Program, options: Options) -> None:
    separate_outputs(program)
    for graph in reversed(program.graphs):
        graph.prune(has_effect)


def check_target(program: Program, options: Options) -> None:
    """Refuse a finished program that its target cannot run."""
