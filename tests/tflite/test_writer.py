"""Written files, as LiteRT and its own parser see them."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from converter.errors import ConverterError
from converter.ir import Quantization
from converter.ir.types import F32, I8, I32, STRING
from converter.tflite import writer
from converter.tflite.reader import read
from tests.support import small_programs as small
from tests.support.small_programs import WEIGHTS, file_of, program_of

X = np.random.default_rng(1).normal(size=(3, 64)).astype(F32)
DENSE = np.maximum(X @ WEIGHTS.T + WEIGHTS[:, 0], 0)


def call(content, key=None, **inputs):
    return Interpreter(model_content=content).get_signature_runner(key)(**inputs)


def parsed(content):
    return schema.ModelT.InitFromPackedBuf(content)


def test_a_layer_runs_on_litert():
    np.testing.assert_allclose(call(file_of(small.dense()), x=X)["y0"], DENSE, atol=1e-5)


def test_names_shapes_and_metadata():
    model = parsed(file_of(small.dense()))
    (graph,) = model.subgraphs
    x, y = graph.tensors[graph.inputs[0]], graph.tensors[graph.outputs[0]]
    assert (graph.name, x.name, y.name) == (b"main", b"serving_default_x:0", b"Call:0")
    assert (list(x.shape), list(x.shapeSignature), x.hasRank) == ([1, 64], [-1, 64], True)
    assert len({tensor.name for tensor in graph.tensors}) == len(graph.tensors)
    (entry,) = model.metadata
    assert entry.name == b"min_runtime_version"
    assert model.buffers[entry.buffer].data.tobytes() == b"1.5.0".ljust(16, b"\0")


def test_signatures_share_aligned_weights_and_sort_their_entries():
    def body(b, z, a):
        return b.FULLY_CONNECTED(b.ADD(z, a), WEIGHTS.copy(), None)

    inputs = {"z": (F32, [3, 64]), "a": (F32, [3, 64])}
    content = file_of(program_of(body, key="b", into=program_of(body, key="a", **inputs), **inputs))
    model = parsed(content)
    assert [graph.name for graph in model.subgraphs] == [b"a", b"b"]
    assert [(x.name, x.tensorIndex) for x in model.signatureDefs[1].inputs] == [
        (b"a", 1),
        (b"z", 0),
    ]
    assert content.count(WEIGHTS.tobytes()) == 1
    assert content.index(WEIGHTS.tobytes()) % 64 == 0
    np.testing.assert_allclose(call(content, "b", z=X, a=X)["y0"], 2 * X @ WEIGHTS.T, atol=1e-4)


def test_the_same_program_gives_the_same_bytes():
    assert [*map(file_of, small.assorted())] == [*map(file_of, small.assorted())]


def test_stripping_names_keeps_signatures():
    content = file_of(small.dense(), strip_names=True)
    assert {tensor.name for tensor in parsed(content).subgraphs[0].tensors} == {None}
    np.testing.assert_allclose(call(content, x=X)["y0"], DENSE, atol=1e-5)


def test_a_loop():
    result = call(file_of(small.doubling()), x=X[0], n=np.array(3, I32))
    np.testing.assert_array_equal(result["y0"], 8 * X[0])


def test_strings():
    result = call(file_of(small.words()), text=np.array([b"two", b"x"]), ids=np.array([2, 0], I32))
    assert result["y0"].tolist() == [b"\xff\x00three", b""]
    assert result["y1"].tolist() == [True, False]


def test_an_unknown_rank():
    content = file_of(program_of(lambda b, x: b.ADD(x, 1), x=(F32, None)))
    assert not parsed(content).subgraphs[0].tensors[0].hasRank
    assert read(content).graphs[0].inputs[0].type.dims is None
    np.testing.assert_array_equal(call(content, x=X)["y0"], X + 1)


@pytest.mark.parametrize("dtype", [F32, STRING])
def test_an_empty_constant(dtype):
    empty = np.zeros(0, dtype)
    content = file_of(program_of(lambda b, i: b.GATHER(empty, i), i=(I32, [0])))
    assert call(content, i=np.zeros(0, I32))["y0"].shape == (0,)
    assert read(content).graphs[0].nodes[0].inputs[0].array().shape == (0,)


@pytest.mark.parametrize(
    "quantization",
    [
        Quantization((0.5,), (0,)),
        Quantization((0.5, 2.0, 1.0, 0.25), (0,) * 4),
        Quantization((0.5, 2.0, 1.0, 0.25), (0,) * 4, bits=4),
        Quantization((0.5, 2.0, 1.0, 0.25) * 2, (0,) * 8, bits=4, block_size=32),
    ],
)
def test_quantized_weights(quantization):
    stored = np.random.default_rng(0).integers(-7, 8, (4, 64)).astype(I8)
    real = stored * np.repeat(quantization.scales, 256 // len(quantization.scales)).reshape(4, 64)
    content, x = file_of(small.quantized(stored, quantization)), np.sign(X[:1])
    np.testing.assert_allclose(call(content, x=x)["y0"], x @ real.T, atol=0.5, rtol=0.02)
    weights = read(content).graphs[0].nodes[0].inputs[1]
    assert weights.type.quantization == quantization
    np.testing.assert_array_equal(weights.array(), stored)


def test_a_large_file_locates_weights_by_offset(monkeypatch):
    monkeypatch.setattr(writer, "MAX_FLATBUFFER_BYTES", 1000)
    content = file_of(small.dense())
    (outside,) = [buffer for buffer in parsed(content).buffers if buffer.offset]
    assert content[outside.offset :][: outside.size] == WEIGHTS.tobytes()
    np.testing.assert_allclose(call(content, x=X)["y0"], DENSE, atol=1e-5)
    np.testing.assert_array_equal(read(content).graphs[0].nodes[0].inputs[1].array(), WEIGHTS)


def test_a_dimension_beyond_int32_is_refused():
    with pytest.raises(ConverterError, match="dimension that the format cannot hold"):
        file_of(program_of(lambda b, x: b.ABS(x), x=(F32, [2**31])))
