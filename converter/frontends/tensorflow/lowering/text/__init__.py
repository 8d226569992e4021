"""String ops and hashes. Importing the package registers their lowerings."""

from converter.frontends.tensorflow.lowering.text import (
    editing,
    formats,
    hashing,
    joining,
    numbers,
    splitting,
    unicode,
)

__all__ = ["editing", "formats", "hashing", "joining", "numbers", "splitting", "unicode"]
