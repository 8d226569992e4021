"""`convert run`."""

import json

import numpy as np
import pytest

from converter.cli.main import execute
from tests.support import small_programs as small
from tests.support.small_programs import WEIGHTS, file_of


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(program, *arguments):
        (tmp_path / "model.fb").write_bytes(file_of(program))
        return execute(["run", "model.fb", *arguments]), *capsys.readouterr()

    return run


@pytest.mark.parametrize("runtime", ["bundled", "litert"])
@pytest.mark.parametrize("rows", [1, -1])
def test_samples_give_a_file_of_answers(run, runtime, rows):
    np.save("x.npy", WEIGHTS.astype("float64"))
    flags = ["--inputs", "x.npy", "--out", "y.npz", "--runtime", runtime]
    status, printed, _ = run(small.dense(rows), *flags)
    assert status == 0
    assert "y0  float32[10,10]" in printed
    expected = np.maximum(WEIGHTS @ WEIGHTS.T + WEIGHTS[:, 0], 0)
    np.testing.assert_allclose(np.load("y.npz")["y0"], expected, atol=1e-4)


def test_strings_are_stored_without_pickles(run):
    np.savez("call.npz", text=["two"], ids=[1])
    assert run(small.words(), "--inputs", "call.npz", "--out", "y.npz")[0] == 0
    assert np.load("y.npz")["y0"].tolist() == [b"two"]


def test_a_profile_counts_each_run_of_an_op(run):
    np.savez("call.npz", x=[1.0], n=3)
    document = json.loads(run(small.doubling(), "--inputs", "call.npz", "--profile", "--json")[1])
    assert document["outputs"]["y0"]["first"] == [8]
    runs = {row["op"]: row["runs"] for row in document["profile"]}
    assert runs == {"LESS": 4, "ADD": 3, "MUL": 3, "WHILE": 1}
    assert "WHILE" in run(small.doubling(), "--profile")[1]


def test_mistakes(run):
    status, _, error = run(small.dense(), "--signature", "other")
    assert status == 1
    assert "serving_default" in error
    assert run(small.dense(), "--profile", "--runtime", "litert")[0] == 2


def test_the_model_is_never_overwritten(run):
    assert run(small.dense(), "--out", "model.fb")[0] == 2


def test_litert_runs_a_file_whose_name_is_not_text(tmp_path):
    model = tmp_path / "\udcff.fb"
    model.write_bytes(file_of(small.dense()))
    assert execute(["run", str(model), "--runtime", "litert"]) == 0
