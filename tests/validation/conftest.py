"""Converted test models, and ways to spoil them."""

import flatbuffers
import pytest
from ai_edge_litert import schema_py_generated as schema

import converter
from tests.support.models import TESTDATA


class Converted:
    def __init__(self, name, out, **options):
        self.saved_model = TESTDATA / name / "saved_model"
        self.recording = TESTDATA / name / "calls.npz"
        self.path = out
        # Keras exports one function as two signatures, of which the recordings call one.
        if name in ("convnet", "lstm", "mlp", "transformer"):
            options["signature"] = "serving_default"
        self.report = converter.convert(self.saved_model, out, **options)

    def edit(self, change):
        """`change(model, graph)` edits the file as LiteRT's own schema reads it."""
        model = schema.ModelT.InitFromPackedBuf(self.path.read_bytes())
        change(model, model.subgraphs[0])
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        self.path.write_bytes(builder.Output())
        return self

    def validate(self, **options):
        return converter.validate(
            self.path, self.saved_model, **{"against": "unoptimized", **options}
        )


@pytest.fixture
def converted(out):
    return lambda name, **options: Converted(name, out, **options)
