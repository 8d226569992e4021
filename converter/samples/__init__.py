"""Inputs for a model: read from the user's samples, or made up."""

from converter.samples.generated import random_calls
from converter.samples.sources import read_samples

__all__ = ["random_calls", "read_samples"]
