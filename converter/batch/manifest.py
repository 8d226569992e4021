"""Reading a TOML manifest as jobs."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from converter.batch.jobs import STATE_FOLDER, Job, is_inside, model_name
from converter.errors import ConverterError, UsageError, nearest
from converter.options import FLAGS, parse_options, rebased
from converter.parsers import parse_values
from converter.reading import read_settings

_OPTION_KEYS = [name.replace("_", "-") for name in FLAGS]
_MODEL_KEYS = ["name", "model", "saved-model", "expect-failure", *_OPTION_KEYS]
_EXAMPLE = 'List each model as [[model]], followed by a line such as saved-model = "exports/net".'


def manifest_jobs(path: Path, out_dir: Path, flags: Mapping[str, Any]) -> list[Job]:
    """An entry's own keys count most, then the command's flags, then `[defaults]`."""
    base, overrides = path.absolute().parent, _anchored(flags)
    document = _read(path)
    with _within(str(path)):
        document = _table(document, ["defaults", "model"])
        entries = document.get("model")
        if not entries or not isinstance(entries, list):
            raise UsageError("it lists no models", _EXAMPLE)
        with _within("[defaults]"):
            defaults = _table(document.get("defaults", {}), _OPTION_KEYS) | overrides
        jobs: list[Job] = []
        writers: dict[str, int] = {}
        for number, entry in enumerate(entries, 1):
            with _within(_label(number, entry)):
                jobs.append(_job(defaults | _table(entry, _MODEL_KEYS), base, out_dir))
                _claim_files(jobs[-1], number, base, writers)
    return jobs


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_settings(path))
    except OSError as error:
        raise ConverterError(
            f"cannot read {path}: {error.strerror}", "Give a folder of models or a manifest."
        ) from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not TOML: {error}") from error


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place}: {error.cause}", error.remedy) from None


def _label(number: int, entry: object) -> str:
    name = isinstance(entry, dict) and next(filter(None, map(entry.get, _MODEL_KEYS[:3])), None)
    return f"model {number} ({name})" if name else f"model {number}"


def _anchored(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were given. Their paths start at the current folder, not at the manifest."""
    given = {name: value for name, value in flags.items() if value not in (None, ())}
    for name, value in parse_values(given, {x: flag.parse for x, flag in FLAGS.items()}).items():
        if isinstance(value, Path) or name == "calibration":
            given[name] = rebased(value, Path.cwd())
    return {name.replace("_", "-"): value for name, value in given.items()}


def _table(value: object, known: Sequence[str]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError("it is not a table", _EXAMPLE)
    table = {key.replace("_", "-"): item for key, item in value.items()}
    for key in table:
        if key not in known:
            raise UsageError(f"there is no key {key!r}", f"Did you mean {nearest(key, known)!r}?")
    if len(table) < len(value):
        raise UsageError("it has a key twice, with dashes and with underscores")
    return table


def _job(table: dict[str, Any], base: Path, out_dir: Path) -> Job:
    paths = [table.pop(key) for key in ("model", "saved-model") if key in table]
    if len(paths) != 1 or not isinstance(saved_model := paths[0], str) or not saved_model:
        raise UsageError("it needs saved-model or model, with one path", _EXAMPLE)
    expected = table.pop("expect-failure", False)
    name = table.pop("name", model_name(base / saved_model, Path(saved_model)).name)
    if not isinstance(name, str):
        raise UsageError(f"its name must be text, not {name!r}", "Put it in quotes.")
    has_odd_part = not {"", ".", "..", STATE_FOLDER}.isdisjoint(name.split("/"))
    if has_odd_part or Path(name).anchor or not {"\\", "\0"}.isdisjoint(name):
        raise UsageError(
            f"the name {name!r} is not a path inside the output folder",
            "Use a name such as ranker or vision/detector.",
        )
    if not isinstance(expected, bool | str):
        raise UsageError("expect-failure must be true, false, or a part of the error's message")
    # TOML has no null, so `false` takes back a default of any type.
    options = parse_options({key: x for key, x in table.items() if x is not False}, base)
    message = "" if expected is True else None if expected is False else expected
    return Job(name, base / saved_model, out_dir, options, message)


def _claim_files(job: Job, number: int, base: Path, writers: dict[str, int]) -> None:
    for path in job.side_files:
        if "\0" in str(path) or not (is_inside(path, base) or is_inside(path, job.out_dir)):
            raise UsageError(
                f"it would write {path}, outside both the manifest's folder and the output folder"
            )
    for path in (job.out, *job.side_files):
        # Many file systems ignore case.
        if (first := writers.setdefault(str(path).casefold(), number)) != number:
            raise UsageError(
                f"it would write {path}, as model {first} does", "Give each a name of its own."
            )
