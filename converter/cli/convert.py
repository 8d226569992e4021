"""`convert` itself, which also leads to the other commands."""

from __future__ import annotations

import os
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from converter._version import VERSION
from converter.cli.output import Output, with_output
from converter.cli.params import GroupedHelp, conversion_flags
from converter.cli.tflite_convert import tflite_convert_flags, translated
from converter.options import parse_options

# Each is the command of that name in the module of that name, imported when it is asked for.
_COMMANDS = ("run", "validate", "inspect", "batch")
_EXAMPLES = """\b
Examples:
  convert --saved-model exports/net --out net.tflite
  convert --model net.keras --out net.tflite --batch-size 1 --validate
  convert --model float.tflite --out net.tflite --quantize int8 --calibration samples/
  convert run net.tflite --inputs call.npz --out answers.npz
  convert inspect exports/net
  convert batch exports/ --out-dir converted/
"""


class _Commands(GroupedHelp, click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"converter.cli.{cmd_name}"), cmd_name)
        return command

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        super().format_options(ctx, formatter)


@click.command(
    cls=_Commands,
    invoke_without_command=True,
    no_args_is_help=True,
    subcommand_metavar="[COMMAND ...]",
    epilog=_EXAMPLES,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)
@click.option(
    "--model",
    "--saved-model",
    "saved_model",
    type=click.Path(),
    metavar="PATH",
    help="A SavedModel, a Keras file, a frozen graph, a JAX export or a flatbuffer.",
)
@click.option("--out", type=click.Path(), metavar="FILE", help="Where to write the flatbuffer.")
@conversion_flags()
@tflite_convert_flags
@click.version_option(VERSION, prog_name="liteconvert")
@with_output
def convert(output: Output, **flags: Any) -> None:
    """Convert a model to a TFLite flatbuffer, without TensorFlow."""
    if command := click.get_current_context().invoked_subcommand:
        if any(flags.values()) or output.as_json or output.quiet:
            raise click.UsageError(f"the options of {command} go after its name")
        return
    flags = translated(flags)
    saved_model, out = flags.pop("saved_model"), flags.pop("out")
    if not saved_model or not out:
        raise click.UsageError(f"Missing option '{'--out' if saved_model else '--saved-model'}'.")

    # NumPy would spend time on starting threads that a conversion does not use.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from converter.conversion import run_conversion

    report = run_conversion(Path(saved_model), Path(out), parse_options(flags), output.progress)
    for warning in report.warnings:
        output.warn(warning)
    output.result(report.to_json(), report.lines())
