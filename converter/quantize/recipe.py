"""Recipes: which mode each layer gets, as data that users read, write and keep."""

from __future__ import annotations

import difflib
import fnmatch
import glob
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import tomli_w

from converter.errors import ConverterError, listing
from converter.ir import Node, Origin
from converter.ops.spec import SPECS
from converter.quantize.modes import MODES
from converter.reading import read_settings


def layer_of(node: Node) -> Origin:
    """What a recipe can tell apart: the ops of one type that one node of the source became."""
    return Origin(node.source, node.op)


def _is_fused(node: Node) -> bool:
    is_layer = node.op in SPECS and SPECS[node.op].weights
    return bool(is_layer) or len({origin.source for origin in node.origins}) > 1


class Override(NamedTuple):
    """One `[[rule]]` of a recipe."""

    mode: str
    name: str = "*"
    op: str | None = None
    # Why the layer has this mode, for the report.
    reason: str = "the recipe says so"

    @classmethod
    def only(cls, layer: Origin, mode: str, reason: str) -> Override:
        return cls(mode, glob.escape(layer.source), layer.op, reason)

    def matches(self, node: Node) -> bool:
        """By any name that was fused into the node.

        An op alone does not reach into a fusion: a rule for ADD does not mean every bias.
        """
        if self.op == node.op and fnmatch.fnmatchcase(node.source, self.name):
            return True
        if self.name == "*" and self.op and not SPECS[self.op].weights and _is_fused(node):
            return False
        return any(
            self.op in (None, op) and fnmatch.fnmatchcase(source, self.name)
            for source, op in (layer_of(node), *node.origins)
        )


class Recipe(NamedTuple):
    """A mode for the model, and exceptions to it. The last one that matches a node decides."""

    mode: str
    overrides: tuple[Override, ...] = ()

    @property
    def modes(self) -> set[str]:
        return {self.mode, *(each.mode for each in self.overrides)}

    def override_for(self, node: Node) -> Override:
        matching = (each for each in reversed(self.overrides) if each.matches(node))
        return next(matching, Override(self.mode))

    def extended(self, *overrides: Override) -> Recipe:
        return Recipe(self.mode, (*self.overrides, *overrides))

    def preceded(self, *overrides: Override) -> Recipe:
        """With exceptions that yield to those that it has."""
        return Recipe(self.mode, (*overrides, *self.overrides))

    def to_toml(self) -> str:
        """A table for each rule, as users write them. A list would be written inline."""
        tables = [
            {"name": name, **({"op": op} if op else {}), "mode": mode}
            for mode, name, op, _ in self.overrides
        ]
        return "\n[[rule]]\n".join(map(tomli_w.dumps, [{"mode": self.mode}, *tables]))


def read_recipe(path: Path, mode: str | None) -> Recipe:
    """`mode`, where given, takes the place of the file's own."""
    where = f"recipe {path}"
    try:
        document = tomllib.loads(read_settings(path))
    except OSError as error:
        raise ConverterError(f"cannot read {where}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise ConverterError(f"{where} is not TOML: {error}") from error
    for key in document:
        _require_known(key, ("mode", "rule"), "key", where)
    if "mode" in document:
        _require_known(document["mode"], MODES, "mode", where)
    elif mode is None:
        raise ConverterError(
            f"{where} gives no mode for the model",
            'Start it with a line such as mode = "int8", or pass --quantize.',
        )
    tables = document.get("rule", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise ConverterError(f"{where}: rule is not a list of tables", "Start each with [[rule]].")
    overrides = (
        _override(table, f"{where}, rule {number}") for number, table in enumerate(tables, 1)
    )
    return Recipe(mode or document["mode"], tuple(overrides))


def _override(table: Mapping[str, object], where: str) -> Override:
    texts = {}
    for key, value in table.items():
        _require_known(key, ("name", "op", "mode"), "key", where)
        if not isinstance(value, str):
            raise ConverterError(f"{where}: {key} must be one string, but is {value!r}")
        texts[key] = value
    if "mode" not in texts:
        raise ConverterError(f"{where} has no mode", f"Add one of {listing(MODES)}.")
    _require_known(texts["mode"], MODES, "mode", where)
    if "op" in texts:
        _require_known(texts["op"], SPECS, "op", where)
    return Override(**texts)


def _require_known(word: object, known: Collection[str], kind: str, where: str) -> None:
    if isinstance(word, str) and word in known:
        return
    by_folded = {each.lower(): each for each in known}
    nearest = difflib.get_close_matches(str(word).lower(), by_folded, 1)
    hint = f"Did you mean {by_folded[nearest[0]]}?" if nearest else f"Use {listing(sorted(known))}."
    raise ConverterError(f"{where}: unknown {kind} {word!r}", hint)
