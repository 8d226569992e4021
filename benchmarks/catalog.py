"""Every model that the benchmark can build, by name."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from benchmarks import others, zoo
from benchmarks.measure import isolated

MODELS = zoo.MODELS | others.MODELS | others.LOOPS


def build(name: str, folder: Path) -> None:
    # The other process gets the name, since a model's lambdas cannot be sent to it.
    isolated(partial(_build_here, name, folder))


def _build_here(name: str, folder: Path) -> None:
    zoo.build(MODELS[name], folder)
