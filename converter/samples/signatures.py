"""Sharing out sets of samples among a model's signatures."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

from converter.errors import ConverterError, listing
from converter.ir import Array, Signature
from converter.parsers import Samples
from converter.samples.sources import read_samples


def samples_by_signature(
    signatures: Sequence[Signature], sources: Mapping[str | None, Samples]
) -> dict[str, Iterator[dict[str, Array]]]:
    """Samples without a key serve each other signature that they fit, and must fit one."""
    keys = [signature.key for signature in signatures]
    if unknown := [key for key in sources if key is not None and key not in keys]:
        raise ConverterError(
            f"there are samples for {listing(unknown)}, which is not a signature of the file",
            f"Choose from: {listing(keys)}.",
        )
    found: dict[str, Iterator[dict[str, Array]]] = {}
    misfits = []
    for signature in signatures:
        if source := sources.get(signature.key, sources.get(None)):
            inputs = zip(signature.inputs, signature.graph.inputs, strict=True)
            calls = read_samples(source, {port.key: value.type for port, value in inputs})
            try:
                found[signature.key] = itertools.chain([next(calls)], calls)
            except ConverterError as error:
                if signature.key in sources:
                    raise
                misfits.append(error)
    # Any samples fit a signature without inputs.
    served = {each.key for each in signatures if each.inputs and each.key in found}
    if misfits and served <= sources.keys():
        raise misfits[0]
    return found
