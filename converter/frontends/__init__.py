"""The kinds of model that are read. Each is imported only when a model needs it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name

from converter.errors import located
from converter.frontends.kinds import Readable, kind_of
from converter.frontends.source import Source
from converter.options import Options


def source_for(path: Path, options: Options, *, or_first: bool = False) -> Source:
    """The model as the options want to see it."""
    source = open_source(path, options.tags, or_first=or_first)
    if options.state:
        from converter.frontends.stateful import StatefulSource

        return StatefulSource(source)
    return source


def open_source(path: Path, tags: Sequence[str] | None = None, *, or_first: bool = False) -> Source:
    """The tags choose a SavedModel's meta graph. With `or_first`, the first is a default."""
    with located(model=str(path)):
        if isinstance(kind := kind_of(path), Readable):
            source: Source = resolve_name(f"{__name__}.{kind.source}")(path)
            return source

    from converter.frontends.tensorflow.format import load
    from converter.frontends.tensorflow.source import TensorFlowSource

    return TensorFlowSource(load(path, tags, or_first=or_first))
