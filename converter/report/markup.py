"""Building HTML as a tree, so that text from a model can only ever be text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, tostring

__all__ = ["Element", "grid", "html_text", "tag"]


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


def grid(headings: Sequence[str], rows: Iterable[Sequence[object] | Element]) -> Element:
    head = tag("thead", tag("tr", *(tag("th", heading) for heading in headings)))
    body = (
        row if isinstance(row, Element) else tag("tr", *(tag("td", x) for x in row)) for row in rows
    )
    return tag("div", tag("table", head, tag("tbody", *body)), class_="scroll")


def html_text(page: Element) -> str:
    # Encoding spells out those bytes of a name that were no valid text.
    encoded: bytes = tostring(page, "utf-8", "html")
    return f"<!doctype html>\n{encoded.decode()}"
