"""The ranges that quantization-aware training left in a model."""

from __future__ import annotations

import numpy as np

from converter.ir import Node, Program, Quantization


def has_trained_ranges(program: Program) -> bool:
    return any(node.op == "FAKE_QUANT" for node in program.nodes)


def trained_quantization(node: Node) -> Quantization:
    """The grid to which a FAKE_QUANT node rounds, counted as in a signed type."""
    low, high = np.float32(node.options["min"]), np.float32(node.options["max"])
    top = 2 ** (node.options["num_bits"] - 1) - 1
    bottom = -top if node.options["narrow_range"] else -top - 1
    scale = (high - low) / np.float32(top - bottom)
    below_zero = int(np.clip(np.floor(-low / scale + 0.5), 0, top - bottom))
    return Quantization((float(scale),), (bottom + below_zero,))


def trained_range(node: Node) -> tuple[float, float]:
    """The least and greatest value that a FAKE_QUANT node yields."""
    (scale,), (zero_point,), *_ = trained_quantization(node)
    top = 2 ** (node.options["num_bits"] - 1) - 1
    bottom = -top if node.options["narrow_range"] else -top - 1
    return scale * (bottom - zero_point), scale * (top - zero_point)
