"""A batch's results as a table, as JUnit XML and as Markdown. Names stay text in each."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

from converter.batch.results import Result, tally, worst_sqnr
from converter.cli.output import printable
from converter.report.text import size_text, table

# No line starts with a name, which GitHub Actions could take for a command.
_HEADINGS = ("result", "model", "ops", "size", "SQNR", "time")
# An underscore within a word means nothing to Markdown.
_MARKUP = re.compile(r"[\\`*\[\]|~$!@:]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.")
_MOST_CELL_LENGTH = 500


def _cells(result: Result) -> list[str]:
    figures = ["", "", ""]
    if report := result.report:
        sqnr = worst_sqnr(report, "validation") or worst_sqnr(report, "quantization")
        noise = "" if sqnr is None else f"{sqnr:.1f} dB"
        figures = [str(report["op_count"]), size_text(report["size_bytes"]), noise]
    return [result.outcome, printable(result.name), *figures, f"{result.seconds:.2f} s"]


def _totals(results: Sequence[Result], seconds: float) -> str:
    counts = ", ".join(f"{count} {outcome}" for outcome, count in tally(results).items())
    return f"{counts or 'no models'} in {seconds:.1f} s"


def lines(results: Sequence[Result], seconds: float) -> Iterator[str]:
    yield from table("models", [_HEADINGS, *map(_cells, results)])
    yield _totals(results, seconds)


def junit(results: Sequence[Result], seconds: float) -> str:
    """A failure that the manifest expects counts as skipped."""
    totals = {
        "tests": str(len(results)),
        "failures": str(sum(not result.ok for result in results)),
        "errors": "0",
        "skipped": str(sum(bool(result.ok and result.error) for result in results)),
        "time": f"{seconds:.3f}",
    }
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", totals, name="liteconvert")
    for result in results:
        facts = {"name": printable(result.name), "time": f"{result.seconds:.3f}"}
        case = ElementTree.SubElement(suite, "testcase", facts, classname="liteconvert")
        if text := [printable(line) for each in result.messages for line in each.split("\n")]:
            kind = "skipped" if result.ok else "failure"
            ElementTree.SubElement(case, kind, message=text[0]).text = "\n".join(text)
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode") + "\n"


def markdown(results: Sequence[Result], seconds: float) -> str:
    """Failures come first."""
    rows = [[*_HEADINGS, "notes"], ["---", "---", "---:", "---:", "---:", "---:", "---"]]
    for result in sorted(results, key=lambda result: result.ok):
        notes = " ".join([*result.messages, *result.warnings]).replace("\n", " ")
        rows.append(list(map(_escaped, [*_cells(result), printable(notes[:_MOST_CELL_LENGTH])])))
    body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join(["", f"### liteconvert: {_totals(results, seconds)}", "", *body, ""])


def _escaped(text: str) -> str:
    return html.escape(_MARKUP.sub(r"\\\g<0>", text), quote=False)
