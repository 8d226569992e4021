"""Every runtime answers the same calls."""

import sys

import numpy as np
import pytest

from converter.errors import ConverterError
from converter.runtime.engines import open_engine
from tests.support.small_programs import WEIGHTS, dense, edited, file_of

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
