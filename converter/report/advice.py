"""Finding changes that make a quantized model more accurate, by converting it with each."""

from __future__ import annotations

import gc
import glob
import math
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from converter.errors import ConverterError
from converter.frontends.source import Source
from converter.ir import Program
from converter.options import Options
from converter.pipeline import build
from converter.progress import Progress
from converter.quantize import modes
from converter.quantize.report import LayerError, OutputError, QuantizationReport
from converter.report.command import flags_of
from converter.report.conversion import Advice, ConversionReport
from converter.report.text import counted
from converter.report.verdict import scratch_file
from converter.report.work import Workload

# No app notices noise this far below the signal.
_AMPLE_DB = 40
# Half the noise.
_LEAST_GAIN_DB = 3
# A gain of fewer standard errors may be the luck of the measured calls.
_DOUBTS = 2
_SEARCHED_GAIN_DB = 6
# Layers are named one by one only where so few make this share of the noise.
_MOST_NAMED, _NOISE_SHARE = 4, 0.7
# Changes that make the file this many times larger rank last, and by their size.
_MUCH_LARGER = 1.25
# In multiply-adds over all measured calls. Counts, and not times, so that a page is reproducible.
_MOST_SEARCHED_WORK, _MOST_TRIED_WORK = 2**31, 2**36
# Of a sequence whose length is dynamic.
_USUAL_LENGTH = 100
_WIDER_MODES = {
    modes.INT8: (modes.INT16X8, modes.DYNAMIC),
    modes.INT16X8: (modes.WEIGHTS_INT8, modes.FLOAT16),
    modes.DYNAMIC: (modes.WEIGHTS_INT8, modes.FLOAT16),
    modes.WEIGHTS_INT8: (modes.FLOAT16,),
    modes.WEIGHTS_INT4: (modes.DYNAMIC, modes.WEIGHTS_INT8),
}
_MEANINGS = {
    modes.INT16X8: "Give activations 16 bits",
    modes.DYNAMIC: "Keep activations in float and weights in 8 bits",
    modes.WEIGHTS_INT8: "Compute in float, and only store the weights in 8 bits",
    modes.FLOAT16: "Compute in float, and store the weights in 16 bits",
}
_CAVEATS = {modes.INT16X8: "LiteRT's 16-bit kernels are much slower than its 8-bit ones."}


class _Change(NamedTuple):
    summary: str
    settings: dict[str, Any]
    caveat: str = ""


def advise(
    source: Source,
    program: Program,
    report: ConversionReport,
    options: Options,
    command_with: Callable[..., str],
    progress: Progress,
) -> list[Advice]:
    """Every change that was tried. Those that help come first, and of them the smallest."""
    before = report.quantization
    if not (before and before.outputs) or _worst(before).sqnr_db >= _AMPLE_DB:
        return []
    work = before.measured_calls * _work_of_a_call(program)
    changes = list(_changes(before, options, may_search=work <= _MOST_SEARCHED_WORK))
    tried: list[Advice] = []
    with progress("trying changes", len(changes)) as advance:
        for change in changes:
            if len(tried) * work > _MOST_TRIED_WORK and any(each.helps for each in tried):
                break
            # The target or another option may rule the change out.
            with suppress(ConverterError):
                command = command_with(**change.settings)
                tried.append(_measured(source, options, change, command, _worst(before)))
            # A graph is full of cycles, and holds a trial's weights.
            gc.collect()
            advance()
    modest = _MUCH_LARGER * report.size_bytes
    return sorted(tried, key=lambda each: (not each.helps, max(each.size_bytes, modest)))


def _work_of_a_call(program: Program) -> int:
    work = Workload(program.graphs)
    sizes = (x.type.sizes for signature in program.signatures for x in signature.graph.inputs)
    has_length = any(each is None or -1 in each[1:] for each in sizes)
    most = max(work.of_graph[signature.graph].multiply_adds for signature in program.signatures)
    return most * (_USUAL_LENGTH if has_length else 1)


def _worst(report: QuantizationReport) -> OutputError:
    return min(report.outputs, key=lambda output: output.sqnr_db)


def _changes(report: QuantizationReport, options: Options, may_search: bool) -> Iterator[_Change]:
    """From those that touch a few layers to those that touch all."""
    if not options.all_integer:
        if names := _noisiest(report.layers):
            kept = (*options.keep_float, *map(glob.escape, names))
            which = "layer that loses" if len(names) == 1 else f"{len(names)} layers that lose"
            yield _Change(f"Keep the {which} most in float", {"keep_float": kept})
        if may_search and math.isfinite(worst := _worst(report).sqnr_db):
            wanted = max(math.ceil(worst) + _SEARCHED_GAIN_DB, 20)
            summary = "Let a search raise the precision of {raised}"
            yield _Change(summary, {"min_sqnr": float(wanted)})
    for mode in _WIDER_MODES.get(report.mode, ()):
        settings = {"quantize": mode}
        if mode == modes.INT16X8:
            ends = ("input_type", "output_type")
            settings |= {end: "int16" for end in ends if getattr(options, end) != modes.FLOAT32}
        yield _Change(_MEANINGS[mode], settings, _CAVEATS.get(mode, ""))


def _noisiest(layers: Sequence[LayerError]) -> list[str]:
    """The few that make most of the noise, or none where it is spread over many."""
    noises = sorted(((10 ** (-x.sqnr_db / 10), x.name) for x in layers if x.name), reverse=True)
    amounts = [noise for noise, _ in noises]
    counts = range(1, min(_MOST_NAMED, len(noises) // 2) + 1)
    count = next((n for n in counts if sum(amounts[:n]) >= _NOISE_SHARE * sum(amounts)), 0)
    return list(dict.fromkeys(name for _, name in noises[:count]))


def _measured(
    source: Source, options: Options, change: _Change, command: str, before: OutputError
) -> Advice:
    changed = replace(options, **change.settings)
    program, report = build(source, replace(changed, report=None, dump=None))
    assert report
    with scratch_file(program, changed) as path:
        size = path.stat().st_size
    after = _worst(report)
    gain, doubt = after.sqnr_db - before.sqnr_db, math.hypot(before.doubt_db, after.doubt_db)
    return Advice(
        summary=change.summary.format(raised=counted(report.raised, "layer")),
        flags=shlex.join(flags_of(changed, options)),
        command=command,
        sqnr_db=after.sqnr_db,
        gain_db=round(gain, 2),
        doubt_db=round(doubt, 2),
        helps=gain >= max(_LEAST_GAIN_DB, _DOUBTS * doubt),
        size_bytes=size,
        integer_share=Workload(program.graphs).integer_share,
        caveat=change.caveat,
    )
