"""Inputs for a model: read from the user's samples, or made up."""

from converter.samples.files import read_samples
from converter.samples.generated import random_calls

__all__ = ["random_calls", "read_samples"]
