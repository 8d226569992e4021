"""Lowerings of the ops on images and sound."""

from converter.frontends.tensorflow.lowering.signals import (  # noqa: F401
    color,
    resize,
    sampling,
    spectra,
    suppression,
)
