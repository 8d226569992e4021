"""Recognizing the small functions that reductions, scatters and sorts take."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from converter.frontends.stablehlo.format.module import Op, Region, Slot
from converter.ir import DType, Value
from converter.ir.types import BOOL

_ON_BOOLEANS = {"add": "or", "maximum": "or", "multiply": "and", "minimum": "and"}
_LONGEST_FORMULA = 200
_PICK = "or({}(0,2),NE(0,0))"
_ARG_EXTREMES = {
    f"select({pick},0,2) select(or({pick},and(EQ(0,2),LT(1,3))),1,3)": kind
    for kind, pick in {"maximum": _PICK.format("GT"), "minimum": _PICK.format("LT")}.items()
}


def _formula(body: Region) -> str:
    """The results in terms of the arguments' numbers, with `?` for anything else."""
    texts = {slot: str(number) for number, slot in enumerate(body.arguments)}
    for op in body.ops:
        name = op.name
        if name == "compare" and op.attributes["compare_type"] != "TOTALORDER":
            name = op.attributes["comparison_direction"]
        text = f"{name}({','.join(texts.get(slot, '?') for slot in op.operands)})"
        if len(op.results) == 1 and len(text) < _LONGEST_FORMULA:
            texts[op.results[0]] = text
    return " ".join(texts.get(slot, "?") for slot in body.results)


def combiner(body: Region) -> str | None:
    """The one op that the body applies to its two arguments, or `second` if it returns that."""
    formula = _formula(body)
    if len(body.arguments) != 2:
        return None
    if formula == "1":
        return "second"
    name, _, operands = formula.partition("(")
    commutes = name in (*_ON_BOOLEANS, "and", "or")
    if not (operands == "0,1)" or (commutes and operands == "1,0)")):
        return None
    element = body.arguments[0].tensor.element
    if element.is_narrow_integer or element.float8:
        return None
    if element.dtype == BOOL:
        return _ON_BOOLEANS.get(name, name)
    return None if name in ("and", "or") else name


def arg_extreme(body: Region) -> str | None:
    """`maximum` or `minimum`, if the body keeps that value and its first index."""
    return _ARG_EXTREMES.get(_formula(body))


def neutral(kind: str, dtype: DType) -> float:
    """What leaves any operand of a combiner as it is."""
    if kind not in ("maximum", "minimum"):
        return kind in ("multiply", "and")
    if dtype == BOOL:
        return kind == "minimum"
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if kind == "maximum" else np.iinfo(dtype).max
    return -np.inf if kind == "maximum" else np.inf


def is_neutral(kind: str, initial: Value) -> bool:
    return bool(initial.constant and initial.array().item() == neutral(kind, initial.dtype))


class Key(NamedTuple):
    """What a comparator orders by."""

    slot: Slot
    is_descending: bool
    is_total_order: bool


def sort_keys(comparator: Region) -> list[Key] | None:
    """The keys, most significant first, if it compares one function of either side by each."""
    numbers, sides = _number_values(comparator)

    def key(op: Op | None, *directions: str) -> Key | None:
        if (
            not op
            or op.name != "compare"
            or op.attributes["comparison_direction"] not in directions
        ):
            return None
        left, right = op.operands
        if numbers.get(left) != numbers.get(right) or (sides.get(left), sides.get(right)) != (1, 2):
            return None
        is_descending = op.attributes["comparison_direction"] == "GT"
        return Key(left, is_descending, op.attributes["compare_type"] == "TOTALORDER")

    keys, op = [], comparator.results[0].producer
    while op and op.name == "or":
        first, tie = key(op.operands[0].producer, "LT", "GT"), op.operands[1].producer
        equal = key(tie.operands[0].producer, "EQ") if tie and tie.name == "and" else None
        if not (first and tie and equal and numbers[first.slot] == numbers[equal.slot]):
            return None
        if first.is_total_order != equal.is_total_order:
            return None
        keys.append(first)
        op = tie.operands[1].producer
    last = key(op, "LT", "GT")
    return [*keys, last] if last else None


def _number_values(comparator: Region) -> tuple[dict[Slot, object], dict[Slot, int]]:
    """A number that mirror images share, and the sides that each value reads, as two bits."""
    numbers: dict[Slot, object] = {}
    sides: dict[Slot, int] = {}
    for position, slot in enumerate(comparator.arguments):
        numbers[slot], sides[slot] = ("argument", position // 2), 1 << position % 2
    seen: dict[object, int] = {}
    for op in comparator.ops:
        operands = [numbers.get(slot, slot) for slot in op.operands]
        side = 0
        for slot in op.operands:
            side |= sides.get(slot, 0)
        for position, slot in enumerate(op.results):
            form = op if op.regions else (op.name, op.attributes.identity, slot.type, *operands)
            numbers[slot], sides[slot] = seen.setdefault((form, position), len(seen)), side
    return numbers, sides
