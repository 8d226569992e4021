"""What quantizing and validating measured, and what would do better."""

from __future__ import annotations

from collections.abc import Iterator

from converter.report.conversion import Advice, ConversionReport
from converter.report.flatbuffer import FlatbufferDescription
from converter.report.layers import OpSummary
from converter.report.page.explorer import link
from converter.report.page.markup import Element, bar, command, grid, listed, section, tag, wrapped
from converter.report.text import counted, size_text

# A bar is full at this signal-to-noise ratio, and is marked below the other.
_BEST_DB, _POOR_DB = 60, 10
# Above this, only the rounding of float32 is left.
_FLOAT_DB = 100
# Fewer say too little about how much calls differ.
_ENOUGH_CALLS = 8
_REFERENCES = {
    "tensorflow": "TensorFlow",
    "jax": "JAX",
    "recording": "a recording",
    "unoptimized": "the unoptimized lowering",
}
_MEASURES = ("SQNR", "Top class agrees", "Cosine")


def advice(model: FlatbufferDescription, conversion: ConversionReport) -> Iterator[Element]:
    if not (conversion.advice and conversion.quantization):
        return
    calls = conversion.quantization.measured_calls
    helpful = [_advice(each, model, calls) for each in conversion.advice if each.helps]
    note = f"The commands report these figures for the worst output, on {counted(calls, 'call')}."
    if calls < _ENOUGH_CALLS:
        note += " With so few, new inputs may gain some dB more or less."
    if idle := [f"{x.flags} ({x.gain_db:+.1f} dB)" for x in conversion.advice if not x.helps]:
        note += f" Tried, without a clear gain: {'; '.join(idle)}."
    title = "For more accuracy" if helpful else "No change that was tried helps"
    yield section(title, tag("ol", *helpful, id="advice"), tag("p", *wrapped(note), class_="note"))


def _advice(advice: Advice, model: FlatbufferDescription, calls: int) -> Element:
    gain = tag("b", f"{advice.gain_db:+.1f} dB, to {advice.sqnr_db:.1f} dB")
    certainty = ""
    if advice.sqnr_db >= _FLOAT_DB:
        certainty = ", which is as good as the float model"
    elif calls >= _ENOUGH_CALLS:
        certainty = f", with a standard error of {advice.doubt_db:.1f} dB"
    growth = advice.size_bytes / model.size_bytes - 1
    cost = f"The file is {size_text(advice.size_bytes)} ({growth:+.0%})"
    if abs(advice.integer_share - model.integer_share) >= 0.005:
        cost += (
            f", and {advice.integer_share:.0%} of the multiply-adds are in integers, "
            f"not {model.integer_share:.0%}"
        )
    change = f"{advice.summary}, with ", tag("code", *wrapped(advice.flags))
    text = tag("p", *change, ": ", gain, f"{certainty}. {cost}. {advice.caveat}")
    return tag("li", text, command(advice.command))


def outputs(conversion: ConversionReport) -> Iterator[Element]:
    if report := conversion.quantization:
        rows = [
            (x.signature, x.name, *_measures(x.sqnr_db, x.agreement, x.cosine))
            for x in report.outputs
        ]
        remarks = filter(None, (report.method, *report.notes, conversion.accuracy))
        notes = (tag("p", _sentence(str(x)), class_="note") for x in remarks)
        table = [grid(("Signature", "Output", *_MEASURES), rows)] if rows else []
        yield section(f"Accuracy in {report.mode}, against the float model", *notes, *table)
    if (checked := conversion.validation) is not None:
        reference = _REFERENCES.get(checked.reference or "", checked.reference)
        method = f"{counted(checked.calls, 'call')} on {checked.runtime}, against {reference}."
        # A failure has shown the notes already, as its remedy.
        texts = [method] * bool(checked.calls) + checked.notes * checked.ok
        checks = ((x.name, _status(x.status), x.detail) for x in checked.checks)
        results = [
            (
                *(x.signature, x.name, _status(x.status), _error(x.max_error)),
                *_measures(x.sqnr_db, x.top_class_agreement, x.cosine_similarity),
                x.detail,
            )
            for x in checked.outputs
        ]
        headings = ("Signature", "Output", "Result", "Largest error", *_MEASURES, "Detail")
        yield section(
            f"Validation {checked.verdict}",
            *(tag("p", text, class_="note") for text in texts),
            grid(("Check", "Result", "Detail"), checks),
            *([grid(headings, results)] if results else []),
        )


def layers(model: FlatbufferDescription, conversion: ConversionReport) -> Iterator[Element]:
    by_name = {(x.name, x.op): x for x in reversed(model.layers)}

    def named(name: str, op: str) -> Element | str:
        return link(by_name[name, op], name) if (name, op) in by_name else name

    if report := conversion.quantization:
        worst_first = sorted(report.layers, key=lambda layer: layer.sqnr_db)
        yield from listed(
            "Layers that lose most",
            ("Op", "Mode", "SQNR", "Name"),
            ((x.op, x.mode, _decibels(x.sqnr_db), named(x.name, x.op)) for x in worst_first),
            "Each is quantized alone, and fed the float model's values. Later layers may damp or "
            "amplify its noise, so keeping it in float need not help the outputs.",
        )
        left = ((x.op, x.mode, x.reason, named(x.name, x.op)) for x in report.float_ops)
        yield from listed("Left in float", ("Op", "Mode", "Reason", "Name"), left)
    if (checked := conversion.validation) is not None:
        numbers = {key: at for at, graph in enumerate(model.graphs) for key in graph.signatures}
        by_place: dict[tuple[int | None, int], OpSummary] = {
            (x.graph, x.index): x for x in model.layers
        }
        # Keys that share a graph measure the same ops.
        found = {(numbers.get(x.signature), x.index): x for x in checked.layers}
        yield from listed(
            "Error after each layer",
            ("#", "Op", "Largest error", "SQNR", "Name"),
            (
                (link(by_place[at]), x.op, _error(x.max_error), _decibels(x.sqnr_db), x.name)
                for at, x in found.items()
                if at in by_place
            ),
            "Against the unoptimized lowering, with the error of the layers before it.",
            is_folded=checked.ok,
        )


def _status(status: str) -> Element | str:
    return tag("mark", status, class_="poor") if status == "failed" else status


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def _measures(
    sqnr: float | None, agreement: float | None, cosine: float | None
) -> tuple[object, str, str]:
    return (
        _decibels(sqnr),
        "" if agreement is None else f"{agreement:.1%}",
        "" if cosine is None else f"{cosine:.4f}",
    )


def _error(error: float | None) -> str:
    return "" if error is None else f"{error:.3g}"


def _decibels(sqnr: float | None) -> Element | str:
    return "" if sqnr is None else bar(f"{sqnr:.1f} dB", sqnr, _BEST_DB, "poor" * (sqnr < _POOR_DB))
