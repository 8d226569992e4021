"""What to validate a file by, from the way people ask for it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from converter.errors import UsageError, listing
from converter.option_parsing import flag, parse_options
from converter.options import Options, Samples
from converter.runtime.engines import Runtime

TENSORFLOW, UNOPTIMIZED = "tensorflow", "unoptimized"
# The options of a conversion that say what a file holds of its SavedModel.
SELECTION = (
    "signature",
    "exported_name",
    "tags",
    "input_tensor",
    "output_tensor",
    "input_shape",
    "batch_size",
    "rnn",
)


@dataclass(frozen=True)
class Request:
    options: Options = field(default_factory=Options)
    inputs: Mapping[str | None, Samples] = field(default_factory=dict)
    # Of each signature's samples.
    most_calls: int | None = None
    # TENSORFLOW, UNOPTIMIZED, a recording, or None for the best that is at hand.
    against: str | Path | None = None
    record: Path | None = None
    runtime: Runtime = "bundled"
    tolerance: float | None = None
    min_sqnr: float | None = None
    by_layer: bool = False


def parse_request(given: Mapping[str, Any], *, has_saved_model: bool) -> Request:
    """The keys are the flags of `convert validate`, with underscores."""
    rest = {name: value for name, value in given.items() if value is not None}
    against, record = rest.pop("against", None), rest.pop("record", None)
    request = Request(
        options=parse_options({name: rest.pop(name) for name in SELECTION if name in rest}),
        inputs=parse_options({"calibration": rest.pop("inputs", None)}).calibration,
        against=against if against in (None, TENSORFLOW, UNOPTIMIZED) else Path(against),
        record=record and Path(record),
        runtime=rest.pop("runtime", "bundled"),
        tolerance=_number(rest, "tolerance", least=0),
        min_sqnr=_number(rest, "min_sqnr"),
        by_layer=bool(rest.pop("by_layer", False)),
    )
    if rest:
        raise UsageError(f"validate has no option {listing(rest)}")
    _check_combination(request, has_saved_model)
    return request


def _number(given: dict[str, Any], name: str, least: float = -math.inf) -> float | None:
    value = given.pop(name, None)
    if value is not None and not (isinstance(value, int | float) and least <= value < math.inf):
        raise UsageError(f"{flag(name)} cannot be {value!r}")
    return None if value is None else float(value)


def _check_combination(request: Request, has_saved_model: bool) -> None:
    if request.runtime not in get_args(Runtime):
        raise UsageError(f"--runtime must be one of {listing(get_args(Runtime))}")
    if request.tolerance is not None and request.min_sqnr is not None:
        raise UsageError("--tolerance and --min-sqnr each set the bound", "Drop one of them.")
    if isinstance(request.against, Path):
        if request.inputs or request.record:
            raise UsageError("a recording brings its own calls", "Drop --inputs and --record.")
    elif not has_saved_model and (request.against or request.inputs or request.record):
        raise UsageError("there is nothing to compare with", "Add --saved-model DIR.")
