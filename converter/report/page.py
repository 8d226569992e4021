"""The report as one self-contained HTML page."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.resources import files
from typing import TYPE_CHECKING

from converter.report.conversion import ConversionReport
from converter.report.drawing import draw
from converter.report.flatbuffer import FlatbufferDescription
from converter.report.layers import OpSummary
from converter.report.markup import Element, grid, html_text, tag
from converter.report.summary import SignatureSummary
from converter.report.text import count_text, size_text

if TYPE_CHECKING:
    from converter.quantize.report import QuantizationReport
    from converter.report.saved_model import SavedModelDescription
    from converter.validation.report import ValidationReport

# The page loads nothing, whatever it holds.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'"
# A bar is full at this signal-to-noise ratio, and is marked below the other.
_BEST_DB, _POOR_DB = 60, 10


def render(
    model: FlatbufferDescription | None,
    source: SavedModelDescription | None = None,
    conversion: ConversionReport | None = None,
) -> str:
    subject = source or model
    assert subject is not None
    sections = [tag("h1", subject.path)]
    if model:
        sections.append(_tiles(model, conversion))
    if conversion:
        sections += [tag("p", warning, class_="warning") for warning in conversion.warnings]
    if source and source.refusal:
        sections += _section("It does not convert", tag("pre", source.refusal, class_="warning"))
    sections += _signatures((model or subject).signatures)
    if model and model.task:
        sections.append(tag("p", str(model.task)))
    if model:
        sections += _model(model)
    if conversion and conversion.validation:
        sections += _validation(conversion.validation)
    if conversion and conversion.quantization:
        sections += _quantization(conversion.quantization)
    if model:
        sections += _inventory(model)
    if source:
        sections += _source(source)
    assets = files(__package__)
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("title", subject.path),
        tag("style", (assets / "page.css").read_text("utf-8")),
    )
    script = tag("script", (assets / "page.js").read_text("utf-8"))
    return html_text(tag("html", head, tag("body", *sections, script), lang="en"))


def _section(title: str, *parts: Element) -> list[Element]:
    return [tag("h2", title), *parts]


def _listed(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> list[Element]:
    """A section with one table, or nothing where that would be empty."""
    present = list(rows)
    return _section(title, grid(headings, present)) if present else []


def _amount(text: Callable[[float], str], amount: int, most: int) -> Element:
    return _bar(text(amount) if amount else "", amount, most)


def _bar(text: str, amount: float, most: float, kind: str = "") -> Element:
    share = min(max(amount / most, 0), 1) if most and amount == amount else 0
    return tag("div", text, class_=f"bar {kind}", style=f"--share: {share:.1%}", data_value=amount)


def _decibels(sqnr: float | None) -> Element | str:
    return (
        "" if sqnr is None else _bar(f"{sqnr:.1f} dB", sqnr, _BEST_DB, "poor" * (sqnr < _POOR_DB))
    )


def _tiles(model: FlatbufferDescription, conversion: ConversionReport | None) -> Element:
    weights = sum(layer.weight_bytes for layer in model.layers)
    facts = {
        "file size" if model.size_bytes else "weights": size_text(model.size_bytes or weights),
        "ops": f"{len(model.layers):,}",
        "multiply-adds": count_text(sum(layer.multiply_adds for layer in model.layers)),
        "oldest runtime": model.min_runtime_version,
    }
    if conversion and conversion.quantization:
        facts["quantization"] = conversion.quantization.mode
        facts["accuracy"] = "; ".join(
            [*conversion.quantization.notes, conversion.quantization.method]
        )
    if conversion and conversion.validation:
        facts["validation"] = conversion.validation.verdict
    return tag(
        "div", *(tag("div", tag("b", fact), name) for name, fact in facts.items()), class_="tiles"
    )


def _signatures(signatures: Sequence[SignatureSummary]) -> list[Element]:
    rows = (
        (signature.key, f"{side} {position}", tensor.name, tensor, tensor.tensor_name)
        for signature in signatures
        for side, tensors in (("input", signature.inputs), ("output", signature.outputs))
        for position, tensor in enumerate(tensors)
    )
    return _listed("Signatures", ("Signature", "Position", "Name", "Type", "Tensor"), rows)


def _model(model: FlatbufferDescription) -> Iterator[Element]:
    by_graph = defaultdict(list)
    for layer in model.layers:
        by_graph[layer.graph].append(layer)
    drawings = []
    for number, graph in enumerate(model.graphs):
        drawings += [
            tag("h3", f"Subgraph {number}: {graph.name}"),
            draw(number, graph.inputs, by_graph[number]),
        ]
    most_bytes = max((layer.weight_bytes for layer in model.layers), default=0)
    most_work = max((layer.multiply_adds for layer in model.layers), default=0)
    rows = (_layer_row(layer, most_bytes, most_work) for layer in model.layers)
    yield from _section(
        "Graph and layers",
        tag(
            "input",
            id="filter",
            type="search",
            placeholder="Filter by op or name",
            aria_label="Filter",
        ),
        tag(
            "div",
            tag("div", *drawings, class_="scroll", id="graph"),
            tag("div", grid(("#", "Op", "Weights", "Multiply-adds", "Name"), rows), id="layers"),
            class_="panes",
        ),
        tag(
            "pre",
            "Click an op for its details, or a heading to sort. Dynamic sizes count as 1.",
            id="details",
        ),
    )


def _inventory(model: FlatbufferDescription) -> Iterator[Element]:
    yield from _listed(
        "Ops", ("Op", "Version", "Count"), ((x.op, x.version, x.count) for x in model.ops)
    )
    tensors = ((x.name, x.type, x.scaling) for x in model.quantized_tensors)
    yield from _listed("Quantized tensors", ("Name", "Type", "Quantization"), tensors)


def _layer_row(layer: OpSummary, most_bytes: int, most_work: int) -> Element:
    details = [
        f"{layer.op} (version {layer.version})  {layer.name}",
        f"inputs:  {', '.join(layer.inputs)}",
        f"outputs: {', '.join(layer.outputs)}",
        f"options: {', '.join(f'{name}={value}' for name, value in layer.attributes.items())}",
    ]
    cells = (
        f"{layer.graph}.{layer.index}",
        layer.op,
        _amount(size_text, layer.weight_bytes, most_bytes),
        _amount(count_text, layer.multiply_adds, most_work),
        layer.name,
    )
    box = f"op-{layer.graph}-{layer.index}"
    return tag(
        "tr", *(tag("td", cell) for cell in cells), data_box=box, data_details="\n".join(details)
    )


def _validation(report: ValidationReport) -> Iterator[Element]:
    def figures(error: float | None, sqnr: float | None) -> tuple[object, object]:
        return "" if error is None else f"{error:.3g}", _decibels(sqnr)

    checks = ((check.name, check.status, check.detail) for check in report.checks)
    yield from _listed("Validation", ("Check", "Result", "Detail"), checks)
    yield from (tag("p", note) for note in report.notes)
    outputs = (
        (x.signature, x.name, x.status, *figures(x.max_error, x.sqnr_db)) for x in report.outputs
    )
    yield from _listed(
        "Error by output", ("Signature", "Output", "Result", "Largest error", "SQNR"), outputs
    )
    layers = (
        (x.signature, x.index, x.op, *figures(x.max_error, x.sqnr_db), x.name)
        for x in report.layers
    )
    headings = ("Signature", "#", "Op", "Largest error", "SQNR", "Name")
    yield from _listed("Error by layer, with that of the layers before it", headings, layers)


def _quantization(report: QuantizationReport) -> Iterator[Element]:
    outputs = (
        (
            x.signature,
            x.name,
            _decibels(x.sqnr_db),
            *("" if y is None else y for y in (x.agreement, x.cosine)),
        )
        for x in report.outputs
    )
    columns = ("Signature", "Output", "SQNR", "Top class agrees", "Cosine")
    yield from _listed("Quantization error by output", columns, outputs)
    layers = ((x.op, x.mode, _decibels(x.sqnr_db), x.name) for x in report.layers)
    yield from _listed(
        "Quantization error of each layer alone", ("Op", "Mode", "SQNR", "Name"), layers
    )
    left = ((x.op, x.mode, x.reason, x.name) for x in report.float_ops)
    yield from _listed("Left in float", ("Op", "Mode", "Reason", "Name"), left)


def _source(source: SavedModelDescription) -> Iterator[Element]:
    yield from _listed("Meta graphs", ("Tags",), ([", ".join(tags)] for tags in source.all_tags))
    yield from _listed("Exported names", ("Name", "Trace"), source.traces())
    yield from _listed("Variables", ("Name", "Type"), ((x.name, x.type) for x in source.variables))
    yield from _listed("Assets", ("File",), ([name] for name in source.assets))
    yield from _listed("TensorFlow ops", ("Op", "Count"), source.ops.items())
