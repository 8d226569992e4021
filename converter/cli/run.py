"""`convert run`: run a flatbuffer, and show or store its results."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from converter.cli.output import Output, with_output
from converter.cli.params import PATH, SAMPLES_HELP, GroupedHelp, conversion_flags
from converter.errors import located
from converter.files import check_outputs
from converter.frontends.source import Call
from converter.ir import Array
from converter.ir.types import STRING, dtype_name
from converter.options import BUNDLED, RUNTIMES, parse_options
from converter.report.text import table
from converter.runtime.isolation import isolated_engine
from converter.runtime.profile import OpTime, Profiler
from converter.samples import random_calls
from converter.samples.listing import sample_files
from converter.samples.preprocessing import Preprocessing, SampleSet
from converter.samples.saving import array_archive, joined
from converter.samples.sources import Batch, read_batches
from converter.tflite.task_metadata import task_of
from converter.tflite.text import with_strings
from converter.validation.calls import types_of
from converter.validation.classes import Predictions
from converter.validation.loops import ending_calls
from converter.validation.structure import refuse_damage

_MOST_SHOWN = 8


@click.command(cls=GroupedHelp)
@click.argument("model", type=PATH)
@click.option(
    "--signature", "key", metavar="KEY", help="Default: the only one, or serving_default."
)
@click.option("--inputs", type=PATH, help=SAMPLES_HELP)
@click.option("--out", type=PATH, metavar="FILE.npz", help="Store the outputs, by name.")
@click.option(
    "--runtime",
    type=click.Choice(RUNTIMES),
    default=BUNDLED,
    help="What runs the model. Default: bundled.",
)
@click.option("--profile", is_flag=True, help="Show the bundled interpreter's time by op.")
@conversion_flags(lambda flag: flag.prepares)
@with_output
def run(
    output: Output,
    model: Path,
    key: str | None,
    inputs: Path | None,
    out: Path | None,
    runtime: str,
    profile: bool,
    **flags: Any,
) -> None:
    """Run a flatbuffer."""
    if profile and runtime != BUNDLED:
        raise click.UsageError("--profile works only with --runtime bundled")
    check_outputs([out], [model, *sample_files([inputs])])
    profiler = Profiler() if profile else None
    options, results = parse_options(flags), []
    with (
        located(model=str(model)),
        isolated_engine(model, runtime, observe=profiler) as engine,
        output.progress("running", None) as advance,
    ):
        refuse_damage(engine.file)
        signature = engine.signature(key)
        task = task_of(engine.file)
        predictions = Predictions(signature, task.labels if task else [], inputs)
        if inputs:
            samples = SampleSet(
                inputs, Preprocessing.of(options, task), functools.cache(output.warn)
            )
            types = types_of(signature.inputs, signature.graph.inputs)
            batches = read_batches(samples, types, as_given=True)
        else:
            made_up = [Call(signature.key, random_calls(signature)[0])]
            ending = ending_calls(engine.file.program, [signature], made_up)
            batches = (Batch(call.inputs) for call in ending)
        for batch in batches:
            results.append(with_strings(signature.outputs, engine.run(key, batch.inputs)))
            predictions.add(batch, results[-1])
            advance()
        seconds = engine.seconds
        times = profiler.measure(lambda: engine.run(key, batch.inputs)) if profiler else []
    arrays = joined(results, types_of(signature.outputs, signature.graph.outputs))
    if out:
        with array_archive(out) as add:
            add(arrays)
    document = {
        "ok": True,
        "model": str(model),
        "signature": signature.key,
        "runtime": runtime,
        "inputs": inputs and str(inputs),
        "calls": len(results),
        "seconds": seconds,
        "outputs": {name: _summary(array) for name, array in arrays.items()},
        "out": out and str(out),
        **predictions.to_json(),
        "profile": [each._asdict() for each in times] if profile else None,
    }
    output.result(document, [*_lines(document), *predictions.lines(), *_profile_lines(times)])


def _summary(array: Array) -> dict[str, Any]:
    first = array.ravel()[:_MOST_SHOWN].tolist()
    if array.dtype == STRING:
        first = [item.decode(errors="backslashreplace") for item in first]
    summary = {"dtype": dtype_name(array.dtype), "shape": list(array.shape), "first": first}
    if array.size and array.dtype.kind in "iuf":
        summary |= {"min": np.min(array).item(), "max": np.max(array).item()}
    return summary


def _lines(document: Mapping[str, Any]) -> Iterator[str]:
    calls = "1 call" if document["calls"] == 1 else f"{document['calls']} calls"
    yield (
        f"signature {document['signature']}: {calls} on {document['inputs'] or 'random inputs'}, "
        f"{1000 * document['seconds']:.1f} ms ({document['runtime']})"
    )
    for name, summary in () if document["top"] else document["outputs"].items():
        shown = [f"{x:.6g}" if isinstance(x, float) else repr(x) for x in summary["first"]]
        if np.prod(summary["shape"]) > _MOST_SHOWN:
            span = f" from {summary['min']:.6g} to {summary['max']:.6g}" if "min" in summary else ""
            shown.append(f"...{span}")
        sizes = ",".join(map(str, summary["shape"]))
        yield f"  {name}  {summary['dtype']}[{sizes}]  {' '.join(shown)}"
    if document["out"]:
        yield f"wrote {document['out']}"


def _profile_lines(times: Sequence[OpTime]) -> Iterator[str]:
    total = sum(each.milliseconds for each in times) or 1
    rows = ([op, runs, f"{spent:.3f} ms", f"{spent / total:.0%}"] for op, runs, spent in times)
    return table("time by op (runs, time, share)", rows)
