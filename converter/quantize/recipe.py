"""Recipes: which mode each layer gets, as data that users read, write and keep."""

from __future__ import annotations

import difflib
import fnmatch
import glob
import json
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from converter.errors import ConverterError, listing
from converter.ir import Node
from converter.ops.spec import SPECS
from converter.quantize.modes import MODES


class Layer(NamedTuple):
    """What a recipe can tell apart: the ops of one type that one TensorFlow node became."""

    name: str
    op: str

    @classmethod
    def of(cls, node: Node) -> Layer:
        return cls(node.source, node.op)


class Rule(NamedTuple):
    mode: str
    name: str = "*"
    op: str | None = None
    # Why the layer has this mode, for the report.
    origin: str = "the recipe says so"

    @classmethod
    def only(cls, layer: Layer, mode: str, origin: str) -> Rule:
        return cls(mode, glob.escape(layer.name), layer.op, origin)

    def matches(self, layer: Layer) -> bool:
        return self.op in (None, layer.op) and fnmatch.fnmatchcase(layer.name, self.name)


class Recipe(NamedTuple):
    """A mode for the model, and exceptions to it. The last rule that matches a layer decides."""

    mode: str
    rules: tuple[Rule, ...] = ()

    @property
    def modes(self) -> set[str]:
        return {self.mode, *(rule.mode for rule in self.rules)}

    def rule_for(self, layer: Layer) -> Rule:
        return next((rule for rule in self.rules[::-1] if rule.matches(layer)), Rule(self.mode))

    def extended(self, *rules: Rule) -> Recipe:
        return Recipe(self.mode, (*self.rules, *rules))

    def to_toml(self) -> str:
        lines = [f'mode = "{self.mode}"']
        for rule in self.rules:
            entries = {"name": rule.name, "op": rule.op, "mode": rule.mode}
            lines += ["", "[[rule]]"]
            lines += [
                f"{key} = {json.dumps(value, ensure_ascii=False)}"
                for key, value in entries.items()
                if value is not None
            ]
        return "\n".join(lines) + "\n"


def read_recipe(path: Path, mode: str | None) -> Recipe:
    """`mode`, where given, takes the place of the file's own."""
    where = f"recipe {path}"
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ConverterError(f"cannot read {where}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise ConverterError(f"{where} is not TOML in UTF-8: {error}") from error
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
    rules = (_rule(table, f"{where}, rule {number}") for number, table in enumerate(tables, 1))
    return Recipe(mode or document["mode"], tuple(rules))


def _rule(table: Mapping[str, object], where: str) -> Rule:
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
    return Rule(**texts)


def _require_known(word: object, known: Collection[str], kind: str, where: str) -> None:
    if isinstance(word, str) and word in known:
        return
    by_folded = {each.lower(): each for each in known}
    nearest = difflib.get_close_matches(str(word).lower(), by_folded, 1)
    hint = f"Did you mean {by_folded[nearest[0]]}?" if nearest else f"Use {listing(sorted(known))}."
    raise ConverterError(f"{where}: unknown {kind} {word!r}", hint)
