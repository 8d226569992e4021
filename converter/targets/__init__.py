"""What each runtime's kernels accept, and making a program fit them."""

from converter.targets.narrowing import narrow_floats
from converter.targets.stages import check_target, conform, finish, refusal

__all__ = ["check_target", "conform", "finish", "narrow_floats", "refusal"]
