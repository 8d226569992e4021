"""Rewrites that look at a whole loop at once."""

from __future__ import annotations

from converter.ir import Program
from converter.ops import has_effect
from converter.optimize.loops.hoisting import hoist_invariants, hoist_projections
from converter.optimize.loops.opened import OpenLoop
from converter.optimize.loops.quirks import add_spare_rows, announce_growth
from converter.optimize.loops.state import drop_unused, keep_last_only, merge_counters
from converter.options import Options


def optimize_loops(program: Program, options: Options) -> None:
    """Inner loops go first, so that work can leave several. The quirks are met in any case."""
    loops = [
        node for graph in reversed(program.graphs) for node in graph.nodes if node.op == "WHILE"
    ]
    for node in loops:
        loop = OpenLoop(program, node)
        if options.rnn == "fused" or not options.no_optimize:
            merge_counters(loop)
            drop_unused(loop)
        if options.rnn == "fused":
            from converter.optimize.loops.lstm import fuse_lstm

            fuse_lstm(loop)
            continue
        if not options.no_optimize:
            hoist_invariants(loop)
            hoist_projections(loop)
            keep_last_only(loop)
        add_spare_rows(loop)
        announce_growth(loop)
        loop.close()
    for graph in reversed(program.graphs) if loops else ():
        graph.prune(has_effect)
