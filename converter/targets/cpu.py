"""LiteRT's own kernels, with or without XNNPACK."""

from converter.optimize.fastest_forms import XNNPACK_RULES
from converter.targets.extremes import EXACT_RULES
from converter.targets.target import Target

TARGET = Target("cpu", has_xnnpack=True, speed_rules=XNNPACK_RULES, rules=EXACT_RULES)
