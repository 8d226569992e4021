"""`convert inspect`: describe a model of any kind."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from converter import api
from converter.cli.output import Output, with_output
from converter.cli.params import PATH, GroupedHelp, conversion_flags


@click.command(cls=GroupedHelp)
@click.argument("path", type=PATH)
@click.option("--html", type=click.Path(path_type=Path), metavar="FILE", help="Also write a page.")
@conversion_flags(lambda flag: flag.decides_conversion)
@with_output
def inspect(output: Output, path: Path, **flags: Any) -> None:
    """Describe a model of any kind, and tell whether it converts with the given flags."""
    description = api.inspect(path, **flags)
    output.result(description.to_json(), description.lines())
