"""Fuzz describing and lowering a SavedModel: its signatures, objects, saver and assets too.

An input's first byte picks the model that lends its other files, and the rest is the graph.
"""

from converter.frontends import open_source
from converter.frontends.tensorflow.format.protos import parse
from converter.report.saved_model import describe_source
from fuzz import harness
from tests.support.models import saved_model

_MODELS = [*map(saved_model, ("counter", "module", "sharded", "vocabulary"))]


def _as_read(model):
    """Without the fields that our schema lacks, where a mutation would be lost."""
    saved = parse("SavedModel", (model / "saved_model.pb").read_bytes(), "the seed")
    for meta in saved.meta_graphs:
        library = meta.graph_def.library.function
        functions = [parse("FunctionDef", data, "the seed") for data in library]
        for function in functions:
            function.DiscardUnknownFields()
        library[:] = [function.SerializeToString() for function in functions]
    saved.DiscardUnknownFields()
    return saved.SerializeToString()


def seeds():
    return [bytes([at]) + _as_read(model) for at, model in enumerate(_MODELS)]


def check(data):
    with harness.refusable_model(data[1:], harness.pick(_MODELS, sum(data[:1]))) as folder:
        str(describe_source(folder, open_source(folder, or_first=True)))
        harness.convert(folder)


if __name__ == "__main__":
    harness.run(check, seeds(), "frontends.tensorflow.format", "report")
