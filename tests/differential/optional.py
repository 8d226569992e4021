"""The runtimes that need a set-up of their own. The sweep's flags reach workers as variables."""

import functools
import os

from tests.differential.draw import EDGES
from tests.differential.gpu import on_gpu

GPU = "SWEEP_GPU"


def optional_runtimes(draw, report):
    """By name, those that are switched on and that this file is meant for."""
    found = {}
    # Shaders promise nothing about infinities and NaN.
    is_finite = not EDGES.keys() - {"zeros"} & set(draw.twists)
    if os.environ.get(GPU) and draw.options.get("target") == "gpu" and is_finite:
        found["GPU"] = functools.partial(on_gpu, report.warnings)
    return found
