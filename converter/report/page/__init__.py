"""The report as one self-contained HTML page: first what needs a decision, then the details."""

from __future__ import annotations

from collections.abc import Iterator
from importlib.resources import files

from converter.report.page import accuracy, explorer, inventory, overview
from converter.report.page.markup import Element, html_text, tag
from converter.report.page.subject import Subject

__all__ = ["Subject", "render"]

# The page loads nothing, whatever it holds.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
_LIBRARIES = ("vendor/dagre.min.js", "vendor/panzoom.min.js")
_GRAPH_SCRIPTS = (*_LIBRARIES, "layout.js", "drawing.js", "explorer.js")


def render(subject: Subject) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", subject.title),
        tag("style", _asset("page.css")),
    )
    names = ("page.js", *(_GRAPH_SCRIPTS if subject.model else ()))
    scripts = (tag("script", _asset(name)) for name in names)
    body = tag("body", tag("main", *_sections(subject)), *scripts)
    return html_text(tag("html", head, body, lang="en"))


def _sections(subject: Subject) -> Iterator[Element]:
    model, conversion = subject.model, subject.conversion
    yield from overview.summary(subject)
    if model and conversion:
        yield from accuracy.advice(model, conversion)
        yield from accuracy.outputs(conversion)
    if model:
        yield from overview.placement(model)
    yield from overview.interface(subject)
    if model:
        yield explorer.explorer(model)
    if model and conversion:
        yield from accuracy.layers(model, conversion)
    if model:
        yield from inventory.of_flatbuffer(model)
    if subject.source:
        yield from inventory.of_source(subject.source)


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")
