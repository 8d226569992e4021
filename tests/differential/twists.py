"""The ways to bend any case: in its values, in its shapes, and in how it is converted."""

import os

from tests.differential.draw import EDGES

# These two groups act in `Draw` and in the judge.
VALUES = (*EDGES, "extreme")
SHAPES = (
    "wide",  # One axis is long, or of an odd size.
    "empty",  # One axis has the size 0.
    "resized",  # Dynamic sizes change between calls.
    "traded",  # One dynamic size grows while another shrinks, and back.
    "emptied",  # A dynamic size is 0 in some calls.
)
MODES = ("int8", "int16x8", "dynamic", "weights-int8", "weights-int4", "float16")
_BOUNDARIES = ("int8", "uint8", "int16")
# The keywords of `converter.convert` that each twist stands for.
OPTIONS = {
    **{mode: {"quantize": mode} for mode in MODES},
    **{f"{name}-io": {"input_type": name, "output_type": name} for name in _BOUNDARIES},
    "per-tensor": {"per_tensor": True},
    "kept-float": {"keep_float": "*"},
    "micro": {"target": "micro"},
    "gpu": {"target": "gpu"},
    "web": {"target": "web"},
    "old": {"runtime_version": os.environ.get("SWEEP_OLD_RELEASE", "2.8")},
    "unroll": {"rnn": "unroll"},
    "bytes": {"text_as_bytes": True},
    "unoptimized": {"no_optimize": True},
}
TWISTS = (*VALUES, *SHAPES, *OPTIONS)


def options_of(twists):
    return {key: value for twist in twists for key, value in OPTIONS.get(twist, {}).items()}
