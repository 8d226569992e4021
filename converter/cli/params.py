"""The flags that choose how a model is converted, in the groups that `--help` shows."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, TypeVar

import click

from converter.options import BOUNDARY_TYPES, QUANTIZE_MODES, RNN_STYLES, TARGETS

Command = TypeVar("Command", bound=Callable[..., Any])

_SWITCH: dict[str, Any] = {"is_flag": True, "default": None}
_FILE: dict[str, Any] = {"type": click.Path(dir_okay=False)}


def _one(metavar: str) -> dict[str, Any]:
    return {"metavar": metavar}


def _many(metavar: str) -> dict[str, Any]:
    return {"metavar": metavar, "multiple": True}


def _choice(choices: Collection[str], metavar: str | None = None) -> dict[str, Any]:
    return {"type": click.Choice(list(choices)), "metavar": metavar}


GROUPS: dict[str, dict[str, tuple[dict[str, Any], str]]] = {
    "What to convert": {
        "--signature": (_many("KEY"), "A signature to export. Repeatable. Default: all."),
        "--exported-name": (_many("NAME[@N]"), "A function saved on the object. Repeatable."),
        "--tags": (_one("A,B"), "The meta graph. Default: the only one, else serve."),
        "--input-tensor": (_many("[NAME=]NODE[:N]"), "Start at this tensor. Repeatable."),
        "--output-tensor": (_many("[NAME=]NODE[:N]"), "End at this tensor. Repeatable."),
    },
    "Inputs and outputs": {
        "--input-shape": (
            _many("NAME=1,224,224,3"),
            "Pin sizes; -1 or ? stays dynamic. Repeatable.",
        ),
        "--batch-size": (_one("N"), "Pin every dynamic first dimension."),
        "--input-order": (_one("A,B"), "The inputs' positions in the file."),
        "--output-order": (_one("A,B"), "The outputs' positions in the file."),
    },
    "Where it runs": {
        "--target": (_choice(TARGETS), "Whose kernels the model must fit. Default: cpu."),
        "--runtime-version": (_one("X.Y"), "The oldest runtime that must load the model."),
        "--rnn": (_choice(RNN_STYLES), "How recurrent layers are emitted. Default: loop."),
        "--allow-custom-ops": (_SWITCH, "Emit what has no builtin as a custom op."),
        "--allow-flex": (_SWITCH, "Emit what has no builtin as a Select TF op."),
        "--no-optimize": (_SWITCH, "Plain lowering, no fusion."),
    },
    "Quantization": {
        "--quantize": (_choice(QUANTIZE_MODES, "MODE"), f"{', '.join(QUANTIZE_MODES)}."),
        "--calibration": (_many("[KEY=]PATH"), "Samples, as .npz or .npy. One for each signature."),
        "--input-type": (_choice(BOUNDARY_TYPES, "TYPE"), f"{', '.join(BOUNDARY_TYPES)}."),
        "--output-type": (_choice(BOUNDARY_TYPES, "TYPE"), "Likewise."),
        "--per-tensor": (_SWITCH, "One scale for each weight tensor, not each channel."),
        "--keep-float": (_many("GLOB"), "Leave ops of this name in float. Repeatable."),
        "--recipe": (_FILE, "A TOML file that sets modes by op type or name."),
        "--min-sqnr": (_one("DB"), "Raise ops' precision until outputs are this accurate."),
        "--write-recipe": (_FILE, "Store the recipe that was used or found."),
    },
    "Checks and other files": {
        "--validate": (_SWITCH, "Validate before the file is put in place."),
        "--against": (
            _one("REFERENCE"),
            "tensorflow (the default, if installed), unoptimized or FILE.npz.",
        ),
        "--report": (_FILE, "Also write an HTML report."),
        "--c-array": (_FILE, "Also write a C array and its header."),
        "--strip-names": (_SWITCH, "Drop tensor names."),
        "--dump": (_one("DIR"), "Write the graph after each stage, and which rules fired."),
    },
}


def conversion_flags(without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Adds the flags to a command. Their values are for `parse_options`."""

    def decorate(command: Command) -> Command:
        flags = [item for group in GROUPS.values() for item in group.items()]
        for flag, (settings, text) in reversed(flags):
            if flag not in without:
                command = click.option(flag, help=text, **settings)(command)
        return command

    return decorate


class GroupedHelp(click.Command):
    """Lists the conversion flags under their headings, after the command's own."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (param for param in self.get_params(ctx) if isinstance(param, click.Option))
        rows = {param.opts[0]: param.get_help_record(ctx) for param in options}
        grouped = {flag for group in GROUPS.values() for flag in group}
        for heading, flags in {"Options": [f for f in rows if f not in grouped], **GROUPS}.items():
            if records := [record for flag in flags if (record := rows.get(flag))]:
                with formatter.section(heading):
                    formatter.write_dl(records, col_max=34)
