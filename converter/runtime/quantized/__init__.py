"""Kernels for nodes with quantized operands or results."""
