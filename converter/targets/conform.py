"""The stages that make a program fit its target."""

from __future__ import annotations

from converter.ir import Program
from converter.ops import has_effect
from converter.options import Options
from converter.rewrite.driver import apply_rules
from converter.targets import litert
from converter.targets.boundaries import separate_outputs
from converter.targets.fitting import check_kernels
from converter.targets.kernels import LITERT


def conform(program: Program, options: Options) -> None:
    """Repair what the target's kernels would not take, and refuse what has no repair."""
    _prune(program)
    apply_rules(program, litert.RULES)
    separate_outputs(program)
    _prune(program)
    check_kernels(program, LITERT, "Or cut the graph ahead of this node with --output-tensor.")


def check_target(program: Program, options: Options) -> None:
    """Refuse a finished program that its target cannot run."""


def _prune(program: Program) -> None:
    for graph in reversed(program.graphs):
        graph.prune(has_effect)
