"""No output replaces an input, and no model is passed over in silence."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from converter.cli.main import execute
from tests.support.models import saved_model


@pytest.mark.parametrize(
    "victim",
    [
        "m.toml",
        "models/b/saved_model.pb",
        "models/b/variables/variables.index",
        "models/b/assets/words.txt",
        "samples/0.npy",
        "other.toml",
    ],
)
def test_an_entry_does_not_write_what_the_batch_reads(batch, victim):
    for name in ("models/b/assets/words.txt", "samples/0.npy", "other.toml"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text("kept")
    Path("m.toml").write_text(
        f'[[model]]\nmodel = "models/a"\nreport = "{victim}"\n'
        '[[model]]\nmodel = "models/b"\ncalibration = "samples"\nrecipe = "other.toml"\n'
    )
    before = Path(victim).read_bytes()
    run = batch(source="m.toml")
    assert (run.status, Path(victim).read_bytes()) == (2, before)
    assert "it is also an input" in run.stderr


def test_junit_does_not_replace_a_model(batch):
    assert batch("--junit", "models/a/saved_model.pb").status == 2


@pytest.mark.parametrize("flag", ["--out", "--report", "--c-array"])
def test_a_conversion_does_not_replace_an_asset(tmp_path, out, flag):
    model = shutil.copytree(saved_model("vocabulary"), tmp_path / "model")
    asset = next(model.glob("assets/*"))
    before = asset.read_bytes()
    assert execute(["--model", str(model), "--out", str(out), flag, str(asset)]) == 2
    assert execute(["inspect", str(model), "--html", str(asset)]) == 2
    assert asset.read_bytes() == before


@pytest.mark.parametrize("flag", ["--out", "--report", "--c-array"])
def test_a_conversion_does_not_replace_a_photo_of_a_class(tmp_path, out, flag, capsys):
    photo = tmp_path / "classes/cat/1.jpg"
    photo.parent.mkdir(parents=True)
    photo.write_text("kept")
    words = ["--model", saved_model("convnet"), "--out", out, "--task", "image-classifier"]
    assert execute(list(map(str, [*words, "--labels", photo.parents[1], flag, photo]))) == 2
    assert "it is also an input" in capsys.readouterr().err
    assert photo.read_text() == "kept"


def test_a_tree_names_all_that_it_cannot_take(batch, tree):
    (tree / "b/saved_model.pb").unlink()
    (tree / "ranker").symlink_to("../unmounted")
    (tree / "net.keras").write_bytes(b"PK\3\4cut")
    for copy in (".old", "a/nested", "odd\\name"):
        shutil.copytree(tree / "deep/c", tree / copy)
    run = batch()
    assert (run.status, run.statuses["b"], run.statuses["odd\\name"]) == (1, "failed", "converted")
    assert all(
        f"{name} is left out" in run.stderr for name in ("ranker", "net.keras", ".old", "nested")
    )


def test_looping_links_end(batch, tree):
    (tree / "a/assets").mkdir(exist_ok=True)
    for one in range(12):
        (tree / f"a/assets/{one}").symlink_to(".")
        (tree / f"mesh/{one}").mkdir(parents=True)
        for other in range(12):
            (tree / f"mesh/{one}/{other}").symlink_to(f"../{other}")
    assert list(batch().statuses) == ["a", "b", "deep/c"]


def test_a_manifests_paths_and_reports_mean_its_own_files(batch):
    shutil.copytree(saved_model("convnet"), "project/net")
    Path("project/date=1").mkdir()
    np.save("project/date=1/0.npy", np.ones((16, 16, 3)))
    Path("project/m.toml").write_text(
        '[[model]]\nmodel = "net"\nquantize = "int8"\ncalibration = "date=1"\nreport = "r.html"\n'
    )
    assert batch(source="project/m.toml").status == 0
    page = Path("project/r.html").read_text()
    assert "out/net.tflite" in page
    assert "draft-" not in page
