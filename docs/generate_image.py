"""Writes docs/images/report.png: the page of testdata/mlp in int8, down to its graph."""

import base64
import contextlib
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import converter
from tests.support.browser import browser
from tests.support.models import saved_model

IMAGE = Path(__file__).resolve().parent / "images/report.png"
WIDTH, HEIGHT = 1200, 640


def write_page():
    Path("net").symlink_to(saved_model("mlp"))
    Path("samples").mkdir()
    for number, rows in enumerate(np.random.default_rng(0).normal(size=(40, 4, 12))):
        np.save(f"samples/{number}.npy", rows)
    converter.convert(
        "net", "net.tflite", quantize="int8", calibration="samples", report="net.html"
    )
    return Path("net.html").resolve()


def main():
    with TemporaryDirectory() as scratch, contextlib.chdir(scratch), browser() as window:
        window.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
        window.open(write_page(), WIDTH, HEIGHT)
        window.execute_script("select(arguments[0].dataset.id)", window.one(".heavy"))
        window.settle()
        last = window.one("#explorer").rect
        clip = {
            "x": 0,
            "y": 0,
            "width": WIDTH,
            "height": last["y"] + last["height"] + 6,
            "scale": 1,
        }
        how = {"captureBeyondViewport": True, "clip": clip}
        image = window.execute_cdp_cmd("Page.captureScreenshot", how)["data"]
        IMAGE.write_bytes(base64.b64decode(image))


if __name__ == "__main__":
    main()
