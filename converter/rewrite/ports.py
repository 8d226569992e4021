"""The shapes and positions that the options ask of a signature's inputs and outputs."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Collection, Sequence

from converter.errors import ConverterError, listing
from converter.ir import Sym, Type
from converter.ir.types import U8
from converter.limits import MAX_INPUT_ELEMENTS
from converter.options import AUDIO_CLASSIFIER, Options


def check_port_names(options: Options, inputs: Collection[str], outputs: Collection[str]) -> None:
    """`inputs` and `outputs` are the keys of all signatures together."""
    for flag, names, known in (
        ("--input-shape", options.input_shape, inputs),
        ("--input-order", options.input_order, inputs),
        ("--output-order", options.output_order, outputs),
    ):
        if unknown := [name for name in names if name not in known]:
            raise ConverterError(
                f"{flag} names {unknown[0]!r}, which is not there",
                f"Choose from: {listing(sorted(known))}.",
            )


def ordered(keys: Sequence[str], wanted: Sequence[str], flag: str) -> list[str]:
    """One signature's keys in the order asked for, or as they are if that names none of them."""
    named = [key for key in wanted if key in keys]
    if named and sorted(named) != sorted(keys):
        raise ConverterError(f"{flag} must name each of these once: {listing(sorted(keys))}")
    return named or list(keys)


def pinned(key: str, type: Type, options: Options) -> Type:
    """An input's type with the sizes of --input-shape and --batch-size."""
    if key in options.input_shape:
        asked = Type.declared(type.dtype, options.input_shape[key])
        if not type.admits(asked):
            raise ConverterError(
                f"the input {key} is {type}, so --input-shape cannot make it {asked}",
                "Keep its rank and the sizes that are fixed.",
            )
        type = type.narrowed(asked.sizes)
    is_waveform = options.task == AUDIO_CLASSIFIER and len(type.dims or ()) == 1
    if options.batch_size and type.dims and isinstance(type.dims[0], Sym) and not is_waveform:
        type = type.with_shape((options.batch_size, *type.dims[1:]))
    # A size of zero does not excuse the others.
    if math.prod(abs(size) or 1 for size in type.sizes or ()) > MAX_INPUT_ELEMENTS:
        raise ConverterError(
            f"the input {key} would be {type}, which has more elements than a runtime can count",
            "Give smaller sizes to --batch-size or --input-shape.",
        )
    return type


def pinned_bytes(key: str, strings: Type, options: Options) -> Type:
    """Likewise for strings that come as bytes, whose axis is never the batch."""
    if strings.dims == ():
        options = dataclasses.replace(options, batch_size=None)
    return pinned(key, Type(U8, None if strings.dims is None else (*strings.dims, Sym())), options)
