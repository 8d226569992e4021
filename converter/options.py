"""The options of a conversion, as every way of asking for one hands them to the pipeline."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

TARGETS = ("cpu", "gpu", "micro")
RNN_STYLES = ("loop", "unroll", "fused")
QUANTIZE_MODES = ("float16", "dynamic", "int8", "int16x8", "weights-int8", "weights-int4")
BOUNDARY_TYPES = ("float32", "int8", "uint8", "int16")
# What tf.lite.Optimize.DEFAULT means: int8 with samples or trained ranges, and otherwise dynamic.
AUTOMATIC_MODE = "default"

# A path, or a function that yields calls: arrays by input name or by position.
Samples: TypeAlias = "Path | Callable[[], Iterable[Any]]"


@dataclass(frozen=True)
class Options:
    """Each field is the flag of the same name, already parsed."""

    signature: tuple[str, ...] = ()
    exported_name: tuple[str, ...] = ()
    tags: tuple[str, ...] | None = None
    # -1 leaves a dimension dynamic.
    input_shape: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    batch_size: int | None = None
    input_order: tuple[str, ...] = ()
    output_order: tuple[str, ...] = ()
    input_tensor: tuple[str, ...] = ()
    output_tensor: tuple[str, ...] = ()
    target: str = "cpu"
    runtime_version: tuple[int, ...] | None = None
    rnn: str = "loop"
    allow_custom_ops: bool = False
    allow_flex: bool = False
    no_optimize: bool = False
    quantize: str | None = None
    # By signature key, or under None where no key was given.
    calibration: Mapping[str | None, Samples] = field(default_factory=dict)
    input_type: str = "float32"
    output_type: str = "float32"
    per_tensor: bool = False
    keep_float: tuple[str, ...] = ()
    recipe: Path | None = None
    min_sqnr: float | None = None
    write_recipe: Path | None = None
    c_array: Path | None = None
    strip_names: bool = False
    validate: bool = False
    # "tensorflow", "unoptimized" or a recording.
    against: str | Path | None = None
    report: Path | None = None
    dump: Path | None = None
