"""The commands of each page run, in their order, on the small models of testdata/."""

import re
import shlex
import shutil

import numpy as np
import pytest

import converter
from converter.cli.convert import convert
from converter.cli.main import execute
from tests.stablehlo import exports
from tests.support.models import ROOT, calls, saved_model

# These need a model or a machine of a special kind, so here they are only parsed.
SPECIAL = re.compile(r"--(scheduler|state|input-tensor|input-shape|task|runtime gpu)\b")
NAMES = {
    "convnet": ("exports/net", "model", "DIR"),
    "keras_on_jax": ("exported",),
    "vocabulary": ("classifier",),
}


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    return [line for line in lines if re.match(r"(lite)?convert ", line)]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder with the files that the pages speak of."""
    monkeypatch.chdir(tmp_path)
    for model, names in NAMES.items():
        for name in names:
            shutil.copytree(saved_model(model), name)
    (tmp_path / "model.jax").write_bytes(exports.named("dense"))
    _, inputs, _ = calls("convnet")[0]
    [(key, image)] = inputs.items()
    np.savez("call.npz", **inputs)
    (tmp_path / "samples").mkdir()
    for at, sample in enumerate(np.random.default_rng(0).normal(size=(16, *image.shape[1:]))):
        np.savez(f"samples/{at}.npz", **{key: np.float32([sample])})
    (tmp_path / "models.toml").write_text('[[model]]\nmodel = "exports/net"')
    for name, mode in (("net", None), ("float", None), ("net-int8", "dynamic")):
        converter.convert("exports/net", f"{name}.tflite", quantize=mode)


@pytest.mark.parametrize(
    "page", [x for x in sorted(ROOT.glob("docs/*.md")) if commands(x)], ids=lambda page: page.name
)
@pytest.mark.tensorflow
def test_the_commands(page, project):
    for line in commands(page):
        _, *words = shlex.split(line, comments=True)
        if not SPECIAL.search(line):
            assert execute(words) == 0, line
        elif command := convert.get_command(None, words[0]):
            assert command.make_context(words[0], words[1:]).params
        else:
            assert convert.make_context("convert", words).params["out"]
