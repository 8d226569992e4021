"""Reading the options of a custom op."""

from __future__ import annotations

import struct
from collections.abc import Sized
from typing import Any

from converter.errors import ConverterError

# The library checks nothing, so damage shows as any of these.
_DAMAGE = (
    *(ArithmeticError, AssertionError, LookupError, RecursionError),
    *(TypeError, ValueError, struct.error),
)


def attributes(options: bytes) -> dict[str, Any]:
    """The entries of a FlexBuffer map. A Select TF op has a vector instead, and so none."""
    from flatbuffers import flexbuffers

    # Parts of a FlexBuffer can be shared, so a small one can stand for endless items.
    items_left = 16 * len(options) + 2**16

    def decode(item: flexbuffers.Ref) -> Any:
        nonlocal items_left
        if (items_left := items_left - 1) < 0:
            raise ValueError("it refers to more items than it can hold")
        if item.IsMap:
            entries = zip(item.AsMap.Keys, item.AsMap.Values, strict=False)
            return {decode(key): decode(value) for key, value in entries}
        if item.IsVector:
            return [decode(element) for element in item.AsVector]
        value = item.Value
        items_left -= len(value) if isinstance(value, Sized) else 0
        return value

    try:
        root = flexbuffers.GetRoot(options) if options else None
        return decode(root) if root is not None and root.IsMap else {}
    except _DAMAGE as error:
        raise ConverterError(f"its options are not a FlexBuffer map: {error}") from error
