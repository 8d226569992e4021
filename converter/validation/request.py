"""What to validate a file by, from the way people ask for it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from converter.errors import UsageError
from converter.options import FLAGS, Options, parse_options
from converter.parsers import Parser, Samples, file_path, number, parse_values, switch
from converter.runtime.isolation import default_runtime

UNOPTIMIZED = "unoptimized"
_PARSERS: dict[str, Parser] = {
    "inputs": FLAGS["calibration"].parse,
    "against": FLAGS["against"].parse,
    "record": file_path,
    "runtime": FLAGS["runtime"].parse,
    "tolerance": number,
    "min_sqnr": number,
    "min_agreement": number,
    "by_layer": switch,
}


@dataclass(frozen=True)
class Request:
    options: Options = field(default_factory=Options)
    inputs: Mapping[str | None, Samples] = field(default_factory=dict)
    # Of each signature's samples.
    most_calls: int | None = None
    # "tensorflow", UNOPTIMIZED, a recording, or None for the best that is at hand.
    against: str | Path | None = None
    record: Path | None = None
    runtime: str = field(default_factory=default_runtime)
    tolerance: float | None = None
    min_sqnr: float | None = None
    min_agreement: float = 0.5
    by_layer: bool = False


def parse_request(given: Mapping[str, Any], *, has_saved_model: bool) -> Request:
    """The keys are the flags of `convert validate`, with underscores."""
    shared = [name for name, flag in FLAGS.items() if flag.selects or flag.prepares]
    selection = {name: value for name, value in given.items() if name in shared}
    own = {name: value for name, value in given.items() if name not in selection}
    request = Request(parse_options(selection), **parse_values(own, _PARSERS))
    _check_combination(request, has_saved_model)
    return request


def _check_combination(request: Request, has_saved_model: bool) -> None:
    if request.tolerance is not None and request.tolerance < 0:
        raise UsageError("--tolerance cannot be negative")
    if not 0 <= request.min_agreement <= 1:
        raise UsageError("--min-agreement is a share, from 0 to 1")
    if request.tolerance is not None and request.min_sqnr is not None:
        raise UsageError("--tolerance and --min-sqnr each set the bound", "Drop one of them.")
    if isinstance(request.against, Path):
        if request.inputs or request.record:
            raise UsageError("a recording brings its own calls", "Drop --inputs and --record.")
    elif not has_saved_model and (request.against or request.inputs or request.record):
        raise UsageError("there is nothing to compare with", "Add --saved-model DIR.")
