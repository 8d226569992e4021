"""Convert full-size models with liteconvert and TFLiteConverter, and compare cost and results."""

from __future__ import annotations

import json
from pathlib import Path

import click

from benchmarks import catalog, others, report, zoo
from benchmarks.measure import measure

_ROOT = Path(__file__).parent.parent
_PAGE = _ROOT / "docs" / "performance.md"
_PATH = click.Path(path_type=Path)


@click.command(help=__doc__)
@click.argument("models", nargs=-1, type=click.Choice(list(catalog.MODELS)))
@click.option(
    "--others", "are_others", is_flag=True, help="Take the second set of models (1.5 GB)."
)
@click.option(
    "--zoo",
    "cache",
    type=_PATH,
    default=_ROOT / "build" / "zoo",
    help="Where the models are built once and kept (1.2 GB). Default: build/zoo.",
)
@click.option("--quantize", type=click.Choice(["float16", "dynamic", "int8"]))
@click.option("--threads", default=1, help="For the runtimes. Times are the sum over all threads.")
@click.option("--chart", type=_PATH, help="Write the chart here, as SVG.")
@click.option("--json", "figures", type=_PATH, help="Write the figures here.")
@click.option("--update-docs", is_flag=True, help="Put the results in docs/performance.md.")
def main(
    models: tuple[str, ...],
    are_others: bool,
    cache: Path,
    quantize: str | None,
    threads: int,
    chart: Path | None,
    figures: Path | None,
    update_docs: bool,
) -> None:
    results = {}
    for name in models or (others if are_others else zoo).MODELS:
        if not zoo.is_built(cache / name):
            click.echo(f"building {name}", err=True)
            catalog.build(name, cache / name)
        click.echo(f"measuring {name}", err=True)
        results[name] = measure(cache / name, quantize, threads)
    text = report.markdown(results)
    click.echo(text)
    if figures:
        figures.write_text(json.dumps(results, indent=1) + "\n")
    if chart:
        chart.write_text(report.chart(results))
    if update_docs:
        section = " ".join(["other"] * are_others + [quantize or "float"])
        _PAGE.write_text(report.with_section(_PAGE.read_text(), section, text))
    if update_docs and not (quantize or are_others):
        _PAGE.with_suffix(".svg").write_text(report.chart(results))


if __name__ == "__main__":
    main(prog_name="bin/benchmark")
