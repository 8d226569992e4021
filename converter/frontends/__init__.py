"""The kinds of model that are read. Each is imported only when a model needs it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from converter.frontends.source import Source


def open_source(path: Path, tags: Sequence[str] | None = None) -> Source:
    from converter.frontends.tensorflow.format import load
    from converter.frontends.tensorflow.source import TensorFlowSource

    return TensorFlowSource(load(path, tags))
