"""The encodings of a model's integer inputs and outputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from converter.errors import ConverterError
from converter.ir import Node, Program, Value
from converter.ir.types import F32, I8, U8
from converter.options import Options
from converter.quantize.applying.treatments import Treatment
from converter.quantize.calibration.ranges import Ranges
from converter.quantize.modes import FLOAT32
from converter.quantize.planning.obstacles import WIDEST_RANGE
from converter.quantize.schemes.encodings import Encoding

_GIVE_SAMPLES = "Give samples with --calibration"


def boundary_encodings(
    program: Program, options: Options, treatments: Mapping[Node, Treatment], ranges: Ranges
) -> dict[Value, Encoding]:
    encodings = {}
    for _, graph, inputs, outputs in program.signatures:
        sides = [
            ("input", options.input_type, inputs, graph.inputs),
            ("output", options.output_type, outputs, graph.outputs),
        ]
        for side, type_name, ports, values in sides:
            for port, value in zip(ports, values, strict=True):
                if value.type.quantization and type_name not in (FLOAT32, value.dtype.name):
                    raise ConverterError(
                        f"{side} {port.key} cannot be {type_name}, "
                        f"since it is quantized as {value.dtype.name} already",
                        f"Leave out --{side}-type, or convert the model in float.",
                    )
                if type_name == FLOAT32 or value.dtype != F32:
                    continue
                dtype = I8 if type_name == U8.name else np.dtype(type_name)
                span = ranges.of_port(value, graph.end)
                encoding = next((e for e in _in_use(value, treatments) if e.dtype == dtype), None)
                if encoding is None and not span.width < WIDEST_RANGE:
                    mend = "Clip it in the model" if ranges.is_known(value) else _GIVE_SAMPLES
                    raise ConverterError(
                        f"{side} {port.key} cannot be {type_name}, since it has no finite range",
                        f"{mend}, or leave out --{side}-type.",
                    )
                encoding = encoding or Encoding.covering(span, dtype)
                encodings[value] = encoding.unsigned() if type_name == U8.name else encoding
    return encodings


def _in_use(value: Value, treatments: Mapping[Node, Treatment]) -> Iterator[Encoding]:
    """How integer ops already have an output, or want an input that has only one reading."""
    if value.producer:
        treatment = treatments.get(value.producer)
        if treatment and treatment.scales:
            yield treatment.scales.outputs[value.producer.outputs.index(value)]
        return
    wanted = {
        scales.inputs.get(position) if (scales := treatments[node].scales) else None
        for node, position in value.uses
        if node in treatments
    }
    if len(wanted) == 1:
        yield from filter(None, wanted)
