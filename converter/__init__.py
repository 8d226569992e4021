"""Convert models to TFLite flatbuffers, and run them, without TensorFlow."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from converter.api import convert as convert
    from converter.api import inspect as inspect
    from converter.api import validate as validate
    from converter.compat.converter import TFLiteConverter as TFLiteConverter
    from converter.compat.settings import OpsSet as OpsSet
    from converter.compat.settings import Optimize as Optimize
    from converter.compat.settings import RepresentativeDataset as RepresentativeDataset
    from converter.compat.settings import TargetSpec as TargetSpec
    from converter.errors import ConverterError as ConverterError
    from converter.runtime.interpreter import Interpreter as Interpreter

# Each name is imported on first use, because start-up is much of a conversion's time.
_HOMES = {
    "ConverterError": "errors",
    "Interpreter": "runtime.interpreter",
    "OpsSet": "compat.settings",
    "Optimize": "compat.settings",
    "RepresentativeDataset": "compat.settings",
    "TFLiteConverter": "compat.converter",
    "TargetSpec": "compat.settings",
    "convert": "api",
    "inspect": "api",
    "validate": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        from converter.compat.absent import absent

        raise absent(f"module {__name__!r}", name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
