"""Reading the options of a custom op."""

from __future__ import annotations

import struct
from typing import Any

from converter.errors import ConverterError


def attributes(options: bytes) -> dict[str, Any]:
    """The entries of a FlexBuffer map. A Select TF op has a vector instead, and so none."""
    from flatbuffers import flexbuffers

    # Parts of a FlexBuffer can be shared, so a small one can stand for endless items.
    items_left = 16 * len(options)

    def decode(item: flexbuffers.Ref) -> Any:
        nonlocal items_left
        if (items_left := items_left - 1) < 0:
            raise ValueError("it refers to more items than it can hold")
        if item.IsMap:
            return {key.AsKey: decode(item.AsMap[key.AsKey]) for key in item.AsMap.Keys}
        if item.IsVector:
            return [decode(element) for element in item.AsVector]
        return item.Value

    try:
        root = flexbuffers.GetRoot(options) if options else None
        return decode(root) if root is not None and root.IsMap else {}
    except (LookupError, RecursionError, TypeError, ValueError, struct.error) as error:
        raise ConverterError(f"its options are not a FlexBuffer map: {error}") from error
