"""The flags that choose how a model is converted, in the groups that `--help` shows."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from converter.options import FLAGS, Flag
from converter.parsers import Choice, file_path, flag, switch

Command = TypeVar("Command", bound=Callable[..., Any])

# Whoever reads the file says why it cannot, and with the status of a failure.
PATH = click.Path(path_type=Path, readable=False)
SAMPLES_HELP = "Arrays, photos, sounds, CSV or text. Default: seeded random arrays."


def conversion_flags(
    keep: Callable[[Flag], bool] = lambda _: True,
) -> Callable[[Command], Command]:
    """Adds the flags to a command. Their values are for `parse_options`."""

    def decorate(command: Command) -> Command:
        for name, each in reversed(FLAGS.items()):
            if keep(each):
                command = click.option(flag(name), cls=_Grouped, **_settings(each))(command)
        return command

    return decorate


class _Grouped(click.Option):
    def __init__(self, *arguments: Any, group: str, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.group = group


def _settings(each: Flag) -> dict[str, Any]:
    settings: dict[str, Any] = {"group": each.group, "help": each.help, "metavar": each.metavar}
    settings["multiple"] = each.is_repeatable
    if each.parse is switch:
        settings |= {"is_flag": True, "default": None}
    elif isinstance(each.parse, Choice):
        settings["type"] = click.Choice(each.parse.words)
    elif each.parse is file_path:
        settings["type"] = click.Path(dir_okay=each.metavar != "FILE")
    return settings


class GroupedHelp(click.Command):
    """Lists the conversion flags under their headings, after the command's own."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for param in self.get_params(ctx):
            if isinstance(param, click.Option) and (record := param.get_help_record(ctx)):
                heading = param.group if isinstance(param, _Grouped) else "Options"
                sections.setdefault(heading, []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records, col_max=34)
