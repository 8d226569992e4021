"""Building HTML as a tree, so that text from a model can only ever be text."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from xml.etree.ElementTree import Element as Element
from xml.etree.ElementTree import tostring

# A flag, or the empty place after a slash.
_JOINTS = re.compile(r"((?<!\S)--[a-z][a-z0-9-]*|(?<=\S/))")


def tag(name: str, /, *children: object, **attributes: object) -> Element:
    """Children that are not elements are text. `class_` and `data_x` are `class` and `data-x`."""
    names = {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()}
    element = Element(name, names)
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = f"{element[-1].tail or ''}{child}"
        else:
            element.text = f"{element.text or ''}{child}"
    return element


def wrapped(content: object) -> Iterator[object]:
    """Text as children whose lines may break after a slash, and never inside a flag."""
    if isinstance(content, Element):
        yield content
        return
    for at, part in enumerate(_JOINTS.split(str(content))):
        yield part if at % 2 == 0 else tag("span", part, class_="flag") if part else tag("wbr")


def grid(
    headings: Sequence[str], rows: Iterable[Sequence[object]], **attributes: object
) -> Element:
    """A table that can be sorted. Columns without any content are left out."""
    cells = [list(row) for row in rows]
    used = [at for at in range(len(headings)) if any(row[at] != "" for row in cells)]
    head = (tag("th", tag("button", headings[at], type="button"), scope="col") for at in used)
    body = (
        tag("tr", *(tag("td", *wrapped(row[at]), data_label=headings[at]) for at in used))
        for row in cells
    )
    table = tag("table", tag("thead", tag("tr", *head)), tag("tbody", *body))
    return tag("div", table, class_="scroll", **attributes)


def section(title: str, *parts: Element) -> Element:
    return tag("section", tag("h2", title), *parts)


def listed(
    title: str,
    headings: Sequence[str],
    rows: Iterable[Sequence[object]],
    note: str = "",
    *,
    is_folded: bool = False,
) -> Iterator[Element]:
    """A section with one table, or nothing where that would be empty."""
    if present := list(rows):
        parts = [tag("p", note, class_="note")] * bool(note) + [grid(headings, present)]
        if is_folded:
            yield tag("details", tag("summary", tag("h2", f"{title} ({len(present):,})")), *parts)
        else:
            yield section(title, *parts)


def bar(text: str, amount: float, most: float, kind: str = "") -> Element:
    """A figure, which a table sorts by `amount`."""
    share = min(max(amount / most, 0), 1) if most and not math.isnan(amount) else 0
    value = json.dumps(amount)
    return tag("div", text, class_=f"bar {kind}", style=f"--share: {share:.1%}", data_value=value)


def command(line: str) -> Element:
    button = tag("button", "Copy", type="button")
    return tag("div", tag("code", *wrapped(line)), button, class_="command")


def data(content: object, **attributes: object) -> Element:
    """JSON for the page's scripts. Without a `<`, nothing in it can end the element."""
    text = json.dumps(content, separators=(",", ":")).replace("<", "\\u003c")
    return tag("script", text, type="application/json", **attributes)


def html_text(page: Element) -> str:
    # Encoding spells out those bytes of a name that were no valid text.
    encoded: bytes = tostring(page, "utf-8", "html")
    return f"<!doctype html>\n{encoded.decode()}"
