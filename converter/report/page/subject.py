"""What a page is about."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from converter.errors import ConverterError
    from converter.report.conversion import ConversionReport
    from converter.report.flatbuffer import FlatbufferDescription
    from converter.report.saved_model import SavedModelDescription


class Subject(NamedTuple):
    title: str
    model: FlatbufferDescription | None = None
    source: SavedModelDescription | None = None
    # The rest is known of a conversion.
    conversion: ConversionReport | None = None
    failure: ConverterError | None = None
    command: str = ""
