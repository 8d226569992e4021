"""`convert inspect`: describe a model of any kind."""

from __future__ import annotations

from pathlib import Path

import click

from converter import api
from converter.cli.output import Output, with_output


@click.command()
@click.argument("path", type=click.Path(path_type=Path, readable=False))
@click.option("--html", type=click.Path(path_type=Path), metavar="FILE", help="Also write a page.")
@click.option("--tags", metavar="A,B", help="The SavedModel's meta graph to describe.")
@with_output
def inspect(output: Output, path: Path, html: Path | None, tags: str | None) -> None:
    """Describe a model of any kind."""
    description = api.inspect(path, html=html, tags=tags)
    output.result(description.to_json(), description.lines())
