"""Fuzz describing and lowering a SavedModel: its signatures, objects, saver and assets too.

An input's first byte picks the model that lends its other files, and the rest is the graph.
"""

import shutil

import converter
from fuzz import harness
from tests.support.models import saved_model

_MODELS = [*map(saved_model, ("counter", "module", "sharded", "vocabulary"))]


def seeds():
    return [bytes([at]) + (x / "saved_model.pb").read_bytes() for at, x in enumerate(_MODELS)]


def check(data):
    with harness.refusable_file(data[1:], "saved_model.pb") as path:
        for part in harness.pick(_MODELS, sum(data[:1])).glob("*/"):
            shutil.copytree(part, path.parent / part.name)
        str(converter.inspect(path.parent))


if __name__ == "__main__":
    harness.run(check, seeds())
