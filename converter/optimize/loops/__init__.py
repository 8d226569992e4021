"""Rewrites that look at a whole loop at once."""

from __future__ import annotations

from converter.ir import Program
from converter.optimize.activations import recognize_sigmoid
from converter.optimize.loops.blocks import collect_in_blocks
from converter.optimize.loops.editing import open_loops
from converter.optimize.loops.hoisting import hoist_invariants, hoist_projections
from converter.optimize.loops.state import drop_unused, keep_last_only, merge_counters
from converter.optimize.loops.unstacking import unstack_state
from converter.options import Options
from converter.rewrite.driver import apply_rules


def optimize_loops(program: Program, options: Options, saves_memory: bool) -> None:
    is_fused = options.rnn == "fused"
    if is_fused:
        apply_rules(program, [recognize_sigmoid])
    for loop in open_loops(program) if is_fused or not options.no_optimize else ():
        merge_counters(loop)
        drop_unused(loop)
        if is_fused:
            from converter.optimize.loops.lstm import fuse_lstm

            fuse_lstm(loop)
            continue
        unstack_state(loop)
        hoist_invariants(loop)
        if not saves_memory:
            hoist_projections(loop)
        keep_last_only(loop)
        if saves_memory or not collect_in_blocks(loop):
            loop.close()
