"""The graph that every stage after the loader works on."""

from converter.ir.constant import Constant
from converter.ir.dims import Dim, Shape, Sym
from converter.ir.graph import Graph, Node, Origin, Value
from converter.ir.program import Port, Program, Signature
from converter.ir.types import Array, DType, Quantization, Type

__all__ = [
    "Array",
    "Constant",
    "DType",
    "Dim",
    "Graph",
    "Node",
    "Origin",
    "Port",
    "Program",
    "Quantization",
    "Shape",
    "Signature",
    "Sym",
    "Type",
    "Value",
]
