"""Reads what TensorFlow saves: graphs, signatures, functions, the object graph and checkpoints."""

from converter.frontends.tensorflow.format.attrs import FunctionRef
from converter.frontends.tensorflow.format.graph import Endpoint, Entry, Function, Ref, TfNode
from converter.frontends.tensorflow.format.model import SavedModel, load
from converter.frontends.tensorflow.format.objects import Trace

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
