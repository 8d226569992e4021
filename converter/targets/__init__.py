"""What each runtime's kernels accept, and making a program fit them."""

from converter.targets.conform import check_target, conform, finish, refusal
from converter.targets.narrowing import narrow_floats

__all__ = ["check_target", "conform", "finish", "narrow_floats", "refusal"]
