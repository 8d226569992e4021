"""The GPU delegate: what it takes, and spelling a model so that it takes more."""

from converter.targets.gpu.rules import RULES
from converter.targets.gpu.support import OPS, check, refusal

__all__ = ["OPS", "RULES", "check", "refusal"]
