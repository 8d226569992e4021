"""Finding the float arithmetic that is bookkeeping, where a small error is a wrong answer."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from converter.ir import Graph, Node, Program, Value
from converter.ir.types import F32, I32, I64
from converter.ir.walk import reachable
from converter.ops import SPECS, Quant, Trait, is_op
from converter.quantize.planning.flow import Flow
from converter.quantize.schemes.stored_integers import comes_from_bytes
from converter.quantize.schemes.weights import holds_ids, stored_weights

_OUTGROWS = "it works on a variable that accumulates, and would outgrow any range"
_DECIDES = "rounding could change an index, a whole number or a comparison"
_IDS = "its table holds whole numbers, which may be ids"
_RETURNS_IDS = "it passes on whole numbers, which may be ids"
_SUPPRESSED = "rounding could change which boxes are suppressed"
# For these reasons, a node's constants stay as they are in every mode.
OF_DECISIONS = (_DECIDES, _SUPPRESSED, _IDS, _RETURNS_IDS)
# Shorter rows are thresholds, anchors and the like.
_NARROWEST_EMBEDDING = 8


def quantized_nodes(program: Program) -> set[Node]:
    """Those that the source model had quantized, which stay as they are."""

    def is_small(value: Value) -> bool:
        source = value.producer
        is_unpacked = source and source.op == "DEQUANTIZE" and source.operands[0].constant
        return bool(is_unpacked or value.type.quantization)

    return {
        node
        for node in program.nodes
        if node.op == "DEQUANTIZE" or any(map(is_small, (*node.operands, *node.outputs)))
    }


def exact_nodes(program: Program) -> dict[Node, str]:
    """The nodes that must not be rounded, and why."""
    found: dict[Node, str] = {}
    for graph in program.graphs:
        found |= dict.fromkeys(_divisors(graph), "it computes a divisor, which could round to zero")
        found |= dict.fromkeys(_formulas(graph), "it is part of a formula that needs float")
        found |= dict.fromkeys(_spectra(graph), "a spectrum spans more than integers resolve")
        found |= dict.fromkeys(_likelihoods(graph), "integers hold no small probabilities")
    flow = Flow(program)
    found |= _feeders(program, flow)
    found |= dict.fromkeys(_returning_ids(program, flow), _RETURNS_IDS)
    found |= dict.fromkeys(_fed_by_totals(program), _OUTGROWS)
    for loop in program.nodes:
        if loop.op == "WHILE":
            condition, body = (loop.options[f"{part}_subgraph_index"] for part in ("cond", "body"))
            # Were one to saturate, the loop might never end.
            found |= dict.fromkeys(_deciding(condition, body), "it decides when a loop ends")
    return found


def _formulas(graph: Graph) -> Iterator[Node]:
    """The steps that spell out one TensorFlow op, if they iterate or one has no integer kernel."""
    by_source = defaultdict(list)
    for node in graph.nodes:
        by_source[node.source].append(node)
    for nodes in by_source.values():
        is_formula = all(is_op(node, Trait.ELEMENTWISE) for node in nodes)
        if is_formula and any(SPECS[node.op].quant is Quant.FLOAT_ONLY for node in nodes):
            yield from nodes
        elif inner := _iterations(nodes):
            yield from (*nodes, *inner)


def _iterations(nodes: list[Node]) -> list[Node]:
    """The loops of an algorithm such as a factorization or a beam search, but not of a layer."""
    loops = reachable(nodes, lambda x: [each for graph in x.subgraphs for each in graph.nodes])
    inner = [node for node in loops if node.graph is not nodes[0].graph]
    is_one_op = all(node.source == nodes[0].source for node in inner)
    is_layer = any(stored_weights(node) for node in (*nodes, *inner) if node.op != "GATHER")
    return inner if is_one_op and not is_layer else []


def _divisors(graph: Graph) -> Iterator[Node]:
    """The arithmetic that only serves to be divided by, such as a variance and its epsilon."""
    found = set(only_serving(graph.nodes, lambda user, value: divisor_of(user) is value))
    yield from found
    # As in a softmax that is written out. A row may hold only the smallest powers.
    yield from (x for x in graph.nodes if x.op == "EXP" and not found.isdisjoint(x.out.users))


def divisor_of(node: Node) -> Value | None:
    if node.op == "POW":
        base, exponent = node.operands
        return base if exponent.constant and (exponent.array() < 0).any() else None
    return node.operands[1] if node.op == "DIV" else None


def only_serving(nodes: Iterable[Node], serves: Callable[[Node, Value], bool]) -> Iterator[Node]:
    """The arithmetic whose every reader is such a use of it, or more of this arithmetic."""
    found: set[Node] = set()
    for node in reversed(list(nodes)):
        is_arithmetic = is_op(node, Trait.ELEMENTWISE | Trait.REDUCTION | Trait.MOVES_DATA)
        if not is_arithmetic or node.op == "FAKE_QUANT" or stored_weights(node):
            continue
        uses = [(user, x) for x in node.outputs if x.dtype == F32 for user in x.users]
        if uses and all(user in found or serves(user, x) for user, x in uses):
            found.add(node)
            yield node


def _spectra(graph: Graph) -> Iterator[Node]:
    """An audio front end: from the samples, through one filter bank, up to a logarithm."""
    layers: dict[Node, int] = {}
    for node in graph.nodes:
        before = [layers[x.producer] for x in node.operands if x.producer in layers]
        if _transforms(node):
            layers[node] = 0
        elif before:
            layers[node] = max(before) + _is_learned(node)
    ends = [node for node in layers if _transforms(node) or (node.op == "LOG" and layers[node] < 2)]

    def sources(node: Node) -> list[Node]:
        producers = (x.producer for x in node.operands if x.producer)
        return [each for each in producers if each in layers or not _is_learned(each)]

    yield from reachable(ends, sources)


def _transforms(node: Node) -> bool:
    return any(origin.op in ("RFFT2D", "COMPLEX_ABS") for origin in node.origins)


def _likelihoods(graph: Graph) -> Iterator[Node]:
    """From a softmax to the logarithm of its result, as ahead of a CTC decoder."""
    paths: dict[Node | None, list[Node]] = {}
    for node in graph.nodes:
        before = next((paths[x.producer] for x in node.operands if x.producer in paths), None)
        if node.op == "SOFTMAX":
            paths[node] = [node]
        elif before and node.op == "LOG":
            yield from (*before, node)
        elif before and is_op(node, Trait.ELEMENTWISE | Trait.MOVES_DATA):
            paths[node] = [*before, node]


def _feeders(program: Program, flow: Flow) -> dict[Node, str]:
    """What leads up to an index or a running total, short of the network that it may come from."""
    learned = set(reachable(filter(_is_learned, program.nodes), flow.followers))
    found = {node: why for node in program.nodes if (why := _own_reason(node))}
    # No network has made these keys, so their order is the whole answer.
    found |= {x: _DECIDES for x in program.nodes if x.op == "TOPK_V2" and x not in learned}
    # Suppression is traced first, since its reason overrides the others.
    pending = sorted(found, key=lambda node: found[node] == _SUPPRESSED)
    while pending:
        for node in flow.sources(pending.pop()):
            if node in found or _chooses(node) or node.op == "FAKE_QUANT":
                continue
            readers = flow.followers(node)
            reasons = [found.get(reader) for reader in readers]
            # Boxes are exact back to the last layer, although they are also returned.
            reasons = [_SUPPRESSED] if _SUPPRESSED in reasons else reasons
            is_compared = node.op == "GATHER" and all(map(_discretizes, readers))
            is_network = _is_learned(node) and not (is_compared or _holds_ids(node))
            if not is_network and (all(reasons) or node not in learned):
                found[node] = next(filter(None, reasons))
                pending.append(node)
    return found


def _own_reason(node: Node) -> str | None:
    if _total(node):
        return _OUTGROWS
    if is_op(node, Trait.DECIDES):
        return _SUPPRESSED
    if _discretizes(node) or node.op == "UNIQUE":
        return _DECIDES
    return _IDS if node.op == "GATHER" and _holds_ids(node) else None


def _returning_ids(program: Program, flow: Flow) -> set[Node]:
    """What moves or offsets whole numbers on their way to an output or to being ranked."""
    carriers: set[Value] = set()
    yielding: set[Node] = set()
    pending = list(program.nodes)
    for node in pending:
        floats = [value for value in node.outputs if value.dtype == F32]
        if floats and node not in yielding and _yields_ids(node, carriers):
            yielding.add(node)
            carriers.update(flow.onward(floats))
            pending += flow.followers(node)
    ends = {graph.end for graph in program.graphs}
    rankings = {x for x in program.nodes if is_op(x, Trait.RANKS) and x.operands[0] in carriers}
    passing = reachable(ends | rankings, lambda node: yielding.intersection(flow.sources(node)))
    return set(passing) - ends


def _yields_ids(node: Node, carriers: set[Value]) -> bool:
    if node.op == "CAST":
        return node.operands[0].dtype in (I32, I64)
    if is_op(node, Trait.MOVES_DATA) or node.op in ("SELECT", "SELECT_V2"):
        data = [x for x in SPECS[node.op].data_operands(node) if x.dtype == F32]
        stored = (x.constant for x in data if x.constant and not comes_from_bytes(x.constant))
        lists_ids = node.op != "GATHER" and any(x.size > 1 and holds_ids(x.load()) for x in stored)
        return (
            lists_ids or not carriers.isdisjoint(data) or (node.op == "GATHER" and _holds_ids(node))
        )
    if node.op not in ("ADD", "SUB", "MUL", "NEG") or carriers.isdisjoint(node.operands):
        return False
    return all(x in carriers or (x.constant and holds_ids(x.array())) for x in node.operands)


def _is_learned(node: Node) -> bool:
    stored = stored_weights(node)
    if stored and node.op == "GATHER":
        rows: int = stored[0].shape[node.options["axis"]]
        return stored[0].size >= _NARROWEST_EMBEDDING * rows
    return bool(stored)


def _holds_ids(node: Node) -> bool:
    """Small whole numbers that were stored as bytes are an embedding that is quantized already."""
    stored = stored_weights(node).values()
    return any(not comes_from_bytes(data) and holds_ids(data.load()) for data in stored)


def _discretizes(node: Node) -> bool:
    takes_floats = is_op(node, Trait.ELEMENTWISE) and node.operands[0].dtype == F32
    return is_op(node, Trait.ROUNDS) or (takes_floats and node.out.dtype.kind in "biu")


def _chooses(node: Node) -> bool:
    """Whether its result is a choice, which rounding may change but cannot make drift."""
    return node.op == "MULTINOMIAL" or is_op(node, Trait.RANKS | Trait.READS_NO_DATA)


def _total(node: Node) -> str | None:
    """The name of the variable to which the node adds, if it does."""
    if node.op not in ("ADD", "SUB"):
        return None
    read = {_variable(value.producer, "READ_VARIABLE") for value in node.operands}
    written = (_variable(reader, "ASSIGN_VARIABLE") for reader in node.out.users)
    return next((name for name in written if name and name in read), None)


def _variable(node: Node | None, op: str) -> str | None:
    handle = node.operands[0].producer if node and node.op == op else None
    return handle.options.get("shared_name") if handle else None


def _fed_by_totals(program: Program) -> list[Node]:
    """What is computed from a running total, up to an op whose results are bounded."""
    totals = set(filter(None, map(_total, program.nodes)))
    unbounded: set[Value] = set()
    found = []
    for node in program.nodes if totals else ():
        if _variable(node, "READ_VARIABLE") in totals or not unbounded.isdisjoint(node.operands):
            found.append(node)
            if not (node.op in SPECS and SPECS[node.op].fixed_range):
                unbounded.update(value for value in node.outputs if value.dtype == F32)
    return found


def _deciding(condition: Graph, body: Graph) -> set[Node]:
    previous = dict(zip([*condition.inputs, *body.inputs], body.outputs * 2, strict=True))

    def sources(value: Value) -> list[Value]:
        if value in previous:
            return [previous[value]]
        if not value.producer or _chooses(value.producer):
            return []
        inner = (output for graph in value.producer.subgraphs for output in graph.outputs)
        return [*value.producer.operands, *inner]

    producers = (value.producer for value in reachable(condition.outputs, sources))
    return {node for node in producers if node and not _chooses(node)}
