"""Lowerings of the layers of neural networks."""

from converter.frontends.tensorflow.lowering.layers import (  # noqa: F401
    activations,
    convolution,
    decoders,
    fake_quant,
    fused,
    losses,
    normalization,
    pooling,
    quantization,
    recurrent,
)
