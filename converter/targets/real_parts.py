"""Computing on real and imaginary parts, for runtimes that have no complex tensors at all."""

from __future__ import annotations

from converter.compose.complexes import join_complex
from converter.compose.fourier import spectrum_by_products
from converter.ir import Node, Program, Value
from converter.ir.types import C64, F32
from converter.rewrite.builder import Builder
from converter.rewrite.driver import apply_rules
from converter.rewrite.patterns import Op, Rewrite, rule
from converter.targets.repairs.complexes import by_parts
from converter.targets.repairs.kernels import typed_values

_PARTS = ("REAL", "IMAG")


def avoid_complex_numbers(program: Program) -> None:
    """They remain only where a signature, a loop or a branch passes them."""
    if any(x.dtype == C64 for node in program.nodes for x in node.outputs):
        apply_rules(program, [take_joined_part, cast_by_parts, transform, magnitude, work_on_parts])


@rule(Op(_PARTS, Op("BITCAST", Op("PACK", "real", "imag", values_count=2, bind="pair"))))
def take_joined_part(b: Builder, node: Node, pair: Node, real: Value, imag: Value) -> Rewrite:
    is_last = pair.options["axis"] in (-1, real.rank)
    return (real if node.op == "REAL" else imag) if is_last and real.dtype == F32 else None


@rule(Op("CAST", "x"))
def cast_by_parts(b: Builder, node: Node, x: Value) -> Rewrite:
    if x.dtype == node.out.dtype:
        return x
    if node.out.dtype == C64 and x.dtype.kind != "c":
        return join_complex(b, x, b.fill_like(x, 0))
    return b.REAL(x) if (x.dtype, node.out.dtype) == (C64, F32) else None


@rule(Op("RFFT2D", "x", "lengths"))
def transform(b: Builder, node: Node, x: Value, lengths: Value) -> Rewrite:
    if not (lengths.constant and x.type.is_static):
        return None
    return spectrum_by_products(b, x, *lengths.ints()).join(b, C64)


@rule(Op("COMPLEX_ABS", Op("BITCAST", bind="joined")))
def magnitude(b: Builder, node: Node, joined: Node) -> Rewrite:
    real, imag = b.REAL(joined.out), b.IMAG(joined.out)
    return b.SQRT(b.ADD(b.MUL(real, real), b.MUL(imag, imag)))


@rule(Op(None))
def work_on_parts(b: Builder, node: Node) -> Rewrite:
    is_complex = node.op != "BITCAST" and any(x.dtype == C64 for x in typed_values(node))
    return by_parts(b, node) if is_complex else None
