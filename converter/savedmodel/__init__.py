"""Reads what TensorFlow saves: graphs, signatures, functions, the object graph and checkpoints."""

from converter.savedmodel.attrs import FunctionRef
from converter.savedmodel.graph import Endpoint, Entry, Function, Ref, TfNode
from converter.savedmodel.model import SavedModel, load
from converter.savedmodel.objects import Trace

__all__ = [
    "Endpoint",
    "Entry",
    "Function",
    "FunctionRef",
    "Ref",
    "SavedModel",
    "TfNode",
    "Trace",
    "load",
]
