"""The ranges that quantization-aware training left in a model."""

from __future__ import annotations

import numpy as np

from converter.ir import Node, Program, Quantization
from converter.quantize.schemes.encodings import Range


def has_trained_ranges(program: Program) -> bool:
    return any(node.op == "FAKE_QUANT" for node in program.nodes)


def trained_quantization(node: Node) -> Quantization:
    """The grid to which a FAKE_QUANT node rounds, counted as in a signed type."""
    low, high = np.float32(node.options["min"]), np.float32(node.options["max"])
    bottom, top = _ends(node)
    scale = (high - low) / np.float32(top - bottom)
    below_zero = int(np.clip(np.floor(-low / scale + 0.5), 0, top - bottom))
    return Quantization((float(scale),), (bottom + below_zero,))


def trained_range(node: Node) -> Range:
    """The least and greatest value that a FAKE_QUANT node yields."""
    (scale,), (zero_point,), *_ = trained_quantization(node)
    return Range(*(scale * (end - zero_point) for end in _ends(node)))


def _ends(node: Node) -> tuple[int, int]:
    top = 2 ** (node.options["num_bits"] - 1) - 1
    return -top if node.options["narrow_range"] else -top - 1, top
