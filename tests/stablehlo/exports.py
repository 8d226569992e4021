"""The JAX exports that make_exports.py stored."""

import io
import json
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from tests.support.models import TESTDATA

FILE = TESTDATA / "jax_exports.npz"
# These are bare exports. Other entries are a line of JSON, the arrays that it lists, and an export.
NAMED = "named "
# Each of the first four has another version of the bytecode.
VERSIONS = "0.9.0", "0.10.0", "0.12.0", "0.14.0", "1.0.0", "1.9.0"


class Trial(NamedTuple):
    export: bytes
    calls: list[dict]
    answers: list[dict]
    # What the sweep's comparison asks of a draw.
    tolerance: float
    floor: float | None
    twists: tuple = ()


def _entry(name):
    with np.load(FILE) as entries:
        return entries[name].tobytes()


def named(name):
    return _entry(f"{NAMED}{name}")


def trial_names():
    with np.load(FILE) as entries:
        return [name for name in entries if not name.startswith(NAMED)]


def trial(name):
    stream = io.BytesIO(_entry(name))
    head, sides = json.loads(stream.readline()), defaultdict(lambda: defaultdict(dict))
    for path, (dtype, shape) in head["arrays"].items():
        number, side, key = path.split("/")
        data = stream.read(math.prod(shape) * np.dtype(dtype).itemsize)
        sides[side][number][key] = np.frombuffer(data, dtype).reshape(shape)
    calls = [sides["in"][number] for number in sides["out"]]
    return Trial(stream.read(), calls, [*sides["out"].values()], head["tolerance"], head["floor"])
