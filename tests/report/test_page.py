"""The HTML page, as a browser shows it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

import converter
from tests.support.models import calls, node, saved_model, write_graph

CHROMIUM = shutil.which("chromium")
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --window-size=1300,900 --dump-dom"""
HOSTILE = "</script><img/src=x/onerror=window.ran=1>"
PROBE = """<script>
const visible = () => [...document.querySelectorAll("tr[data-box]")].filter((row) => !row.hidden);
const box = document.getElementById("op-0-900");
visible()[900].click();
const inner = box.getBoundingClientRect();
const outer = document.getElementById("graph").getBoundingClientRect();
const seen = { details: document.getElementById("details").textContent };
seen.isInView = outer.top < inner.top && inner.bottom < outer.bottom;
document.querySelector("#layers th").click();
seen.firstAfterSort = visible()[0].cells[0].textContent;
const filter = document.getElementById("filter");
filter.value = "onerror";
filter.dispatchEvent(new Event("input"));
seen.filtered = visible().map((row) => row.cells[4].textContent);
seen.boxes = document.querySelectorAll("svg .op").length;
seen.injected = document.images.length;
document.body.innerHTML = "<output></output>";
document.body.firstChild.textContent = JSON.stringify(seen);
</script>"""


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
def test_a_thousand_ops_can_be_found_and_names_stay_text(tmp_path, out):
    names = ["x", HOSTILE, *(f"n{at}" for at in range(1, 999)), "y"]
    model = write_graph(
        tmp_path, *(node(name, "Sin", names[at]) for at, name in enumerate(names[1:]))
    )
    page = tmp_path / "page.html"
    converter.convert(model, out, report=page)
    page.write_text(page.read_text() + PROBE)
    flags = [*FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    shown = subprocess.run(
        [CHROMIUM, *flags, page.as_uri()], capture_output=True, text=True, timeout=120
    )
    seen = json.loads(html.unescape(re.search("<output>(.*)</output>", shown.stdout)[1]))
    assert seen.pop("details").startswith("SIN (version 1)  n900")
    assert seen == {
        "isInView": True,
        "firstAfterSort": "0.999",
        "filtered": [HOSTILE],
        "boxes": 1000,
        "injected": 0,
    }


def test_a_conversions_page_has_its_errors_by_layer_and_loads_nothing(tmp_path, out):
    samples = [inputs for _, inputs, _ in calls("convnet")]
    checks = {"validate": True, "against": "unoptimized", "report": tmp_path / "page.html"}
    converter.convert(
        saved_model("convnet"), out, quantize="int8", calibration=lambda: samples, **checks
    )
    page = checks["report"].read_text()
    for title in ("Validation", "Error by layer", "Quantization error of each layer alone"):
        assert f"<h2>{title}" in page
    assert not re.search(r"\b(src|href)=|url\(|https?:", page)
