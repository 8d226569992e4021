"""Ops that call subgraphs."""

from __future__ import annotations

import math
from collections.abc import Callable

from converter.ir import Array, Node
from converter.ops.facts import EVERY, NO_DATA, Trait
from converter.ops.inference import require, stated
from converter.ops.spec import define
from converter.ops.state import State

Subgraph = Callable[..., list[Array]]


def _if(
    condition: Array,
    *arguments: Array,
    then_subgraph_index: Subgraph,
    else_subgraph_index: Subgraph,
) -> list[Array]:
    return (then_subgraph_index if condition.item() else else_subgraph_index)(*arguments)


def _while(
    *initial: Array, cond_subgraph_index: Subgraph, body_subgraph_index: Subgraph, node: Node
) -> list[Array]:
    carried = list(initial)
    # Without ops, the condition is one of the inputs, and has soon been each that it can be.
    idle_rounds = math.inf if any(graph.nodes for graph in node.subgraphs) else len(initial) + 1
    while cond_subgraph_index(*carried)[0].item():
        require(idle_rounds := idle_rounds - 1, "the loop never ends: it computes nothing")
        carried = body_subgraph_index(*carried)
    return carried


def _call_once(*, init_subgraph_index: Subgraph, node: Node, state: State) -> list[Array]:
    """Runs once for all the nodes that name the same subgraph."""
    key = ("called", node.subgraphs[0])
    if key not in state:
        init_subgraph_index()
        state[key] = True
    return []


define("IF", stated, _if, data=slice(1, None))
define("WHILE", stated, _while, data=EVERY)
define("CALL_ONCE", stated, _call_once, data=NO_DATA, traits=Trait.IMPURE | Trait.EFFECT)
