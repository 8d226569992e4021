"""What the bundled interpreter cannot compute can still be described, and run on LiteRT."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import converter
from converter import ConverterError
from converter._schema.tflite import TABLES
from converter.ir.types import F16, F32
from converter.runtime.engines import open_engine
from tests.support import small_programs as small
from tests.support.small_programs import WEIGHTS, edited, file_of, program_of

DENSE = file_of(small.dense())
BLOCKWISE = file_of(small.assorted()[4])


@pytest.mark.parametrize(
    ("content", "change", "value", "cause"),
    [
        (DENSE, "operatorCodes_0_builtinCode", 999, "its op is newer"),
        (DENSE, "subgraphs_0_tensors_1_type", schema.TensorType.INT2, "has the type int2"),
        (DENSE, "subgraphs_0_tensors_3_type", 99, "has the type type99"),
        (DENSE, "subgraphs_0_tensors_1_externalBuffer", 1, "in another file"),
        (DENSE, "subgraphs_0_operators_0_builtinOptions_weightsFormat", 1, "shuffled"),
        (BLOCKWISE, "subgraphs_0_tensors_2_quantization_details_zeroPoints", 1, "quantization"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_it_is_described_but_not_computed(content, change, value, cause, tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(edited(content, **{change: value}))
    assert len(converter.inspect(path, html=tmp_path / "page.html").layers) == 1
    with pytest.raises(RuntimeError, match=cause) as raised:
        converter.Interpreter(path).allocate_tensors()
    assert "--runtime litert" in raised.value.remedy


def test_an_option_from_a_newer_schema_is_never_ignored(monkeypatch):
    with monkeypatch.context() as newer:
        newer.setitem(TABLES["FullyConnectedOptions"], "future", (9, "i", 0, ""))
        newer.setattr("converter.tflite.options.option_defaults", lambda op: defaults)
        program = small.dense()
        defaults = next(program.nodes).options | {"future": 1}
        content = file_of(program)
    x = WEIGHTS[:1]
    expected = np.maximum(x @ WEIGHTS.T + WEIGHTS[:, 0], 0)
    result = open_engine(content, "litert").run(None, {"x": x})
    np.testing.assert_allclose(result["y0"], expected, atol=1e-4)
    with pytest.raises(ConverterError, match="options that are newer"):
        open_engine(content).run(None, {"x": x})


def test_litert_runs_bfloat16():
    halves = file_of(program_of(lambda b, x: b.cast(b.cast(x, F16), F32), x=(F32, [1])))
    content = edited(halves, subgraphs_0_tensors_1_type=schema.TensorType.BFLOAT16)
    result = open_engine(content, "litert").run(None, {"x": np.array([257], F32)})
    assert result["y0"].tolist() == [256]
