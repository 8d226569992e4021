"""`convert`: its output, its exit status, and what it leaves on disk."""

import errno
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import converter
from converter.cli.main import execute
from tests.support.models import assert_answers, calls, node, saved_model, write_graph

MLP = str(saved_model("mlp"))


@pytest.fixture
def convert(out, capsys):
    def convert(*flags, model=MLP):
        return execute(
            ["--saved-model", str(model), "--out", str(out), *flags]
        ), *capsys.readouterr()

    return convert


def test_it_prints_the_signatures_and_a_summary(convert):
    status, printed, errors = convert("--batch-size", "2")
    assert (status, errors) == (0, "")
    assert "input  0  x         float32[2,12]" in printed
    assert "ops" in printed.splitlines()[-1]
    assert convert("--quiet") == (0, "", "")


def test_json_is_one_document_on_success_and_on_failure(convert, out):
    document = json.loads(convert("--json")[1])
    assert (document["ok"], document["size_bytes"]) == (True, out.stat().st_size)
    assert document["signatures"][0]["inputs"][0]["shape"] == [-1, 12]
    for flags, expected in (
        (["--signature", "other"], 1),
        (["--batch-size", "0"], 2),
        (["--what"], 2),
    ):
        status, printed, _ = convert("--json", *flags)
        assert (status, json.loads(printed)["ok"]) == (expected, False)


def test_a_failure_keeps_the_earlier_output_and_shows_no_traceback(convert, out):
    out.write_bytes(b"earlier")
    status, _, errors = convert("--signature", "other")
    assert status == 1
    assert "Traceback" not in errors
    assert "Traceback" in convert("--signature", "other", "--debug")[2]
    assert [path.read_bytes() for path in out.parent.iterdir()] == [b"earlier"]


@pytest.mark.parametrize(
    ("accident", "status", "said"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), 1, "No space"),
        (KeyboardInterrupt(), 130, "interrupted"),
    ],
)
def test_an_accident_while_writing_leaves_nothing_partial(
    convert, out, monkeypatch, accident, status, said
):
    def write(program, file, **_):
        file.write(b"half")
        raise accident

    out.write_bytes(b"earlier")
    monkeypatch.setattr("converter.conversion.write", write)
    ended, _, errors = convert()
    assert ended == status
    assert said in errors
    assert [path.read_bytes() for path in out.parent.iterdir()] == [b"earlier"]


def test_a_folder_is_no_output(convert, out):
    out.mkdir()
    assert "directory" in convert()[2]


def test_names_cannot_send_escape_codes(convert, tmp_path):
    nodes = node(r"\033[31m[bold]a", "MatrixLogarithm", "x"), node("y", "Sin", r"\033[31m[bold]a")
    errors = convert(model=write_graph(tmp_path / "model", *nodes))[2]
    assert r"\x1b[31m[bold]a" in errors
    assert "\x1b" not in errors


def test_the_spellings_of_tflite_convert(out, capsys):
    flags = [f"--saved_model_dir={saved_model('module')}", f"--output_file={out}"]
    assert (
        execute([*flags, "--saved_model_tag_set=serve", "--saved_model_signature_key=encode,score"])
        == 0
    )
    assert_answers(out, calls("module"))
    assert execute([*flags, "--mean_values=128"]) == 2
    assert "--calibration" in capsys.readouterr().err


def test_help_is_grouped_and_has_examples(capsys):
    assert execute(["--help"]) == 0
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("Commands:", "Quantization:", "Examples:"))
    assert execute([]) == 2


def test_each_stage_can_be_dumped(convert, tmp_path):
    convert("--dump", str(tmp_path))
    assert "RELU(" in (tmp_path / "1-lower.txt").read_text()
    assert "RELU(" not in (tmp_path / "3-optimize.txt").read_text()
    assert "fuse_activation" in (tmp_path / "rules.txt").read_text()


def test_converting_and_running_import_neither_tensorflow_nor_litert(out):
    script = f"""if True:
        import sys
        from converter.cli.main import execute
        assert execute(["--saved-model", {MLP!r}, "--out", {str(out)!r}]) == 0
        assert execute(["run", {str(out)!r}]) == 0
        assert not {{"tensorflow", "ai_edge_litert"}} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def run_program(*arguments, prelude="", **settings):
    script = f"{prelude}\nfrom converter.cli.main import main; main()"
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, **settings)


def test_a_kill_while_writing_leaves_the_earlier_output(out):
    prelude = (
        "import os, converter.conversion as c; c.write = lambda *_, **__: os.kill(os.getpid(), 9)"
    )
    out.write_bytes(b"earlier")
    assert run_program("--saved-model", MLP, "--out", out, prelude=prelude).returncode == -9
    assert out.read_bytes() == b"earlier"


def test_no_draft_stays_behind(convert, out):
    assert convert()[0] == 0
    assert list(out.parent.iterdir()) == [out]


def test_neither_a_closed_pipe_nor_a_narrow_locale_is_a_failure(tmp_path):
    flags = "--saved-model", MLP, "--out", tmp_path / "\N{SNOWMAN}.tflite"
    narrow = os.environ | {"PYTHONIOENCODING": "latin-1"}
    assert run_program(*flags, env=narrow, stdout=subprocess.DEVNULL).returncode == 0
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        done, refused = run_program(*flags, stdout=pipe), run_program("--json", stdout=pipe)
    assert (done.returncode, done.stderr, refused.returncode) == (0, "", 2)
    assert "Traceback" not in refused.stderr


@pytest.mark.parametrize(
    "line",
    [
        "--saved-model mlp --out mlp/saved_model.pb",
        "--saved-model mlp --out mlp/variables/../variables/variables.index",
        "--saved-model mlp --out x.npy --quantize int8 --calibration .",
        "--saved-model mlp --out new --report new",
        "--saved-model mlp --out new --c-array model.h",
        "inspect model.tflite --html model.tflite",
        "validate model.tflite --saved-model mlp --record model.tflite",
        "batch x.npy --out-dir new --junit x.npy",
    ],
)
def test_no_output_replaces_an_input_or_another_output(convert, line, tmp_path, monkeypatch):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    monkeypatch.chdir(tmp_path)
    convert(model=shutil.copytree(MLP, "mlp"))
    np.save("x.npy", np.ones((2, 12)))
    before = contents()
    assert execute(line.split()) == 2
    assert contents() == before


def test_samples_that_nothing_uses_get_a_warning(convert):
    assert "not used without --quantize" in convert("--calibration", "samples")[2]


def test_a_terminal_gets_progress_and_colour(out, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.delenv("NO_COLOR", raising=False)
    words = ["--model", saved_model("v1_text"), "--out", out, "--mean", 0]
    assert execute([*map(str, words), "--validate", "--against", "unoptimized"]) == 0
    shown = capsys.readouterr().err
    assert "validating" in shown
    assert "\x1b[33mwarning:" in shown


def test_the_bytes_depend_on_neither_threads_nor_the_runtime_that_measures(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(24, 1, 16, 16, 3)))
    for threads, runtime in ((1, "bundled"), (4, "litert")):
        options = {"quantize": "int8", "calibration": tmp_path / "x.npy", "runtime": runtime}
        with threadpool_limits(threads):
            converter.convert(saved_model("convnet"), tmp_path / runtime, min_sqnr=30, **options)
    assert (tmp_path / "bundled").read_bytes() == (tmp_path / "litert").read_bytes()
