"""The lists at the end of the page, for looking things up."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from converter.report.flatbuffer import FlatbufferDescription
from converter.report.page.markup import Element, listed
from converter.report.text import size_text

if TYPE_CHECKING:
    from converter.report.saved_model import SavedModelDescription

_folded = partial(listed, is_folded=True)


def of_flatbuffer(model: FlatbufferDescription) -> Iterator[Element]:
    ops = ((x.op, x.version, x.count) for x in model.ops)
    yield from _folded("Kinds of op", ("Op", "Version", "Count"), ops)
    tensors = ((x.name, x.type, x.scaling) for x in model.quantized_tensors)
    yield from _folded("Quantized tensors", ("Name", "Type", "Quantization"), tensors)
    entries = ((name, size_text(size)) for name, size in model.metadata.items())
    yield from _folded("Metadata", ("Name", "Size"), entries)
    packed = ((name, size_text(size)) for name, size in model.packed_files.items())
    yield from _folded("Packed files", ("Name", "Size"), packed)
    yield from _folded(
        "Labels", ("Class", "Name"), enumerate(model.task.labels if model.task else ())
    )


def of_source(source: SavedModelDescription) -> Iterator[Element]:
    yield from _folded("Meta graphs", ("Tags",), ([", ".join(x)] for x in source.all_tags if x))
    yield from _folded("Exported names", ("Name", "Trace"), source.traces())
    yield from _folded("Variables", ("Name", "Type"), ((x.name, x.type) for x in source.variables))
    yield from _folded("Assets", ("File",), ([name] for name in source.assets))
    yield from _folded("Ops of the source", ("Op", "Count"), source.ops.items())
