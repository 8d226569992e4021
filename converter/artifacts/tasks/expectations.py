"""What each task expects of a model's inputs and outputs."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from converter.errors import ConverterError, listing
from converter.ir import DType, Node, Port, Program, Value
from converter.ir.types import F32, U8
from converter.options import AUDIO_CLASSIFIER, CLASSIFIER, DETECTOR, EMBEDDER, SEGMENTER

_Sizes = tuple[int, ...]


class _Side(NamedTuple):
    words: str
    dtypes: tuple[DType, ...]
    # One test for each tensor.
    fits: list[Callable[[_Sizes], bool]]
    remedy: str = "Choose another --task, or keep one output with --output-tensor NAME."


def _is_vector(sizes: _Sizes) -> bool:
    return len(sizes) > 0 and sizes[-1] > 0 and math.prod(sizes[:-1]) == 1


def _is_map(sizes: _Sizes) -> bool:
    return len(sizes) == 4 and min(sizes) > 0 and sizes[0] == 1


def _is_list(sizes: _Sizes) -> bool:
    return len(sizes) == 2 and abs(sizes[0]) == 1


_FOR_INPUTS = (
    "Pin dynamic sizes with --input-shape, cut with --input-tensor, "
    "or export the model with a step that adapts such an input."
)
_IMAGE = _Side(
    "one input, an RGB image [1,height,width,3]",
    (F32, U8),
    [lambda x: _is_map(x) and x[3] == 3],
    _FOR_INPUTS,
)
_WAVE = _Side(
    "one input, a waveform [samples] or [1,samples]",
    (F32,),
    [lambda x: len(x) <= 2 and _is_vector(x) and x[-1] > 1],
    _FOR_INPUTS,
)
_SCORES = _Side("one output, the scores [1,classes]", (F32, U8), [_is_vector])
_MASKS = _Side("one output, the scores [1,height,width,classes]", (F32,), [_is_map])
_DETECTIONS = _Side(
    "the outputs boxes [1,n,4], classes [1,n], scores [1,n] and their count [1]",
    (F32,),
    [lambda x: _is_list(x[:2]) and x[2:] == (4,), _is_list, _is_list, lambda x: x in ((1,), (-1,))],
    "Export it with tf.image.combined_non_max_suppression at its end, which gives those.",
)
_EXPECTED = {
    CLASSIFIER: (_IMAGE, _SCORES),
    EMBEDDER: (_IMAGE, _SCORES._replace(words="one output, a vector [1,size]")),
    SEGMENTER: (_IMAGE, _MASKS),
    DETECTOR: (_IMAGE, _DETECTIONS),
    AUDIO_CLASSIFIER: (_WAVE, _SCORES),
}
_UNTAKEN: tuple[tuple[Callable[[Node], object], str, str], ...] = (
    (
        lambda node: node.op == "VAR_HANDLE",
        "state",
        "Export it with training=False. Of a Keras model, convert the .keras file.",
    ),
    (
        lambda node: node.subgraphs,
        "loops, branches or tables",
        "Export it with fixed sizes, so that loops can be unrolled, or leave out --task.",
    ),
    (
        lambda node: any(
            x.type.quantization.bits == 4 for x in node.operands if x.type.quantization
        ),
        "int4 weights",
        "Use --quantize int8 or dynamic.",
    ),
)


def check_shapes(program: Program, kind: str) -> None:
    if len(program.signatures) > 1:
        keys = listing(signature.key for signature in program.signatures)
        raise ConverterError(
            f"--task {kind} expects one signature", f"Choose it with --signature: {keys}."
        )
    (_, graph, inputs, outputs), (taken, given) = program.signatures[0], _EXPECTED[kind]
    for side, ports, values in ((taken, inputs, graph.inputs), (given, outputs, graph.outputs)):
        tests = zip(side.fits, values, strict=False)
        fitting = (x.dtype.kind in "fiu" and fits(x.type.sizes or ()) for fits, x in tests)
        if len(values) != len(side.fits) or not all(fitting):
            raise _misfit(kind, side, ports, values, side.remedy)


def check_types(program: Program, kind: str) -> None:
    """Of a finished program."""
    (_, graph, inputs, outputs), (taken, given) = program.signatures[0], _EXPECTED[kind]
    for side, ports, values, flag in (
        (taken, inputs, graph.inputs, "--input-type"),
        (given, outputs, graph.outputs, "--output-type"),
    ):
        if any(value.dtype not in side.dtypes for value in values):
            types = " or ".join(dtype.name for dtype in side.dtypes)
            remedy = f"Start from a model with {types} there, and leave out {flag}."
            raise _misfit(kind, side, ports, values, remedy)
    for is_untaken, what, remedy in _UNTAKEN:
        if node := next(filter(is_untaken, graph.nodes), None):
            cause = f"--task {kind} expects a model without {what}, which MediaPipe does not take"
            raise ConverterError(cause, remedy, node=node.source, op=node.op)


def class_count(program: Program) -> int:
    return (program.signatures[0].graph.outputs[0].type.sizes or (0,))[-1]


def _misfit(
    kind: str, side: _Side, ports: Iterable[Port], values: Iterable[Value], remedy: str
) -> ConverterError:
    types = " or ".join(dtype.name for dtype in side.dtypes)
    found = listing(f"{port.key}: {x.type}" for port, x in zip(ports, values, strict=True))
    return ConverterError(
        f"--task {kind} expects {side.words} of {types}, but the model has {found}", remedy
    )
