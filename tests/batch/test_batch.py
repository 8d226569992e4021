"""`convert batch` on trees and manifests. Models are converted in this process, to save time."""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import converter
from converter.batch import running, stamps, worker
from converter.batch.baseline import Facts, Margins, regressions
from converter.batch.results import Result
from converter.cli.main import execute

NAMES = ["a", "b", "deep/c"]
ENTRY = '[[model]]\nsaved-model = "models/a"\n'


@pytest.fixture(autouse=True)
def in_process(monkeypatch):
    monkeypatch.setattr(
        running, "convert_in", lambda _, job, draft, __: worker._convert(job, draft)
    )


def manifest(text, encoding="utf-8"):
    Path("m.toml").write_bytes(text.encode(encoding))
    return "m.toml"


def test_a_broken_model_costs_only_its_own_result(batch, tree):
    (tree / "b/saved_model.pb").write_bytes(b"\x08junk")
    (tree / "deep/loop").symlink_to(tree.absolute())
    run = batch()
    assert (run.status, run.statuses) == (
        1,
        {"a": "converted", "b": "failed", "deep/c": "converted"},
    )
    assert "error: b: " in run.stderr
    assert sorted(map(str, Path("out").rglob("*.tflite"))) == ["out/a.tflite", "out/deep/c.tflite"]


def test_a_rerun_converts_only_what_changed(batch, tree, monkeypatch):
    def converted(*words, **places):
        return [name for name, x in batch(*words, **places).statuses.items() if x == "converted"]

    assert converted() == NAMES
    assert converted(source=shutil.copytree(tree, "moved")) == []
    Path("out/a.tflite").write_bytes(b"spoiled")
    (tree / "b/variables/extra").write_text("new")
    assert converted() == ["a", "b"]
    assert converted("--force") == NAMES
    assert converted("--strip-names") == NAMES
    monkeypatch.setattr(stamps, "VERSION", "99")
    assert converted("--strip-names") == NAMES


def test_samples_and_side_files_count_in_a_rerun(batch):
    source = manifest(ENTRY + 'quantize = "int8"\ncalibration = "x.npy"\nc-array = "c/a.cc"')
    statuses = []
    for change in (
        lambda: np.save("x.npy", np.eye(3)),
        lambda: None,
        lambda: np.save("x.npy", 2 * np.eye(3)),
        Path("c/a.h").unlink,
    ):
        change()
        statuses.append(batch(source=source).statuses["a"])
    assert statuses == ["converted", "unchanged", "converted", "converted"]


def test_shards_share_out_the_models(batch):
    assert [list(batch("--shard", f"{n}/2").models) for n in (1, 2)] == [["a", "deep/c"], ["b"]]
    assert batch("--shard", "4/4").status == 0
    assert batch("--shard", "0/2").status == 2


@pytest.mark.parametrize(("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_a_manifest_gives_the_bytes_of_single_conversions(batch, monkeypatch, ending, encoding):
    text = f'[defaults]\nbatch-size = 2\n{ENTRY}{ENTRY}name = "x/three"\nbatch_size = 3\n'
    text += f'{ENTRY}name = "free"\nbatch-size = false\n'
    source = Path(manifest(text.replace("\n", ending), encoding)).absolute()
    monkeypatch.chdir("models")
    assert batch("--strip-names", source=source).status == 0
    for name, size in {"a": 2, "x/three": 3, "free": None}.items():
        converter.convert("a", "single", batch_size=size, strip_names=True)
        assert Path(f"out/{name}.tflite").read_bytes() == Path("single").read_bytes()


@pytest.mark.parametrize(
    ("expected", "status"), [("true", 0), ('"no signature"', 0), ('"models"', 1), ("false", 1)]
)
def test_a_failure_can_be_expected(batch, expected, status):
    source = manifest(f'{ENTRY}signature = "none"\nexpect-failure = {expected}')
    assert batch(source=source).status == status


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            ENTRY + "quantise = 1",
            "model 1 (models/a): there is no key 'quantise'\nDid you mean 'quantize'",
        ),
        (
            ENTRY + '[[model]]\nname = "b"\nsavedmodel = "b"',
            "model 2 (b): there is no key 'savedmodel'\nDid you mean 'saved-model'",
        ),
        ("[[models]]", "Did you mean 'model'"),
        (ENTRY + "[defaults]\nbatch = 1", "[defaults]: there is no key 'batch'"),
        (ENTRY + 'quantize = "int7"', "model 1 (models/a): --quantize cannot be"),
        (ENTRY + "name = 1", "must be text"),
        ("[[model]]", "needs saved-model"),
        ("model = [1]", "not a table"),
        ("", "lists no models"),
        ("[[model]", "not TOML"),
        (ENTRY + ENTRY + 'name = "A"', "as model 1 does"),
        (ENTRY + 'c-array = "../a.cc"', "outside both"),
        *(
            (f"{ENTRY}name = '{name}'", "not a path inside")
            for name in ("../a", "/a", "a/../../b", "..\\a", "", ".liteconvert/a")
        ),
    ],
)
def test_a_mistake_in_a_manifest_is_named_before_anything_is_written(batch, text, message):
    run = batch(source=manifest(text))
    assert run.status == 2
    assert message in run.document["error"]["message"]
    assert not Path("out").exists()


