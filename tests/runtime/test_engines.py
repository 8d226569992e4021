"""Every runtime answers the same calls."""

import sys

import numpy as np
import pytest

from converter.errors import ConverterError
from converter.ir.types import F32, I64, STRING
from converter.runtime.engines import open_engine
from tests.support.small_programs import WEIGHTS, dense, edited, file_of, program_of

X = WEIGHTS[:2]


@pytest.mark.parametrize("runtime", ["bundled", "litert", "micro"])
@pytest.mark.parametrize("has_signature", [True, False])
def test_each_runtime_runs_a_layer(runtime, has_signature):
    if runtime == "micro":
        pytest.importorskip("tflite_micro")
    content = file_of(dense(2))
    if not has_signature:
        content = edited(content, signatureDefs=None)
    key, result = ("x", "y0") if has_signature else ("serving_default_x:0", "Call:0")
    engine = open_engine(content, runtime)
    expected = np.maximum(X @ WEIGHTS.T + WEIGHTS[:, 0], 0)
    np.testing.assert_allclose(engine.run(None, {key: X})[result], expected, atol=1e-4)
    for wrong in ({key: X[:, :5]}, {key: X.astype("float64")}, {"other": X}):
        with pytest.raises(ConverterError):
            engine.run(None, wrong)


def test_a_missing_runtime_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    with pytest.raises(ConverterError, match=r"liteconvert\[litert\]"):
        open_engine(file_of(dense()), "litert")


@pytest.mark.parametrize("text", [b"", b"word", b"ends in zero\0"])
def test_litert_is_given_the_text_of_a_scalar_string(text):
    content = file_of(program_of(lambda b, x: b.reshape(x, [1]), x=(STRING, [])))
    result = open_engine(content, "litert").run(None, {"x": np.array(text, STRING)})
    assert result["y0"].tolist() == [text]


@pytest.mark.parametrize("has_signature", [True, False])
def test_litert_returns_an_output_that_turns_out_empty(has_signature):
    content = file_of(program_of(lambda b, x: [b.WHERE(x), b.ADD(x, 1)], x=(F32, [2])))
    engine = open_engine(
        content if has_signature else edited(content, signatureDefs=None), "litert"
    )
    (port,) = engine.signature(None).inputs
    found, total = engine.run(None, {port.key: np.zeros(2, F32)}).values()
    assert (found.shape, found.dtype, total.tolist()) == ((0, 1), I64, [1, 1])
