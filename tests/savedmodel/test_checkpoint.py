"""Variables: their values, and checkpoints that are damaged or belong elsewhere."""

import os
import shutil

import cramjam
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from converter.errors import ConverterError
from converter.frontends.tensorflow.format import load
from converter.frontends.tensorflow.format.checkpoint import Checkpoint
from converter.frontends.tensorflow.format.sorted_table import read_table
from fuzz import checkpoint_index

SHARD = "variables/variables.data-00000-of-00001"


def weights(model, key="serving_default"):
    """What the signature's call captures."""
    [output] = model.signature(key).outputs.values()
    return [model.variable(ref.node) for ref in model.graph.nodes[output.ref.node].inputs[1:]]


def first_call(arrays):
    return arrays["0/serving_default/in/x"], arrays["0/serving_default/out/y"]


@pytest.mark.parametrize("name", ["sharded", "keras_in_module"])
def test_weights_give_tensorflows_answer(copy_of, calls_of, name):
    (x, y), (kernel, bias) = first_call(calls_of(name)), weights(load(copy_of(name)))
    np.testing.assert_allclose(x @ kernel.load() + bias.load(), y, rtol=1e-5, atol=1e-5)


def test_a_partitioned_variable_is_restored_by_slices(copy_of, calls_of):
    folder = copy_of("v1_text")
    model, (x, y) = load(folder), first_call(calls_of("v1_text"))
    top, bottom, bias = (model.variable(variable.name).load() for variable in model.variables)
    np.testing.assert_allclose(np.maximum(x @ np.vstack([top, bottom]) + bias, 0), y, atol=1e-6)
    across = Checkpoint(folder / "variables").tensor("kernel", "6 3 2,2:1,2")
    np.testing.assert_array_equal(across.load(), [top[2, 1:], bottom[0, 1:]])


def test_what_is_not_restored_has_no_value(copy_of):
    model = load(copy_of("vocabulary"))
    assert model.variable("Variable") is model.variable("NoOp") is model.table("hash_table") is None


def test_variables_are_listed_without_the_checkpoint(copy_of):
    folder = copy_of("counter")
    shutil.rmtree(folder / "variables")
    assert load(folder).variables == [("total", np.float32, (2,))]


def test_snappy_blocks(copy_of):
    file = copy_of("mlp") / "variables/variables.index"
    table = read_table(file.read_bytes(), "")
    compressed = bytes(cramjam.snappy.compress_raw(checkpoint_index.block(table)))
    assert read_table(checkpoint_index.index_file(compressed, checkpoint_index.SNAPPY), "") == table


@pytest.mark.parametrize(
    ("file", "damage", "words"),
    [
        (SHARD, os.unlink, "data-00000-of-00001 is missing"),
        (SHARD, lambda file: os.truncate(file, 100), "truncated"),
        (SHARD, lambda file: file.write_text("version https://git-lfs.github.com/"), "LFS"),
        ("variables", shutil.rmtree, "index is missing"),
        ("variables/variables.index", lambda file: os.truncate(file, 100), "truncated"),
    ],
)
def test_damage_is_found_before_weights_are_read(copy_of, file, damage, words):
    folder = copy_of("mlp")
    damage(folder / file)
    with pytest.raises(ConverterError, match=words):
        weights(load(folder))


def test_checksums_are_verified_when_loading_and_streaming(copy_of):
    folder = copy_of("mlp")
    kernel = weights(load(folder))[0]
    clean = weights(load(folder))[0].load().tobytes()
    assert b"".join(kernel.chunks()) == clean
    (folder / SHARD).write_bytes((folder / SHARD).read_bytes().replace(clean, clean[::-1]))
    for read in (kernel.load, lambda: list(kernel.chunks())):
        with pytest.raises(ConverterError, match="checksum"):
            read()


@pytest.mark.parametrize(
    ("name", "other", "words"),
    [
        ("mlp", "counter", "missing"),
        ("mlp", "lstm", "expected"),
        ("keras_in_module", "mlp", "other"),
    ],
)
def test_foreign_variables_are_refused(copy_of, name, other, words):
    folder = copy_of(name)
    shutil.rmtree(folder / "variables")
    (copy_of(other) / "variables").rename(folder / "variables")
    with pytest.raises(ConverterError, match=f"does not match the graph.*{words}"):
        weights(load(folder))


def test_a_recursive_saver_is_refused(copy_of, editing):
    folder = copy_of("mlp")
    with editing(folder) as meta:
        [restore] = [f for f in meta.graph_def.library.function if "restore" in f.signature.name]
        call = restore.node_def.add(name="again", op="StatefulPartitionedCall")
        call.input.extend(arg.name for arg in restore.signature.input_arg)
        call.attr["f"].func.name = restore.signature.name
    with pytest.raises(ConverterError, match="recursive"):
        weights(load(folder))


def test_a_mutated_index_is_read_or_refused(tmp_path):
    directory = shutil.copytree(checkpoint_index.VARIABLES, tmp_path / "variables")
    edits = st.lists(st.tuples(st.integers(0, 999), st.integers(0, 255)), min_size=1, max_size=3)

    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(st.sampled_from(checkpoint_index.seeds()), edits)
    def read_or_refuse(seed, edits):
        data = bytearray(seed)
        for position, byte in edits:
            data[position % len(data)] = byte
        checkpoint_index.check(bytes(data), directory)

    read_or_refuse()


@pytest.mark.tensorflow
def test_every_kind_of_tensor_that_tensorflow_writes(tmp_path):
    import tensorflow as tf

    large = np.random.default_rng(0).standard_normal((600, 500)).astype(np.float32)
    values = {
        "large": large,
        "twin": large,
        "other": -large,
        "empty": np.zeros((0, 3), np.int64),
        "strings": np.array([[b"", b"x" * 300], [b"\0\xff", b"a"]], object),
        "flags": np.array([True, False]),
        "half": np.float16(1.5),
        "complex": np.array([1 + 2j], np.complex64),
    }
    ramp = np.arange(20_000, dtype=np.int32)
    cuts = [(0, 63), (63, 1), (64, 8128), (8192, 11808)]  # where slice keys change length
    tf.raw_ops.SaveV2(
        prefix=str(tmp_path / "variables"),
        tensor_names=[*values, *["ramp"] * len(cuts)],
        shape_and_slices=[""] * len(values) + [f"20000 {at},{size}" for at, size in cuts],
        tensors=[tf.constant(x) for x in (*values.values(), *(ramp[a : a + n] for a, n in cuts))],
    )
    checkpoint = Checkpoint(tmp_path)
    for name, expected in {**values, "ramp": ramp}.items():
        np.testing.assert_array_equal(checkpoint.tensor(name).load(), expected, strict=True)
    first, twin, other = map(checkpoint.tensor, ("large", "twin", "other"))
    assert first.key == twin.key != other.key
    assert [len(chunk) for chunk in first.chunks()] == [2**20, large.nbytes - 2**20]
