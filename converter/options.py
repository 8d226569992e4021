"""The options of a conversion. The flag, keyword and manifest key of each follow from its field."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from converter import parsers
from converter.errors import UsageError
from converter.parsers import Choice, Parser, Samples, file_path, flag, parse_values, switch

# Each is a module of `targets`.
TARGETS = ("cpu", "gpu", "micro", "web")
# What can run a flatbuffer. Each is an engine of `runtime/engines.py`.
BUNDLED, LITERT = "bundled", "litert"
RUNTIMES = (BUNDLED, LITERT, "gpu", "micro")
CLASSIFIER, EMBEDDER, SEGMENTER = "image-classifier", "image-embedder", "image-segmenter"
DETECTOR, AUDIO_CLASSIFIER = "object-detector", "audio-classifier"
TASKS = (CLASSIFIER, EMBEDDER, SEGMENTER, DETECTOR, AUDIO_CLASSIFIER)
QUANTIZE_MODES = ("float16", "dynamic", "int8", "int16x8", "weights-int8", "weights-int4")
BOUNDARY_TYPES = ("float32", "int8", "uint8", "int16")
# What tf.lite.Optimize.DEFAULT means: int8 with samples or trained ranges, and otherwise dynamic.
AUTOMATIC_MODE = "default"

_WHAT, _PORTS, _WHERE = "What to convert", "Inputs and outputs", "Where it runs"
_QUANTIZING, _APP, _OTHER = "Quantization", "For the app, and for samples", "Checks and other files"


class Flag(NamedTuple):
    """How an option is given, and what it bears on."""

    group: str
    parse: Parser
    help: str
    metavar: str | None = None
    is_repeatable: bool = False
    # It says what a file holds of its source, so `validate` takes it too.
    selects: bool = False
    # It says how samples become inputs, so `run` and `validate` take it too.
    prepares: bool = False
    # It names a file or folder that the conversion writes.
    writes: bool = False
    # It has no effect without this other option.
    needs: str | None = None

    @property
    def decides_conversion(self) -> bool:
        """Whether it bears on whether a model converts in float, so `inspect` takes it too."""
        return self.selects or self.group == _WHERE


def _option(*flag: Any, default: Any = None, **facts: Any) -> Any:
    return field(default_factory=lambda: default, metadata={"flag": Flag(*flag, **facts)})


def _switch(group: str, help: str, **facts: Any) -> Any:
    return _option(group, switch, help, default=False, **facts)


def _selection(group: str, parse: Parser, help: str, metavar: str, default: Any = ()) -> Any:
    help = f"{help} Repeatable."
    return _option(group, parse, help, metavar, default=default, is_repeatable=True, selects=True)


def _side_file(help: str, metavar: str = "FILE", group: str = _OTHER, **facts: Any) -> Any:
    return _option(group, file_path, help, metavar, writes=True, **facts)


def _boundary_type(help: str) -> Any:
    parse = Choice(BOUNDARY_TYPES, spell=parsers.type_name)
    return _option(_QUANTIZING, parse, help, "TYPE", default="float32", needs="quantize")


@dataclass(frozen=True)
class Options:
    """Each field is the flag of the same name, already parsed."""

    signature: tuple[str, ...] = _selection(
        _WHAT, parsers.texts, "A signature to export. Default: all.", "KEY"
    )
    exported_name: tuple[str, ...] = _selection(
        _WHAT, parsers.texts, "A function saved on the object.", "NAME[@N]"
    )
    tags: tuple[str, ...] | None = _option(
        _WHAT,
        parsers.names,
        "The meta graph. Default: the only one, else serve.",
        "A,B",
        selects=True,
    )
    input_tensor: tuple[str, ...] = _selection(
        _WHAT, parsers.texts, "Start at this tensor.", "[NAME=]NODE[:N]"
    )
    output_tensor: tuple[str, ...] = _selection(
        _WHAT, parsers.texts, "End at this tensor.", "[NAME=]NODE[:N]"
    )

    input_shape: Mapping[str, tuple[int, ...]] = _selection(
        _PORTS, parsers.shapes, "Pin sizes; -1 or ? stays dynamic.", "NAME=1,224,224,3", {}
    )
    batch_size: int | None = _option(
        _PORTS, parsers.size, "Pin every dynamic first dimension.", "N", selects=True
    )
    # Each input's output.
    state: Mapping[str, str] = _selection(
        _PORTS, parsers.pairs, "Keep this input and output in the model.", "INPUT[=OUTPUT]", {}
    )
    input_order: tuple[str, ...] = _option(
        _PORTS, parsers.names, "The inputs' positions in the file.", "A,B", default=()
    )
    output_order: tuple[str, ...] = _option(
        _PORTS, parsers.names, "The outputs' positions in the file.", "A,B", default=()
    )
    text_as_bytes: bool = _switch(
        _PORTS,
        "Take and return strings as zero-padded uint8, and convert string ops.",
        selects=True,
    )

    target: str = _option(
        _WHERE, Choice(TARGETS), "Whose kernels the model must fit. Default: cpu.", default="cpu"
    )
    runtime_version: tuple[int, ...] | None = _option(
        _WHERE, parsers.version, "The oldest runtime that must load the model.", "X.Y"
    )
    rnn: str = _option(
        _WHERE,
        Choice(("loop", "unroll", "fused")),
        "How recurrent layers are emitted. Default: loop.",
        default="loop",
        selects=True,
    )
    allow_custom_ops: bool = _switch(_WHERE, "Emit what has no builtin as a custom op.")
    allow_flex: bool = _switch(_WHERE, "Emit what has no builtin as a Select TF op.")
    no_optimize: bool = _switch(_WHERE, "Plain lowering, no fusion.")

    quantize: str | None = _option(
        _QUANTIZING,
        Choice(QUANTIZE_MODES, hidden=(AUTOMATIC_MODE,)),
        f"{', '.join(QUANTIZE_MODES)}.",
        "MODE",
    )
    # By signature key, or under None where no key was given.
    calibration: Mapping[str | None, Samples] = _option(
        _QUANTIZING,
        parsers.samples_by_key,
        "Arrays, photos, sounds, CSV or text. One set for each signature.",
        "[KEY=]PATH",
        default={},
        is_repeatable=True,
    )
    input_type: str = _boundary_type(f"{', '.join(BOUNDARY_TYPES)}.")
    output_type: str = _boundary_type("Likewise.")
    all_integer: bool = _switch(
        _QUANTIZING, "Never trade integer ops for accuracy.", needs="quantize"
    )
    per_tensor: bool = _switch(
        _QUANTIZING, "One scale for each weight tensor, not each channel.", needs="quantize"
    )
    keep_float: tuple[str, ...] = _option(
        _QUANTIZING,
        parsers.texts,
        "Leave ops of this name in float. Repeatable.",
        "GLOB",
        default=(),
        is_repeatable=True,
        needs="quantize",
    )
    recipe: Path | None = _option(
        _QUANTIZING, file_path, "A TOML file that sets modes by op type or name.", "FILE"
    )
    min_sqnr: float | None = _option(
        _QUANTIZING,
        parsers.number,
        "Raise ops' precision until outputs are this accurate.",
        "DB",
        needs="quantize",
    )
    write_recipe: Path | None = _side_file(
        "Store the recipe that was used or found.", group=_QUANTIZING, needs="quantize"
    )

    task: str | None = _option(
        _APP, Choice(TASKS), f"Write the metadata that MediaPipe reads: {', '.join(TASKS)}.", "KIND"
    )
    labels: Path | None = _option(
        _APP,
        file_path,
        "A class name on each line, or a folder of class folders.",
        "PATH",
        needs="task",
    )
    mean: tuple[float, ...] = _option(
        _APP,
        parsers.numbers,
        "An image input is (pixel - mean) / std, with pixels from 0 to 255.",
        "A[,B,C]",
        default=(),
        prepares=True,
    )
    std: tuple[float, ...] = _option(
        _APP, parsers.positive_numbers, "Likewise.", "A[,B,C]", default=(), prepares=True
    )
    sample_rate: int | None = _option(
        _APP, parsers.sample_rate, "That of an audio input.", "HZ", prepares=True
    )

    validate: bool = _switch(_OTHER, "Validate before the file is put in place.")
    against: str | Path | None = _option(
        _OTHER,
        parsers.word_or_path("tensorflow", "jax", "unoptimized"),
        "tensorflow or jax (the default, if installed), unoptimized or FILE.npz.",
        "REFERENCE",
        needs="validate",
    )
    runtime: str | None = _option(
        _OTHER, Choice(RUNTIMES), "What the file is checked on. Default: litert, if installed."
    )
    report: Path | None = _side_file("Also write an HTML report.")
    c_array: Path | None = _side_file("Also write a C array and its header.")
    strip_names: bool = _switch(_OTHER, "Drop tensor names.")
    dump: Path | None = _side_file(
        "Write the graph after each stage, and which rules fired.", "DIR"
    )

    @property
    def is_quantized(self) -> bool:
        return bool(self.quantize or self.recipe)


FLAGS: dict[str, Flag] = {each.name: each.metadata["flag"] for each in fields(Options)}


def parse_options(given: Mapping[str, Any], base: Path = Path()) -> Options:
    """Names may be spelled with dashes or underscores. Paths are relative to `base`."""
    known = {name: each.parse for name, each in FLAGS.items()}
    known["calibration"] = partial(parsers.samples_by_key, base=base)
    parsed = parse_values(given, known)
    options = Options(**{name: rebased(value, base) for name, value in parsed.items()})
    defaults = Options()
    for name in parsed:
        needed = FLAGS[name].needs
        if not needed or getattr(options, name) == getattr(defaults, name):
            continue
        if needed == "quantize" and not options.is_quantized:
            raise UsageError(f"{flag(name)} applies to a quantized model", "Add --quantize MODE.")
        if needed != "quantize" and not getattr(options, needed):
            raise UsageError(f"{flag(name)} applies to {flag(needed)}", f"Add {flag(needed)}.")
    return _for_task(options) if options.task else options


def _for_task(options: Options) -> Options:
    """MediaPipe gives a model one sample at a time, and takes no loops."""
    idle = {AUDIO_CLASSIFIER: ("mean", "std"), EMBEDDER: ("sample_rate", "labels")}
    for name in idle.get(str(options.task), ("sample_rate",)):
        if getattr(options, name):
            raise UsageError(f"{flag(name)} does not apply to --task {options.task}")
    rnn = "unroll" if options.rnn == "loop" else options.rnn
    return replace(options, batch_size=options.batch_size or 1, rnn=rnn)


def rebased(value: Any, base: Path) -> Any:
    if isinstance(value, dict):
        return {key: rebased(item, base) for key, item in value.items()}
    return base / value if isinstance(value, Path) else value
