"""Remembering what each output was made from, so that a rerun can skip it."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from converter._version import VERSION
from converter.batch.jobs import STATE_FOLDER, Job
from converter.errors import ConverterError
from converter.files import write_text
from converter.frontends.kinds import Readable, kind_of
from converter.frontends.tensorflow.format.folder import find_graph_file
from converter.reading import walk


def fingerprint(job: Job) -> str:
    """Of contents rather than times or places, so it outlasts a fresh checkout."""
    model = [job.saved_model]
    if not isinstance(kind_of(job.saved_model), Readable):
        graph = find_graph_file(job.saved_model)
        model = [graph, graph.parent / "variables", graph.parent / "assets"]
    written = job.side_files
    options = {
        name: value.name if value in written else _contents(value)
        for name, value in vars(job.options).items()
    }
    facts = [VERSION, list(map(_contents, model)), options]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()


def _contents(value: object) -> object:
    if isinstance(value, Mapping):
        return sorted((str(key), _contents(item)) for key, item in value.items())
    return sorted(_digests(value)) if isinstance(value, Path) else value


def _digests(path: Path) -> Iterator[tuple[str, str | None]]:
    yield "", digest(path)
    with suppress(ValueError):
        for parent, _, names in walk(path):
            for file in (parent / name for name in names):
                yield file.relative_to(path).as_posix(), digest(file)


def digest(file: Path) -> str | None:
    """None for what is not a file that can be read. Whoever needs it will say why."""
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as stream:
                return hashlib.file_digest(stream, "sha256").hexdigest()
    return None


def _stamp_path(job: Job) -> Path:
    return job.out_dir / STATE_FOLDER / f"{hashlib.sha256(os.fsencode(job.name)).hexdigest()}.json"


def _written(job: Job, model: Path) -> list[str | None]:
    return [digest(path) for path in (model, *job.side_files)]


def write_stamp(job: Job, made_from: str, draft: Path, report: dict[str, Any]) -> None:
    """The stamp names the bytes, since another run may put its own file in their place."""
    stamp = {"made_from": made_from, "digests": _written(job, draft), "report": report}
    # Without a stamp the model is only converted again.
    with suppress(ConverterError):
        write_text(_stamp_path(job), json.dumps(stamp))


def earlier_report(job: Job, made_from: str) -> dict[str, Any] | None:
    """The report of the conversion whose files are in place, if this one would repeat it."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        stamp = json.loads(_stamp_path(job).read_bytes())
        if stamp["made_from"] == made_from and None not in stamp["digests"]:
            return dict(stamp["report"]) if stamp["digests"] == _written(job, job.out) else None
    return None
