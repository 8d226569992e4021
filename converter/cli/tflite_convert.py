"""The flags of `tflite_convert`, as those of `convert`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import click

from converter.cli.params import Command
from converter.errors import UsageError
from converter.parsers import names

Flags = dict[str, Any]


def _setting(name: str, parse: Callable[[str], Any] = str) -> Callable[[str, Flags], Flags]:
    return lambda value, given: {name: parse(value)}


def _input_shapes(value: str, given: Flags) -> Flags:
    """Colons part the shapes, which are those of --input_arrays. An empty one is left as it is."""
    inputs, shapes = names(given["input_arrays"] or ""), value.split(":")
    if len(inputs) != len(shapes):
        raise UsageError("--input_shapes must have one shape for each of --input_arrays")
    pairs = zip(inputs, shapes, strict=True)
    return {"input_shape": tuple(f"{name.removesuffix(':0')}={x}" for name, x in pairs if x)}


def _quantizing(value: str, given: Flags) -> Flags:
    return {"quantize": "float16" if given["quantize_to_float16"] else "dynamic"}


def _float_only(value: str, given: Flags) -> Flags:
    if value.upper() not in ("FLOAT", "FLOAT32"):
        raise UsageError(
            f"the inference type {value} of TensorFlow 1's converter is not taken",
            "Use --quantize int8, with --input-type and --output-type.",
        )
    return {}


def _flatbuffer_only(value: str, given: Flags) -> Flags:
    if value.upper() != "TFLITE":
        raise UsageError(
            f"the output format {value} is not written", "For a drawing, use --report FILE."
        )
    return {}


def _untaken(value: str, given: Flags) -> Flags:
    raise UsageError(
        "ranges and means cannot be given as flags",
        "Use --quantize int8 --calibration PATH, which measures them.",
    )


def _idle(value: str, given: Flags) -> Flags:
    return {}


# Each gives the flags that it stands for, from its value and all that was given.
_WITH_VALUE: dict[str, Callable[[str, Flags], Flags]] = {
    **dict.fromkeys(
        ("saved_model_dir", "keras_model_file", "graph_def_file"), _setting("saved_model")
    ),
    "output_file": _setting("out"),
    "saved_model_tag_set": _setting("tags"),
    "saved_model_signature_key": _setting("signature", names),
    "input_arrays": _setting("input_tensor", names),
    "output_arrays": _setting("output_tensor", names),
    "input_shapes": _input_shapes,
    "target_ops": _setting("allow_flex", lambda value: "SELECT_TF_OPS" in names(value)),
    **dict.fromkeys(("inference_type", "inference_input_type"), _float_only),
    **dict.fromkeys(
        ("mean_values", "std_dev_values", "default_ranges_min", "default_ranges_max"), _untaken
    ),
    "output_format": _flatbuffer_only,
    **dict.fromkeys(("change_concat_input_ranges", "experimental_select_user_tf_ops"), _idle),
    **dict.fromkeys(("custom_opdefs", "dump_graphviz_dir", "conversion_summary_dir"), _idle),
}
_SWITCHES: dict[str, Callable[[str, Flags], Flags]] = {
    **dict.fromkeys(("post_training_quantize", "quantize_weights"), _quantizing),
    "quantize_to_float16": _quantizing,
    "allow_custom_ops": _setting("allow_custom_ops", bool),
    **dict.fromkeys(("drop_control_dependency", "reorder_across_fake_quant"), _idle),
    "dump_graphviz_video": _idle,
    **dict.fromkeys(
        ("enable_v1_converter", "experimental_new_converter", "experimental_new_quantizer"), _idle
    ),
}
_PREFIX = "old_"


def tflite_convert_flags(command: Command) -> Command:
    for name in (*_WITH_VALUE, *_SWITCHES):
        # A switch may be followed by a value.
        optional: Flags = {"is_flag": False, "flag_value": "true"} if name in _SWITCHES else {}
        command = click.option(f"--{name}", _PREFIX + name, hidden=True, **optional)(command)
    return command


def translated(flags: Flags) -> Flags:
    meanings = _WITH_VALUE | _SWITCHES
    given = {name: flags[_PREFIX + name] for name in meanings}
    given |= {name: None for name in _SWITCHES if str(given[name]).lower() in ("false", "0")}
    own = {name: value for name, value in flags.items() if not name.startswith(_PREFIX)}
    for name, value in given.items():
        for new, meant in (meanings[name](value, given) if value else {}).items():
            own[new] = own[new] + meant if isinstance(meant, tuple) else meant
    return own
