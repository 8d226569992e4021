"""The calls that a file and its reference both answer. Their arrays are never quantized."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from converter.errors import ConverterError, listing
from converter.frontends.source import Arrays, Call
from converter.ir import Array, Port, Signature, Type, Value
from converter.ir.types import F32
from converter.parsers import Samples
from converter.runtime.quantized.affine import to_real
from converter.samples import random_calls
from converter.samples.casting import converted
from converter.samples.signatures import samples_by_signature
from converter.tflite.text import with_strings

Sources: TypeAlias = "Mapping[str | None, Samples]"

# A calibrated range spans about this many standard deviations of its samples.
_DEVIATIONS = 8


def plan_calls(
    signatures: Sequence[Signature], sources: Sources, most: int | None
) -> Iterator[Call]:
    """Each signature's calls, and then its first call again, which shows state that leaks."""
    sampled = samples_by_signature(signatures, sources)
    firsts: dict[str, Arrays] = {}
    for each in signatures:
        calls = _given(each, sampled[each.key], most) if each.key in sampled else _made_up(each)
        for inputs in calls:
            firsts.setdefault(each.key, inputs)
            yield Call(each.key, inputs)
    yield from itertools.starmap(Call, firsts.items())


def _given(signature: Signature, samples: Iterable[Arrays], most: int | None) -> Iterator[Arrays]:
    types = types_of(signature.inputs, signature.graph.inputs)
    calls = itertools.islice(samples, most)
    return ({key: to_real(call[key], type) for key, type in types.items()} for call in calls)


def _made_up(signature: Signature) -> list[Arrays]:
    random = np.random.default_rng(0)
    inputs = list(zip(signature.inputs, signature.graph.inputs, strict=True))
    return [
        {port.key: _within_range(call[port.key], value, random) for port, value in inputs}
        for call in random_calls(signature)
    ]


def _within_range(array: Array, value: Value, random: np.random.Generator) -> Array:
    """An integer model clips what lies beyond the range of the samples it was calibrated on."""
    quantized = (user.out for user in value.users if user.op == "QUANTIZE")
    type = (value if value.type.quantization else next(quantized, value)).type
    if not type.quantization or len(type.quantization.scales) > 1:
        return to_real(array, value.type)
    limits = np.iinfo(type.dtype)
    low, high = to_real(np.array([limits.min, limits.max], type.dtype), type)
    if array.dtype == F32 and ((low <= array) & (array <= high)).all():
        return array
    drawn = random.normal((low + high) / 2, abs(high - low) / _DEVIATIONS, array.shape)
    return np.asarray(drawn.clip(low, high), F32)


def types_of(ports: Iterable[Port], values: Iterable[Value]) -> dict[str, Type]:
    return {port.key: value.type for port, value in zip(ports, values, strict=True)}


def arguments(signature: Signature, call: Call) -> list[Array]:
    """The call's inputs as the signature's graph takes them."""
    types = types_of(signature.inputs, signature.graph.inputs)
    if call.inputs.keys() != types.keys():
        raise ConverterError(f"its inputs are {listing(types)}, not {listing(call.inputs)}")
    arrays = [converted(key, call.inputs[key], type) for key, type in types.items()]
    for (key, type), array in zip(types.items(), arrays, strict=True):
        if not type.admits(given := Type(array.dtype, array.shape)):
            raise ConverterError(f"its input {key} is {type}, but a call gives it {given}")
    return arrays


def results(signature: Signature, arrays: Iterable[Array]) -> Arrays:
    """What the signature's graph returned, by name."""
    types = types_of(signature.outputs, signature.graph.outputs)
    pairs = zip(types.items(), arrays, strict=True)
    named = {key: to_real(np.array(array), type) for (key, type), array in pairs}
    return with_strings(signature.outputs, named)
