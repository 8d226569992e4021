"""A graph as an SVG drawing: a row for each depth, and each op under those that it reads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from converter.report.layers import OpSummary
from converter.report.markup import Element, tag

_WIDTH, _HEIGHT = 176, 38
_COLUMN, _ROW, _MARGIN = 196, 60, 40
_MOST_LETTERS = 25


class _Box(NamedTuple):
    x: float
    y: float


def draw(number: int, inputs: Sequence[str], layers: Sequence[OpSummary]) -> Element:
    reads: dict[int, list[int]] = {-1 - at: [] for at in range(len(inputs))}
    reads |= {layer.index: layer.reads for layer in layers}
    boxes = _arrange(reads)
    edges = " ".join(_edge(boxes[source], boxes[at]) for at in reads for source in reads[at])
    shapes = [
        _box(boxes[-1 - at], *text.rsplit(": ", 1), class_="input")
        for at, text in enumerate(inputs)
    ]
    for layer in layers:
        kind = "op heavy" if layer.multiply_adds else "op"
        result = "".join(layer.outputs[:1])
        shapes.append(
            _box(boxes[layer.index], layer.op, result, class_=kind, id=f"op-{number}-{layer.index}")
        )
    width = max((box.x for box in boxes.values()), default=0) + _WIDTH + _MARGIN
    height = max((box.y for box in boxes.values()), default=0) + _ROW
    return tag("svg", tag("path", d=edges, class_="edges"), *shapes, width=width, height=height)


def _arrange(reads: dict[int, list[int]]) -> dict[int, _Box]:
    depths: dict[int, int] = {}
    for at, sources in reads.items():
        depths[at] = max((depths[source] + 1 for source in sources), default=0)
    # Each op then sinks to just above its first reader, which keeps side branches short.
    lowest: dict[int, int] = {}
    for at in reversed(reads):
        if at >= 0:
            depths[at] = lowest.get(at, depths[at])
        for source in reads[at]:
            lowest[source] = min(lowest.get(source, depths[at] - 1), depths[at] - 1)
    rows = defaultdict(list)
    for at, depth in depths.items():
        rows[depth].append(at)
    boxes: dict[int, _Box] = {}
    for depth in sorted(rows):
        wanted = {at: fmean([boxes[source].x for source in reads[at]] or [0]) for at in rows[depth]}
        for column, at in enumerate(sorted(wanted, key=wanted.__getitem__)):
            boxes[at] = _Box(_MARGIN + column * _COLUMN, 12 + depth * _ROW)
    return boxes


def _edge(source: _Box, target: _Box) -> str:
    """An edge that skips rows runs down the gap beside its target's column."""
    start, end = (source.x + _WIDTH / 2, source.y + _HEIGHT), (target.x + _WIDTH / 2, target.y)
    bend = (_ROW - _HEIGHT) / 2
    if target.y - source.y <= _ROW:
        return "M{:g} {:g}C{:g} {:g} {:g} {:g} {:g} {:g}".format(
            *start, start[0], start[1] + bend, end[0], end[1] - bend, *end
        )
    lane = target.x - (_COLUMN - _WIDTH) / 2
    return (
        f"M{start[0]:g} {start[1]:g}v{bend:g}H{lane:g}V{end[1] - bend:g}H{end[0] - 12:g}v{bend:g}"
    )


def _box(box: _Box, title: str, detail: str, **attributes: str) -> Element:
    def line(text: str, y: int, kind: str) -> Element:
        short = text if len(text) <= _MOST_LETTERS else f"{text[: _MOST_LETTERS - 1]}…"
        return tag("text", short, x=_WIDTH / 2, y=y, class_=kind)

    outline = tag("rect", width=_WIDTH, height=_HEIGHT, rx=6)
    place = f"translate({box.x:g} {box.y:g})"
    return tag(
        "g",
        outline,
        line(title, 16, "title"),
        line(detail, 31, "detail"),
        transform=place,
        **attributes,
    )
