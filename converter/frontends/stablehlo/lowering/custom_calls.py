"""Annotations, assertions, calls of the host, Fourier transforms, and older JAX's functions."""

from __future__ import annotations

import re
from collections.abc import Sequence

from converter.compose import elementary, fourier
from converter.errors import ConverterError
from converter.frontends.stablehlo.format.elements import TensorType
from converter.frontends.stablehlo.format.module import Op
from converter.frontends.stablehlo.lowering.edges import Bundle, Edge, spread, whole
from converter.frontends.stablehlo.lowering.elementwise import builtin
from converter.frontends.stablehlo.lowering.layout import result_sizes
from converter.frontends.stablehlo.lowering.registry import Takes, lowers, lowers_elements
from converter.frontends.stablehlo.lowering.scope import Scope
from converter.ir import Value
from converter.rewrite.builder import Builder

lowers_elements("@mhlo.erf")(builtin("ERF"))
lowers_elements("@mhlo.tan")(elementary.real_function(elementary.tan))


@lowers(
    "optimization_barrier",
    "builtin.unrealized_conversion_cast",
    "sdy.sharding_constraint",
    "sdy.reshard",
    "sdy.propagation_barrier",
    "@Sharding",
    "@LayoutConstraint",
    "@annotate_device_placement",
    "@xla.sdy.FuncResultSharding",
    takes=Takes.EDGES,
)
def annotation(b: Builder, *operands: Edge) -> Sequence[Edge]:
    return operands


@lowers("@AllocateBuffer")
def uninitialized(b: Builder, *vector: Value, out: TensorType) -> Edge:
    return spread(b.const(0, out.dtype), result_sizes(b, out, vector))


@lowers("@shape_assertion")
def shape_assertion(b: Builder, holds: Value, *sizes: Value, error_message: str) -> list[Value]:
    """Checked where the shapes are pinned. The file itself does not check."""
    if holds.constant and not holds.array().item():
        texts = [str(size.ints()[0]) if size.constant else "?" for size in sizes]
        message = re.sub(r"\{(\d+)\}", lambda found: texts[int(found[1])], error_message)
        raise ConverterError(
            f"the input shapes do not fit the export ({message.partition(' Please see')[0]})",
            "Give shapes that fit with --input-shape or --batch-size.",
        )
    return []


@lowers("@tf.call_tf_function", takes=Takes.EDGES)
def call_host(b: Scope, *operands: Edge, op: Op) -> list[Edge]:
    if b.host is None:
        raise ConverterError(
            "it calls a TensorFlow function, which this file does not hold",
            "Export a SavedModel with jax2tf, or write that function in JAX.",
        )
    tensors = [whole(b, edge) for edge in operands if not isinstance(edge, Bundle)]
    results = iter(b.host(b, op.attributes["tf.backend_config"]["called_index"], tensors))
    return [next(results) if isinstance(x.type, TensorType) else Bundle() for x in op.results]


@lowers("fft")
def fft(b: Builder, x: Value, *, fft_type: str, fft_length: list[int], out: TensorType) -> Value:
    if fft_type in ("FFT", "IFFT"):
        return (fourier.fft if fft_type == "FFT" else fourier.inverse_fft)(b, x, len(fft_length))
    transform = fourier.real_fft if fft_type == "RFFT" else fourier.inverse_real_fft
    return transform(b, x, fft_length, out.dtype)
