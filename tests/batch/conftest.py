"""A tree of small models, and the command to run on it."""

import json
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from converter.cli.main import execute
from tests.support.models import TESTDATA


class Run(NamedTuple):
    status: int
    document: dict
    stderr: str

    @property
    def models(self):
        return {model["name"]: model for model in self.document["models"]}

    @property
    def statuses(self):
        return {name: model["status"] for name, model in self.models.items()}


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """The current folder holds models/a, models/b and models/deep/c."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    for name, source in {"a": "keras_in_module", "b": "counter", "deep/c": "sharded"}.items():
        shutil.copytree(TESTDATA / source / "saved_model", Path("models", name))
    return Path("models")


@pytest.fixture
def batch(tree, capsys):
    def run(*words, source=tree, out="out"):
        status = execute(["batch", str(source), "--out-dir", out, "--jobs", "1", "--json", *words])
        printed = capsys.readouterr()
        return Run(status, json.loads(printed.out), printed.err)

    return run


@pytest.fixture
def stuck(tree):
    """A manifest whose second model waits forever for its recipe."""
    os.mkfifo("recipe.toml")
    Path("stuck.toml").write_text(
        '[[model]]\nsaved-model = "models/a"\n'
        '[[model]]\nsaved-model = "models/b"\nrecipe = "recipe.toml"\n'
        '[[model]]\nsaved-model = "models/deep/c"\n'
    )
    return "stuck.toml"
