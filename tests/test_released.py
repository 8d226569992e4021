"""What each release wrote and answered, in testdata/released/VERSION, still holds."""

import json
import shutil

import pytest

import converter
from converter.cli.convert import convert
from converter.cli.main import execute
from tests.support.models import TESTDATA, assert_answers, calls

RELEASES = {
    folder.name: json.loads((folder / "interface.json").read_text())
    for folder in (TESTDATA / "released").iterdir()
}
COMMANDS = [(name, line) for name, release in RELEASES.items() for line in release["commands"]]


@pytest.fixture
def release(request, tmp_path, monkeypatch):
    """Works in a copy of the release's folder."""
    (tmp_path / "mlp").symlink_to(TESTDATA / "mlp")
    folder = f"released/{request.param}"
    monkeypatch.chdir(shutil.copytree(TESTDATA / folder, tmp_path / folder))
    return RELEASES[request.param]


def keys(document, prefix=""):
    if isinstance(document, list):
        return {key for item in document for key in keys(item, prefix)}
    items = document.items() if isinstance(document, dict) else ()
    return {x for key, item in items for x in (prefix + key, *keys(item, f"{prefix}{key}."))}


@pytest.mark.parametrize(("release", "line"), COMMANDS, indirect=["release"])
def test_a_command_keeps_its_status_and_its_keys(release, line, capsys):
    status, then = execute([*line.split(), "--json"]), release["commands"][line]
    assert set(then["keys"]) - keys(json.loads(capsys.readouterr().out)) == set()
    assert status == then["status"]


@pytest.mark.parametrize("release", RELEASES, indirect=True)
def test_every_flag_and_name_is_still_there(release):
    for name, flags in release["flags"].items():
        command = convert.get_command(None, name) if name else convert
        assert set(flags) <= {flag for param in command.params for flag in param.opts}
    assert all(getattr(converter, name) for name in release["names"])
    for choice in release["choices"]:
        assert convert.make_context("convert", [choice]).params


@pytest.mark.parametrize("release", RELEASES, indirect=True)
def test_what_a_script_gets_keeps_its_attributes(release, out):
    model, interpreter = "../../mlp/saved_model", converter.Interpreter("float.tflite")
    objects = {
        "interpreter": interpreter,
        "runner": interpreter.get_signature_runner("serving_default"),
        "converter": converter.TFLiteConverter.from_saved_model(model),
        "target_spec": converter.TargetSpec(),
        "OpsSet": converter.OpsSet,
        "Optimize": converter.Optimize,
        "error": converter.ConverterError("a cause"),
        "conversion": converter.convert(model, out),
        "flatbuffer": converter.inspect("int8.tflite"),
        "saved_model": converter.inspect(model),
    }
    for kind, names in release["attributes"].items():
        assert [name for name in names if not hasattr(objects[kind], name)] == [], kind


@pytest.mark.parametrize("release", RELEASES, indirect=True)
def test_a_stored_flatbuffer_runs_and_converts_again(release, out):
    assert_answers("float.tflite", calls("mlp"))
    converter.convert("float.tflite", out)
    assert_answers(out, calls("mlp"))


@pytest.mark.parametrize("release", RELEASES, indirect=True)
def test_a_stored_recipe_means_the_same(release, out):
    converter.convert("../../mlp/saved_model", out, recipe="recipe.toml", calibration="samples.npz")

    def weights(path):
        layers = converter.inspect(path).layers
        return {
            (x.name, x.inputs[1].partition("[")[0]) for x in layers if x.op == "FULLY_CONNECTED"
        }

    assert weights(out) == weights("int8.tflite")
