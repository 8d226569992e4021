"""Functions of real numbers, and bitwise ops, each of which is one composition."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from converter.compose import bitwise, distributions, elementary, special
from converter.frontends.tensorflow.lowering.registry import lowers, lowers_to
from converter.ir import Value

_REAL_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "Acos": elementary.acos,
    "Acosh": elementary.acosh,
    "Asin": elementary.asin,
    "Asinh": elementary.asinh,
    "Atan": elementary.atan,
    "Atanh": elementary.atanh,
    "Cosh": elementary.cosh,
    "Expm1": elementary.expm1,
    "Log1p": elementary.log1p,
    "Sinh": elementary.sinh,
    "Tan": elementary.tan,
    "Xlog1py": elementary.xlog1py,
    "BesselI0": special.bessel_i0,
    "BesselI0e": special.bessel_i0e,
    "BesselI1": special.bessel_i1,
    "BesselI1e": special.bessel_i1e,
    "Digamma": special.digamma,
    "Erfinv": special.erfinv,
    "Lgamma": special.lgamma,
    "Ndtri": special.ndtri,
    "Betainc": distributions.incomplete_beta,
    "Igamma": partial(distributions.incomplete_gamma, is_upper=False),
    "Igammac": partial(distributions.incomplete_gamma, is_upper=True),
    "Polygamma": distributions.polygamma,
    "Zeta": distributions.zeta,
}
_LIMITS = {
    **dict.fromkeys(["Betainc", "Igamma", "Igammac"], " The error grows with the parameters."),
    **dict.fromkeys(["Polygamma", "Zeta"], " Of a second operand that is not positive, it is NaN."),
    "Digamma": " Of 0 it is NaN, where TensorFlow 2.22 gives an infinity.",
    "Erfinv": " Outside [-1, 1] the result is NaN.",
    "Ndtri": " Outside [0, 1] the result is NaN.",
}
for _op, _formula in _REAL_FUNCTIONS.items():
    _limits = f"Real operands, to float32 accuracy.{_LIMITS.get(_op, '')}"
    lowers(_op, limits=_limits)(elementary.real_function(_formula))

# These two stay whole until GELUs are fused.
lowers_to("ERF", "Erf", limits="To float32 accuracy.")
lowers_to("ERFC", "Erfc", limits="To float32 accuracy.")

lowers("BitwiseAnd")(bitwise.bitwise_and)
lowers("BitwiseOr")(bitwise.bitwise_or)
lowers_to("BITWISE_XOR", "BitwiseXor")
lowers("Invert")(bitwise.invert)
lowers("LeftShift")(bitwise.left_shift)
lowers("PopulationCount")(bitwise.population_count)
lowers("RightShift")(bitwise.right_shift)
