"""Convert TensorFlow SavedModels to TFLite flatbuffers, and run them, without TensorFlow."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from converter.api import convert as convert
    from converter.api import inspect as inspect
    from converter.api import validate as validate
    from converter.compat import OpsSet as OpsSet
    from converter.compat import Optimize as Optimize
    from converter.compat import RepresentativeDataset as RepresentativeDataset
    from converter.compat import TargetSpec as TargetSpec
    from converter.compat import TFLiteConverter as TFLiteConverter
    from converter.errors import ConverterError as ConverterError
    from converter.runtime.interpreter import Interpreter as Interpreter

# Each name is imported on first use, because start-up is much of a conversion's time.
_HOMES = {
    "ConverterError": "errors",
    "Interpreter": "runtime.interpreter",
    "OpsSet": "compat",
    "Optimize": "compat",
    "RepresentativeDataset": "compat",
    "TFLiteConverter": "compat",
    "TargetSpec": "compat",
    "convert": "api",
    "inspect": "api",
    "validate": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
