"""Reading files that LiteRT's own packer wrote, whole and damaged."""

import struct
import tracemalloc

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from flatbuffers import flexbuffers
from hypothesis import given, settings
from hypothesis import strategies as st

from converter.errors import ConverterError
from converter.ir.types import BOOL, F32, I64
from converter.tflite.custom_options import attributes
from converter.tflite.encoder import Encoder
from converter.tflite.reader import read
from fuzz import flatbuffer
from tests.support import small_programs as small
from tests.support.small_programs import edited, file_of, program_of, sparse_file

FILES = [file_of(program) for program in small.assorted()]
DENSE, LOOP, WORDS, PER_CHANNEL, BLOCKWISE, CAST = FILES


@pytest.mark.parametrize("content", FILES, ids=range(len(FILES)))
def test_what_is_read_is_written_the_same(content):
    assert file_of(read(edited(content)).program) == content


def test_a_file_describes_itself():
    file = read(DENSE)
    (node,) = file.graphs[0].nodes
    assert (node.op, node.source, node.version) == ("FULLY_CONNECTED", "Call:0", 1)
    assert node.options["fused_activation_function"] == "RELU"
    assert str(file.tensors[file.graphs[0]][0].type) == "float32[?,64]"
    assert file.metadata["min_runtime_version"].startswith(b"1.5.0\0")


def test_an_old_file():
    changes = {"subgraphs_0_operators_1_builtinOptions": None, "operatorCodes_1_builtinCode": 0}
    (signature,) = read(edited(CAST, signatureDefs=None, **changes)).program.signatures
    assert (signature.key, signature.inputs[0].key) == ("main", "serving_default_x:0")
    cast = signature.graph.nodes[1]
    assert (cast.op, cast.options) == ("CAST", {"in_data_type": BOOL, "out_data_type": I64})


def test_sparse_weights_are_what_litert_densifies():
    x = np.arange(24, dtype=F32).reshape(4, 6)
    run = Interpreter(model_content=sparse_file()).get_signature_runner()
    weights = read(sparse_file()).graphs[0].nodes[0].inputs[0].array()
    assert np.count_nonzero(weights) == 12
    np.testing.assert_array_equal(x + weights, run(x=x)["y0"])


def test_a_small_file_cannot_unfold_to_gigabytes():
    with pytest.raises(ConverterError, match="absurdly large for a file of this size"):
        read(edited(sparse_file(), subgraphs_0_tensors_1_shape=[4, 3 * 2**26]))


@pytest.mark.parametrize(
    "options",
    [
        # The count of keys; their offset and width, and the map's length; the root.
        struct.pack("<4Q3B", 2**63, 0, 8, 1, 0, 9 << 2 | 3, 1),
        # A value that is a key, and claims two bytes for each letter.
        flexbuffers.Dumps({"a": "b"})[:-4] + bytes([4 << 2 | 1, 2, 9 << 2, 1]),
    ],
    ids=["a vast length", "a wide key"],
)
def test_damaged_custom_options_are_refused(options):
    with pytest.raises(ConverterError, match="not a FlexBuffer map"):
        attributes(bytes(options))


def test_custom_options_cannot_unfold_by_sharing_a_string():
    builder = flexbuffers.Builder(share_strings=True)
    builder.MapFromElements({"names": ["x" * 1000] * 1000})
    with pytest.raises(ConverterError, match="more items than it can hold"):
        attributes(bytes(builder.Finish()))


