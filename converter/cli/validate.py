"""`convert validate`: check a flatbuffer's structure and values."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from converter.cli.output import FAILED, Output, with_output
from converter.cli.params import PATH, SAMPLES_HELP, GroupedHelp, conversion_flags
from converter.options import FLAGS, RUNTIMES
from converter.validation.request import parse_request


@click.command(cls=GroupedHelp)
@click.argument("model", type=PATH)
@click.option(
    "--model",
    "--saved-model",
    "saved_model",
    type=PATH,
    metavar="PATH",
    help="The model that it came from.",
)
@click.option("--inputs", metavar="[KEY=]PATH", multiple=True, help=SAMPLES_HELP)
@click.option("--against", metavar="REFERENCE", help=FLAGS["against"].help)
@click.option("--record", metavar="FILE.npz", help="Store the calls and the reference's answers.")
@click.option(
    "--runtime",
    type=click.Choice(RUNTIMES),
    help="What runs the file. Default: litert where it is installed, else bundled.",
)
@click.option(
    "--tolerance",
    type=float,
    metavar="T",
    help="A float may be off by T * (its size + the output's RMS). Default: 0.0001.",
)
@click.option(
    "--min-sqnr",
    type=float,
    metavar="DB",
    help="Judge outputs by their noise instead, as is the default for a quantized file.",
)
@click.option(
    "--min-agreement",
    type=float,
    metavar="SHARE",
    help="How often a quantized file's top class must be the reference's. Default: 0.5.",
)
@click.option("--by-layer", is_flag=True, help="Also give each op's error, in the JSON.")
@conversion_flags(lambda flag: flag.selects or flag.prepares)
@with_output
def validate(output: Output, model: Path, saved_model: Path | None, **flags: Any) -> None:
    """Check a flatbuffer's structure, and then its values."""
    from converter.validation.driver import run_validation

    request = parse_request(flags, has_saved_model=bool(saved_model))
    report = run_validation(model, saved_model, request, output.progress)
    document = report.to_json()
    for warning in report.warnings:
        output.warn(warning)
    if report.ok:
        output.result(document, report.lines())
        return
    error = report.error().locate(model=str(model))
    output.result(document | {"error": error.to_json()}, report.lines())
    is_shown = not (output.quiet or output.as_json)
    output.error(f"{model}: validation {report.verdict}" if is_shown else str(error))
    sys.exit(FAILED)
