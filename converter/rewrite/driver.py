"""Applying rules to a program until none fires."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from converter.errors import ConverterError, listing
from converter.ir import Graph, Node, Program, Value
from converter.ops import Trait, has_effect, has_trait
from converter.rewrite.builder import Builder
from converter.rewrite.emitter import Operand
from converter.rewrite.patterns import Decline, Op, Replacements, Rule, makers_of

# Rules that fire more often than this for each node of a graph undo one another.
_MOST_HITS_PER_NODE = 200


class RuleLog:
    """Which rules fired and why others declined, each with the source nodes concerned."""

    def __init__(self) -> None:
        self.fired: Counter[str] = Counter()
        self.declined: defaultdict[tuple[str, str], dict[str, None]] = defaultdict(dict)

    def __str__(self) -> str:
        lines = [f"fired     {name}: {count}" for name, count in sorted((+self.fired).items())]
        for (name, reason), sources in sorted(self.declined.items()):
            lines.append(f"declined  {name}: {reason} ({listing(sources, most=3)})")
        return "".join(f"{line}\n" for line in lines)


def apply_rules(program: Program, rules: Iterable[Rule], log: RuleLog | None = None) -> bool:
    """Rewrite every graph, and say if any changed. For each node, earlier rules come first."""
    log = log or RuleLog()
    driver, hits = _Driver(program, list(rules), log), log.fired.total()
    graphs = list(dict.fromkeys(signature.graph for signature in program.signatures))
    for graph in graphs:
        driver.rewrite(graph)
        graphs += graph.subgraphs
    return log.fired.total() > hits


def replace_nodes(nodes: Sequence[Node], result: Value) -> None:
    """Outside a rule: `result` stands for the first node, which alone needed the rest."""
    old, graph = nodes[0].out, nodes[0].graph
    assert graph is not None
    _inherit(result, old)
    graph.replace_uses(old, result)
    for node in nodes:
        graph.delete(node)


@dataclass(eq=False)
class _Recorder(Builder):
    """A builder that remembers the nodes that it adds."""

    added: list[Node] = field(default_factory=list)

    def emit_all(self, op: str, *inputs: Operand | None, **options: Any) -> list[Value]:
        results = super().emit_all(op, *inputs, **options)
        self.added.extend({result.producer for result in results if result.producer})
        return results


class _Driver:
    def __init__(self, program: Program, rules: Sequence[Rule], log: RuleLog) -> None:
        self._program = program
        self._rules = rules
        self._log = log
        self._by_op: dict[str, list[tuple[Rule, Op]]] = {}
        self._by_makers: dict[tuple[str, ...], list[tuple[Rule, Op]]] = {}
        # An ordered set that is used as a stack, so a hit's new nodes come before later ones.
        self._pending: dict[Node, None] = {}

    def rewrite(self, graph: Graph) -> None:
        builder = _Recorder(self._program, graph)
        self._pending = dict.fromkeys(reversed(graph.nodes))
        hits_left = _MOST_HITS_PER_NODE * (len(self._pending) + 10)
        while self._pending:
            node, _ = self._pending.popitem()
            is_present = node.graph is graph and node is not graph.end
            if is_present and (hit := self._visit(builder, node)):
                self._log.fired[hit.name] += 1
                hits_left -= 1
                assert hits_left, f"{hit.name} never stops firing"

    def _candidates(self, node: Node) -> list[tuple[Rule, Op]]:
        """Most patterns fail at an op or its operands' makers, which are alike for many nodes."""
        op, makers = node.op, makers_of(node)
        if (key := (op, *makers)) not in self._by_makers:
            if op not in self._by_op:
                self._by_op[op] = [(x, y) for x in self._rules for y in x.patterns if y.covers(op)]
            self._by_makers[key] = [each for each in self._by_op[op] if each[1].may_take(makers)]
        return self._by_makers[key]

    def _visit(self, b: _Recorder, node: Node) -> Rule | None:
        b.before, b.source = node, node.source
        for rule, root in self._candidates(node):
            for bindings in root.match_node(node, {}):
                b.added = []
                try:
                    result = rule.rewrite(b, node, **bindings)
                except ConverterError as error:
                    error.locate(node=node.source)
                    raise
                if isinstance(result, Decline):
                    self._log.declined[rule.name, result.reason][node.source] = None
                elif result is not None:
                    self._replace(b, rule, _replacements(node, result))
                    return rule
                for abandoned in reversed(b.added):
                    b.graph.remove(abandoned)
        return None

    def _replace(self, b: _Recorder, rule: Rule, replacements: Replacements) -> None:
        neighbours = list(b.added)
        freed = [output for added in b.added for output in added.outputs]
        reused = [subgraph for added in b.added for subgraph in added.subgraphs]
        for node, results in replacements.items():
            for old, new in zip(node.outputs, results, strict=True):
                assert new.type.admits(old.type), f"{rule.name} turns {old.type} into {new.type}"
                if new.producer in b.added:
                    _inherit(new, old)
                neighbours += old.users
                b.graph.replace_uses(old, new)
            b.graph.delete(node, reused)
            freed += node.operands
        affected = _remove_unused(b.graph, freed)
        for node in (*replacements, *affected):
            if node.graph is None and node not in b.added:
                _bequeath(node, [added for added in b.added if added.graph])
        self._pending.update(dict.fromkeys(reversed(neighbours + affected)))


def _bequeath(gone: Node, added: list[Node]) -> None:
    """Pass origins to the same op where there is one, and else to all that do the node's work.

    A reshape passes none to an op that computes, or it would carry them from layer to layer.
    """
    heirs = [node for node in added if node.op == gone.op] or added
    for heir in heirs:
        if has_trait(heir, Trait.MOVES_DATA) or not has_trait(gone, Trait.MOVES_DATA):
            heir.origins |= gone.origins


def _replacements(node: Node, result: Value | Sequence[Value] | Replacements) -> Replacements:
    if isinstance(result, dict):
        return result
    return {node: [result] if isinstance(result, Value) else result}


def _inherit(new: Value, old: Value) -> None:
    """Keep what was known of a value, since its users' types were inferred from that."""
    new.name = new.name or old.name
    if new.contents is None:
        new.contents = old.contents
    new.type = old.type.refined(new.type.dims)._replace(quantization=new.type.quantization)


def _remove_unused(graph: Graph, values: list[Value]) -> list[Node]:
    """Remove what only these values needed. Returns that, and the nodes whose company changed."""
    affected = []
    while values:
        value = values.pop()
        node = value.producer
        if node is None or node.graph is not graph:
            continue
        if len(value.uses) == 1:
            affected += value.users
        if not any(output.uses for output in node.outputs) and not has_effect(node):
            graph.delete(node)
            values += node.operands
        affected.append(node)
    return affected
