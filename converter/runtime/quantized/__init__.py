"""Kernels for nodes with quantized operands or results."""

from converter.runtime.quantized.kernels import quantized_kernel

__all__ = ["quantized_kernel"]
