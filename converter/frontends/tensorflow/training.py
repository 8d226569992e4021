"""Noticing a model that was saved with its training switched on."""

from __future__ import annotations

from converter.errors import listing
from converter.ir import Node, Program
from converter.ir.program import DEFAULT_KEY
from converter.ir.walk import reachable
from converter.ops.state import draws_numbers

# Any other signature may be meant to train or to sample.
_SERVING_KEYS = (DEFAULT_KEY, "serve")
# Keras writes a variable of such a name only in training.
_SEED, _AVERAGE = "seed_generator_state", "moving_mean"


def warn_of_training(program: Program) -> None:
    serving = (x.graph for x in program.keyed_signatures if x.key in _SERVING_KEYS)
    graphs = reachable(serving, lambda graph: graph.subgraphs)
    found = [(habit, node) for graph in graphs for node in graph.nodes if (habit := _habit(node))]
    if found:
        habits = " and ".join(dict.fromkeys(habit for habit, _ in found))
        places = listing(dict.fromkeys(node.source for _, node in found), 3)
        program.warn(
            f"the model {habits} in each call, at {places}. If augmentation, dropout or batch "
            "normalization was left in training, export a function that calls the model with "
            "training=False, or convert the .keras file."
        )


def _habit(node: Node) -> str | None:
    handle = node.operands[0].producer if node.op == "ASSIGN_VARIABLE" else None
    name = handle.options.get("shared_name", "") if handle else ""
    if draws_numbers(node) or _SEED in name:
        return "draws random numbers"
    return "updates its moving averages" if _AVERAGE in name else None
