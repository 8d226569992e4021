"""Damaged files and absurd options are named, and take little time or memory."""

import os
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import converter
from converter.cli.main import execute
from converter.errors import ConverterError
from converter.ir.types import F32, I32
from converter.rewrite.control import while_loop
from converter.samples import generated, random_calls
from converter.validation import loops
from tests.support.models import save, saved_model
from tests.support.small_programs import dense, edited, file_of, program_of


def test_an_emptied_vocabulary_is_refused(tmp_path, out):
    model = shutil.copytree(saved_model("vocabulary"), tmp_path / "model")
    next(model.glob("assets/*")).write_text("")
    with pytest.raises(ConverterError, match="is damaged: it is empty"):
        converter.convert(model, out)


def test_a_newer_version_that_is_broken_is_named(tmp_path, out):
    shutil.copytree(saved_model("v1_text"), tmp_path / "9")
    for broken in ("1", "10"):
        (tmp_path / broken).mkdir()
    (warning,) = converter.convert(tmp_path, out).warnings
    assert warning.startswith(f"{tmp_path / '10'} is a newer version")


def test_an_infinite_sample_is_named(tmp_path, out):
    np.save(tmp_path / "x.npy", np.where(np.eye(16)[..., None], np.inf, np.ones((16, 16, 3))))
    options = {"quantize": "dynamic", "calibration": tmp_path / "x.npy"}
    warnings = converter.convert(saved_model("convnet"), out, **options).warnings
    assert "x.npy: the input x holds an infinity" in warnings[0]


def test_a_git_lfs_pointer_is_named(tmp_path, out, capsys):
    out.write_bytes(file_of(dense()))
    (pointer := tmp_path / "x.npz").write_text("version https://git-lfs.github.com/spec/v1\n")
    for words in (
        ["run", pointer],
        ["run", out, "--inputs", pointer],
        ["validate", out, "--against", pointer],
    ):
        assert execute(list(map(str, words))) == 1
        assert "Git LFS pointer" in capsys.readouterr().err


@pytest.mark.tensorflow
def test_a_million_steps_are_not_unrolled_to_find_that_they_are_too_many(tmp_path, out):
    import tensorflow as tf

    save(tmp_path / "m", lambda x: tf.scan(tf.add, x), tf.TensorSpec([None], name="x"))
    with pytest.raises(ConverterError, match="too many to unroll"):
        converter.convert(tmp_path / "m", out, rnn="unroll", input_shape="x=1000000")
    assert (
        "WHILE" not in converter.convert(tmp_path / "m", out, rnn="unroll", input_shape="x=70").ops
    )


def test_a_file_that_disagrees_with_itself_is_not_run(out, capsys):
    out.write_bytes(edited(file_of(dense()), subgraphs_0_operators_0_inputs=[0]))
    assert execute(["run", str(out)]) == 1
    assert "damaged" in capsys.readouterr().err


def test_a_loop_that_made_up_inputs_never_end_is_stopped(out, capsys, monkeypatch):
    monkeypatch.setattr(generated, "_MOST_STEPS", 50)
    monkeypatch.setattr(loops, "MOST_OPS", 50)

    def body(b, x):
        return while_loop(b, lambda b, x: b.EQUAL(x, x), lambda b, x: [b.SIN(x)], [x])

    out.write_bytes(file_of(program_of(body, x=(F32, []))))
    assert execute(["run", str(out)]) == 1
    assert "a loop has not ended" in capsys.readouterr().err


def test_inputs_are_not_enlarged_without_end_for_a_model_that_takes_none():
    def body(b, x):
        square = b.MUL(b.reshape(x, [-1, 1]), b.reshape(x, [1, -1]))
        return b.GATHER(square, np.array([2**30], I32), axis=0, batch_dims=0)

    (signature,) = program_of(body, x=(F32, [-1, -1])).signatures
    tracemalloc.start()
    random_calls(signature)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**28


@pytest.mark.parametrize("closed", [0, 1, 2])
def test_a_closed_stream_is_no_failure(out, closed):
    out.write_bytes(file_of(dense()))
    words = [sys.executable, "-m", "converter", "run", out]
    assert subprocess.run(words, preexec_fn=lambda: os.close(closed)).returncode == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"batch_size": 2 * 10**9}, "more elements than a runtime can count"),
        ({"recipe": "/dev/zero"}, "it has over 128 MB"),
        ({"quantize": "int8", "calibration": "/dev/zero"}, "do not exist as a file or folder"),
    ],
)
def test_an_absurd_option_is_refused(out, options, cause):
    with pytest.raises(ConverterError, match=cause):
        converter.convert(saved_model("convnet"), out, **options)