def test_a_link_does_not_lead_out_of_the_output(batch):
    for folder in ("out", "elsewhere"):
        Path(folder).mkdir()
    Path("out/deep").symlink_to("../elsewhere")
    Path("out/a.tflite").symlink_to("../elsewhere/a")
    assert batch().statuses["deep/c"] == "failed"
    assert not list(Path("elsewhere").iterdir())


def test_names_stay_text(tree, capsys, monkeypatch):
    name = "<b>|[x](y)\x1b[31m\n::error::_a_"
    (tree / "b").rename(tree / name).joinpath("saved_model.pb").write_bytes(b"")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    assert execute(["batch", "models", "--out-dir", "out", "--junit", "junit.xml"]) == 1
    printed = "".join(capsys.readouterr())
    assert "\x1b" not in printed
    assert not any(line.lstrip().startswith("::") for line in printed.splitlines())
    suite = ElementTree.parse("junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    assert suite.find("testcase[failure]").get("name") == r"<b>|[x](y)\x1b[31m\n::error::_a_"
    rows = [line for line in Path("summary.md").read_text().splitlines() if line.startswith("|")]
    assert len(rows) == 5
    assert rows[2].startswith(r"| failed | &lt;b&gt;\|\[x\](y)\\x1b\[31m\\n\:\:error\:\:\_a\_ |")


def test_a_baseline_fails_a_run_that_got_worse(batch, tree):
    Path("base.json").write_text(json.dumps(batch().document), encoding="utf-16")
    assert batch("--baseline", "base.json").status == 0
    (tree / "deep/c/saved_model.pb").write_bytes(b"")
    run = batch("--baseline", "base.json", "--batch-size", "2")
    found = {name: model["regressions"][:1] for name, model in run.models.items()}
    assert found == {
        "a": ["the inputs of serving_default changed from x float32[?,3] to x float32[2,3]"],
        "b": [],
        "deep/c": ["it converted in the baseline, and no longer does"],
    }
    Path("base.json").write_text('{"models": [{"report": 1}]}')
    assert "not a baseline" in batch("--baseline", "base.json").stderr


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"size_bytes": 1050, "validation": {"outputs": [{"sqnr_db": 37.5}]}}, None),
        ({"size_bytes": 1051}, "size grew"),
        ({"custom_ops": ["FlexErf"]}, "new custom or Flex ops: FlexErf"),
        ({"validation": {"outputs": [{"sqnr_db": 36.5}]}}, "fell from 40.0 to 36.5 dB"),
    ],
)
def test_margins(change, words):
    report = {"signatures": [], "custom_ops": [], "size_bytes": 1000}
    report["validation"] = {"outputs": [{"sqnr_db": 40}]}
    result = Result("a", "converted", report=report | change)
    found = list(regressions(Facts.of(report), result, Margins(5, 3)))
    assert [words in each for each in found] == ([True] if words else [])


def test_validation_is_in_each_result(batch):
    reports = [x["report"] for x in batch("--validate", "--against", "unoptimized").models.values()]
    assert [report["validation"]["verdict"] for report in reports] == ["passed"] * 3
