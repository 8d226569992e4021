"""The runtimes that need a set-up of their own. The sweep's flags reach workers as variables."""

import functools
import os

from tests.differential import foreign
from tests.differential.draw import EDGES
from tests.differential.gpu import on_gpu


def switch_on(gpu, old, web):
    """`old` is a Python with tflite-runtime, and `web` a folder with LiteRT.js from npm."""
    settings = {"GPU": gpu, "OLD": old, "OLD_RELEASE": old and foreign.release_of(old), "WEB": web}
    os.environ |= {f"SWEEP_{name}": str(value) for name, value in settings.items() if value}


def optional_runtimes(draw, report):
    """By name, those that are switched on and that this file is meant for."""
    found, target = {}, draw.options.get("target")
    # Shaders promise nothing about infinities and NaN.
    is_finite = not EDGES.keys() - {"zeros"} & set(draw.twists)
    if "SWEEP_GPU" in os.environ and target in ("gpu", "web") and is_finite:
        found["GPU"] = functools.partial(on_gpu, report.warnings)
    if "SWEEP_OLD" in os.environ and "runtime_version" in draw.options:
        found["old release"] = functools.partial(foreign.on_old_release, os.environ["SWEEP_OLD"])
    if "SWEEP_WEB" in os.environ and target == "web":
        found["LiteRT.js"] = functools.partial(foreign.on_web, os.environ["SWEEP_WEB"])
    return found
