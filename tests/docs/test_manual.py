"""The commands, scripts and TOML files of each page run, in their order, on small models."""

import importlib.util
import os
import re
import shlex
import shutil
from contextlib import ExitStack, chdir
from pathlib import Path

import numpy as np
import pytest

import converter
from converter.cli.convert import convert
from converter.cli.main import execute
from tests.stablehlo import exports
from tests.support.cluster import local_cluster
from tests.support.models import ROOT, calls, save, saved_model

tf = pytest.importorskip("tensorflow")

# These set a machine up or measure it, or are the scripts that the fixture stands in for.
NOT_RUN = re.compile(r"(pip|dask|bin/\w+|KERAS_BACKEND=jax|python) ")
# What the pages leave to the reader's own model or machine.
STAND_INS = {"image=1,224,224,3": "x=1,16,16,3", "/shared/": ""}
FOLDERS = {
    "convnet": ("exports/net", "model", "DIR", "search/ranker"),
    "keras_on_jax": ("exported",),
}


def blocks(page):
    return re.findall(r"```(sh|console|python|toml)\n(.*?)```", page.read_text(), re.DOTALL)


def save_special_models():
    def step(x, cache, h):
        return {"y": x + h, "cache": tf.concat([cache, x], 0), "next_h": h + x}

    def parse(examples):
        return tf.io.parse_example(examples, {"x": tf.io.FixedLenFeature([], tf.float32)})

    shapes = {"x": [1, 2], "cache": [None, 2], "h": [1, 2]}
    save("exports/decoder", step, *(tf.TensorSpec(x, name=key) for key, x in shapes.items()))
    save("search/parser", parse, tf.TensorSpec([None], tf.string))
    save("vision/detector", tf.abs, tf.TensorSpec([None, None, None, 3], name="image"))
    text = tf.TensorSpec([None, 1], tf.string, "text")
    save("classifier", lambda x: {"name": tf.strings.lower(x[:, 0])}, text)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """A folder with the files that the pages speak of."""
    with chdir(folder := tmp_path_factory.mktemp("manual")):
        for model, names in FOLDERS.items():
            for name in names:
                shutil.copytree(saved_model(model), name)
        save_special_models()
        Path("model.jax").write_bytes(exports.named("dense"))
        np.savez("call.npz", **calls("convnet")[0][1])
        Path("samples").mkdir()
        for at, image in enumerate(np.random.default_rng(0).normal(size=(16, 1, 16, 16, 3))):
            np.savez(f"samples/{at}.npz", x=np.float32(image))
        for name, mode in (("net", None), ("float", None), ("net-int8", "dynamic")):
            converter.convert("exports/net", f"{name}.tflite", quantize=mode)
    return folder


def run_command(line):
    for text, stand_in in STAND_INS.items():
        line = line.replace(text, stand_in)
    program, *words = shlex.split(line, comments=True)
    assert program in ("convert", "liteconvert"), line
    if "--runtime gpu" in line and "VK_ICD_FILENAMES" not in os.environ:
        assert convert.get_command(None, words[0]).make_context(words[0], words[1:]).params
        return
    with ExitStack() as stack:
        if "--scheduler" in words:
            cluster = stack.enter_context(local_cluster())
            words[words.index("--scheduler") + 1] = cluster.scheduler_address
        assert execute(words) == 0, line


def run_script(script, names):
    """Unless it imports a package that is not installed, such as JAX."""
    if all(map(importlib.util.find_spec, re.findall(r"(?m)^import (\w+)", script))):
        exec(script, names)


def run_toml(text):
    Path("page.toml").write_text(text)
    if "[[model]]" in text:
        run_command("convert batch page.toml --out-dir converted")
    else:
        run_command("convert --model DIR --out out --recipe page.toml --calibration samples")


# The script in optimizer.md is a rule of the source.
PAGES = [x for x in sorted(ROOT.glob("docs/*.md")) if blocks(x) and x.name != "optimizer.md"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page(page, originals, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(originals, tmp_path / "project"))
    Path("models.toml").write_text('[[model]]\nmodel = "exports/net"')
    if "make_digits.py" in page.read_text():
        from docs import make_digits

        make_digits.main(count=4, epochs=1)
    samples = [[np.load(file)["x"]] for file in sorted(Path("samples").iterdir())]
    names = {"converter": converter, "samples": lambda: samples}
    for language, text in blocks(page):
        if language == "python":
            run_script(text, names)
        elif language == "toml":
            run_toml(text)
        else:
            pattern = r"(?m)^\$ (.+)" if language == "console" else r"(?m)^[^#\n].*"
            for line in re.findall(pattern, text.replace("\\\n", "")):
                if not NOT_RUN.match(line):
                    run_command(line)
