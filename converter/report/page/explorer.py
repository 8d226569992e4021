"""The drawing, the table of layers and the details, which explorer.js keeps in step."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from converter.report.flatbuffer import FlatbufferDescription
from converter.report.graphs import GraphSummary
from converter.report.layers import OpSummary
from converter.report.page.markup import Element, bar, data, grid, section, tag, wrapped
from converter.report.text import count_text, counted, size_text, work_text

_KEYS = (
    "Drag the drawing to move it, and pinch or scroll with Ctrl to zoom. "
    "With the keyboard: arrows, + and - in the drawing, and up and down in the table. "
    "Blue boxes do the multiply-adds, for which dynamic sizes count as 1."
)


def link(layer: OpSummary, text: str = "", **attributes: object) -> Element:
    """Following it selects the op."""
    text = text or f"{layer.graph}.{layer.index}"
    return tag("a", *wrapped(text), href=f"#op-{layer.graph}-{layer.index}", **attributes)


def explorer(model: FlatbufferDescription) -> Element:
    graphs = [_graph(model, number, graph) for number, graph in enumerate(model.graphs)]
    for layer in model.layers:
        graphs[layer.graph]["ops"].append(_op(layer))
    choices = (tag("option", graph["title"], value=at) for at, graph in enumerate(graphs))
    view = tag(
        "div",
        tag(
            "div",
            tag("select", *choices, id="subgraph", aria_label="Subgraph"),
            tag("a", id="caller"),
            _button("\N{MINUS SIGN}", "zoom-out", "Zoom out"),
            _button("+", "zoom-in", "Zoom in"),
            _button("Fit", "fit", "Show the whole graph"),
            class_="tools",
        ),
        tag("div", id="drawing", tabindex=0, role="group", aria_label="Drawing of the graph"),
    )
    search = tag("input", id="search", type="search", aria_label="Search")
    search.set("placeholder", "Search ops, names and types")
    table = tag(
        "div",
        tag("div", search, tag("output", id="found"), class_="tools"),
        _table(model.layers),
        tag("div", id="details", aria_live="polite"),
    )
    return section(
        "Graph and layers",
        tag("div", view, table, id="explorer"),
        tag("p", _KEYS, class_="note"),
        data(graphs, id="graphs"),
    )


def _button(text: str, id: str, label: str) -> Element:
    return tag("button", text, id=id, type="button", aria_label=label, title=label)


def _table(layers: list[OpSummary]) -> Element:
    def amount(text: Callable[[float], str], count: int, most: int) -> Element | str:
        return bar(text(count), count, most) if count else ""

    most_bytes = max((layer.weight_bytes for layer in layers), default=0)
    most_work = max((layer.multiply_adds for layer in layers), default=0)
    rows = (
        (
            link(layer, tabindex=-1),
            tag("span", layer.op, *[" ", tag("mark", "CPU")] * bool(layer.left_to_cpu)),
            amount(size_text, layer.weight_bytes, most_bytes),
            amount(count_text, layer.multiply_adds, most_work),
            layer.name,
        )
        for layer in layers
    )
    return grid(("#", "Op", "Weights", "Multiply-adds", "Name"), rows, id="layers")


def _graph(model: FlatbufferDescription, number: int, graph: GraphSummary) -> dict[str, Any]:
    title = ", ".join(graph.signatures) or graph.name
    if graph.caller:
        caller = next(x for x in model.layers if (x.graph, x.index) == graph.caller)
        title = f"{graph.role} of {caller.op} {caller.graph}.{caller.index}"
    if graph.rounds is not None:
        title += f", {counted(graph.rounds, 'round')}"
    if graph.multiply_adds:
        title += f" ({work_text(graph.multiply_adds, graph.is_lower_bound)} multiply-adds)"
    ends = {"inputs": graph.inputs, "outputs": graph.outputs, "sources": graph.sources}
    return {"title": f"{number}: {title}", "caller": graph.caller, "ops": [], **ends}


def _op(layer: OpSummary) -> dict[str, Any]:
    shown = ("op", "version", "name", "inputs", "outputs", "sources", "constants", "calls")
    # An empty list is unused, as RESHAPE's `new_shape` is beside an operand.
    settings = {
        name: x for name, x in layer.attributes.items() if "subgraph_index" not in name and x != []
    }
    activation = layer.attributes.get("fused_activation_function")
    return {
        **{name: getattr(layer, name) for name in shown},
        "options": ", ".join(f"{name}={value}" for name, value in settings.items()),
        "activation": None if activation == "NONE" else activation,
        "isHeavy": bool(layer.multiply_adds),
        "onCpu": layer.left_to_cpu,
    }
