"""The benchmark's tables, chart and page."""

from pathlib import Path
from xml.etree import ElementTree

from benchmarks import report
from benchmarks.measure import BUNDLED, OURS, REFERENCE


def figures(seconds):
    return {"seconds": seconds, "peak_mb": 50, "file_mb": 2, "latency_ms": 4, "sqnr_db": 100}


RESULTS = {
    "small": {OURS: figures(1), REFERENCE: figures(10), BUNDLED: {"latency_ms": 8}},
    "large": {OURS: figures(1), REFERENCE: figures(40), BUNDLED: {"latency_ms": 8}},
    "refused": {OURS: figures(9)},
}


def test_means_cover_the_models_that_both_convert():
    text = " ".join(report.markdown(RESULTS).split())
    assert "| Conversion time | 0.050 | 0.100 (small) |" in text
    assert "| Bundled interpreter / LiteRT | 2.000 |" in text
    assert "| refused | 9 / failed |" in text


def test_the_chart_has_a_bar_for_each_ratio_and_mean():
    bars = ElementTree.fromstring(report.chart(RESULTS)).findall("{*}rect[@x]")
    assert len(bars) == 3 * len(report.COMPARISONS)
    assert [bar.get("width") for bar in bars[:3]] == ["11.0", "2.8", "5.5"]


def test_updating_the_page_replaces_only_its_figures():
    page = (Path(__file__).parent.parent / "docs" / "performance.md").read_text()
    first = report.with_section(page, "float", "earlier figures")
    second = report.with_section(first, "float", "later figures")
    assert second == first.replace("earlier figures", "later figures") != first
    assert "## Method" in second
