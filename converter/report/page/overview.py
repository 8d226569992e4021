"""The top of the page: how it went, the main figures, and how an app calls the model."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping

from converter.errors import ConverterError, listing
from converter.report.flatbuffer import FlatbufferDescription
from converter.report.layers import OpSummary
from converter.report.page.explorer import link
from converter.report.page.markup import Element, command, listed, section, tag, wrapped
from converter.report.page.subject import Subject
from converter.report.text import counted, size_text, work_text
from converter.tflite.task_metadata import TaskMetadata


def summary(subject: Subject) -> Iterator[Element]:
    yield tag("h1", *wrapped(subject.title))
    if subject.command:
        yield command(subject.command)
    verdict = subject.source or subject.model
    if subject.failure:
        yield _failure(subject.failure)
    elif verdict and verdict.refusal:
        title = f"It does not convert for {verdict.target}"
        yield tag("section", tag("h2", title), tag("pre", verdict.refusal), class_="failure")
    tiles = (tag("div", tag("b", fact), name) for fact, name in _facts(subject))
    yield tag("div", *tiles, class_="tiles")
    if told := subject.conversion or verdict:
        yield from (tag("p", *wrapped(text), class_="warning") for text in told.warnings)


def _failure(error: ConverterError) -> Element:
    parts = {"Node": error.node, "Op": error.op, "Cause": error.cause, "Remedy": error.remedy}
    title = tag("h2", "The conversion failed, and wrote no model")
    return tag("section", title, _terms(parts), class_="failure")


def _terms(texts: Mapping[str, str | None]) -> Element:
    pairs = ((tag("dt", name), tag("dd", *wrapped(text))) for name, text in texts.items() if text)
    return tag("dl", *itertools.chain(*pairs))


def _facts(subject: Subject) -> Iterator[tuple[str, str]]:
    model, conversion = subject.model, subject.conversion
    verdict = subject.source or model
    if verdict and verdict.converts:
        yield "converts", f"for {verdict.target}"
    if model:
        weights = sum(layer.weight_bytes for layer in model.layers)
        yield size_text(model.size_bytes or weights), "file size" if model.size_bytes else "weights"
        yield f"{len(model.layers):,}", "ops"
        yield work_text(model.multiply_adds, model.is_lower_bound), "multiply-adds in a call"
        yield model.min_runtime_version, "oldest runtime"
    if model and model.has_accelerator:
        left = sum(bool(layer.left_to_cpu) for layer in model.layers)
        yield counted(left, "op") if left else "no op", "left on the CPU"
    if (told := conversion or verdict) and (arena := told.arena):
        how = "arena, measured on TFLite Micro" if arena.is_measured else "arena, a lower bound"
        yield counted(arena.size_bytes, "byte"), how
    if conversion and (quantization := conversion.quantization):
        figures = [output.sqnr_db for output in quantization.outputs]
        worst = f"{min(figures):.1f} dB" if figures else "unmeasured"
        yield worst, f"worst output in {quantization.mode}"
    if conversion and (validation := conversion.validation) is not None:
        yield validation.verdict, f"validation on {validation.runtime}"


def placement(model: FlatbufferDescription) -> Iterator[Element]:
    groups: dict[tuple[str, ...], list[OpSummary]] = defaultdict(list)
    for layer in model.layers:
        if layer.left_to_cpu:
            groups[layer.op, layer.left_to_cpu["reason"], layer.left_to_cpu["remedy"]].append(layer)
    rows = (
        (op, tag("div", *(tag("div", link(x, x.name)) for x in layers)), reason, remedy)
        for (op, reason, remedy), layers in groups.items()
    )
    return listed("Ops left on the CPU", ("Op", "Where", "Reason", "Remedy"), rows)


def interface(subject: Subject) -> Iterator[Element]:
    described = subject.model or subject.source
    graphs = subject.model.graphs if subject.model else []
    signatures = {x.key: x for x in described.signatures} if described else {}
    # Keys that share a graph are one signature to a reader.
    groups = [x.signatures for x in graphs if x.signatures] or [[key] for key in signatures]
    rows = (
        (", ".join(keys), f"{side} {position}", tensor.name, tensor, tensor.tensor_name)
        for keys in groups
        for side, position, tensor in signatures[keys[0]].ports()
    )
    yield from listed("Signatures", ("Signature", "Position", "Name", "Type", "Tensor"), rows)
    if model := subject.model:
        state = ((x.name, x.type, ", ".join(x.signatures)) for x in model.state)
        note = "The model keeps these from one call to the next."
        yield from listed("State", ("Name", "Type", "Used by"), state, note)
    if model and model.task:
        yield _task(model.task)


def _task(task: TaskMetadata) -> Element:
    facts = {
        "Task": task.kind or "of another kind",
        "Mean": ", ".join(f"{x:g}" for x in task.mean),
        "Standard deviation": ", ".join(f"{x:g}" for x in task.std),
        "Sample rate": f"{task.sample_rate} Hz" if task.sample_rate else "",
        "Labels": f"{len(task.labels):,}: {listing(task.labels)}" if task.labels else "",
    }
    return section("Task metadata", _terms(facts))