def test_weights_load_on_demand(tmp_path):
    weights, path = np.arange(2**20, dtype=F32), tmp_path / "model.tflite"
    path.write_bytes(file_of(program_of(lambda b, x: b.ADD(x, weights), x=(F32, []))))
    tracemalloc.start()
    file = read(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    path.unlink()
    assert peak < weights.nbytes / 10
    np.testing.assert_array_equal(file.graphs[0].nodes[0].inputs[1].array(), weights)


@pytest.mark.parametrize(
    ("content", "change", "value", "cause"),
    [
        (DENSE, "version", 2, "schema version is 2"),
        (DENSE, "subgraphs", [], "no subgraph"),
        (DENSE, "subgraphs_0_operators_0_opcodeIndex", 1, "operator code index 1 is out of range"),
        (DENSE, "subgraphs_0_operators_0_inputs", [0, 9], "tensor index 9 is out of range"),
        (DENSE, "subgraphs_0_operators_0_inputs", [3, 1], "read before it is written"),
        (DENSE, "subgraphs_0_operators_0_outputs", [0], "written twice"),
        (DENSE, "subgraphs_0_operators_0_builtinOptions_fusedActivationFunction", 9, "index 9"),
        (DENSE, "subgraphs_0_outputs", [-1], "tensor index -1"),
        (DENSE, "subgraphs_0_tensors_1_buffer", 9, "buffer index 9"),
        (DENSE, "subgraphs_0_tensors_1_shape", [10, 65], "needs 2600 bytes, but its buffer has"),
        (DENSE, "subgraphs_0_tensors_0_shape", [2**30, 2**30], "absurdly large"),
        (DENSE, "subgraphs_0_tensors_0_shape", [1, -5], "negative"),
        (DENSE, "subgraphs_0_tensors_0_shape", [1] * 99, "rank is 99"),
        (DENSE, "subgraphs_0_tensors_0_type", -3, "element type -3"),
        (DENSE, "subgraphs_0_tensors_1_sparsity", schema.SparsityParametersT(), "sparse"),
        (DENSE, "buffers_1_offset", 2**40, "offset is out of range"),
        (DENSE, "signatureDefs_0_subgraphIndex", 1, "subgraph index 1"),
        (DENSE, "signatureDefs_0_inputs_0_tensorIndex", 1, "not an input of its subgraph"),
        (LOOP, "subgraphs_0_operators_0_builtinOptions_bodySubgraphIndex", 0, "recursive"),
        (WORDS, "subgraphs_0_tensors_2_shape", [4], "the 4 strings"),
        (PER_CHANNEL, "subgraphs_0_tensors_1_quantization_quantizedDimension", 1, "2 scales for"),
        (BLOCKWISE, "subgraphs_0_tensors_2_quantization_details_blockSize", 0, "blocks of 0"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_a_malformed_file_is_refused_with_the_cause(content, change, value, cause):
    with pytest.raises(ConverterError, match=cause):
        read(edited(content, **{change: value}))


def test_what_is_no_model_is_refused(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("version https://git-lfs.github.com/spec/v1")
    (tmp_path / "cut").write_bytes(DENSE[:-100])
    causes = {"": "folder", "gone": "No such", "empty": "empty", "text": "LFS", "cut": "truncated"}
    for name, cause in causes.items():
        with pytest.raises(ConverterError) as raised:
            read(tmp_path / name)
        assert cause in raised.value.cause
        assert raised.value.model == str(tmp_path / name)


def test_tables_that_multiply_by_sharing_are_refused():
    encoder = Encoder()
    graph = encoder.table("SubGraph", {"tensors": [encoder.table("Tensor", {})] * 3000})
    model = encoder.table("Model", {"version": 3, "subgraphs": [graph] * 3000})
    with pytest.raises(ConverterError, match="far more than the file can hold"):
        read(encoder.finish(model, 16))


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.data())
def test_any_damage_gives_a_converter_error_or_a_sound_program(data):
    content = bytearray(FILES[data.draw(st.integers(0, len(FILES) - 1))])
    words = st.integers(-2, 70) | st.integers(-(2**31), 2**31 - 1)
    for at in data.draw(st.lists(st.integers(0, min(len(content), 1200) // 4 - 1), max_size=3)):
        struct.pack_into("<i", content, 4 * at, data.draw(words))
    flatbuffer.check(bytes(content))
