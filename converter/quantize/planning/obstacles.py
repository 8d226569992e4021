"""The reasons why an op cannot compute in integers."""

from __future__ import annotations

import numpy as np

from converter.accuracy.noise import decibels
from converter.ir import DType, Node
from converter.ir.types import I8, dtype_name
from converter.ops import SPECS, Quant
from converter.quantize.calibration.ranges import Ranges
from converter.quantize.planning.scales import activations, results
from converter.quantize.schemes import overflow
from converter.quantize.schemes.encodings import Encoding, Range
from converter.quantize.schemes.weights import LayerOperands
from converter.targets.size_sources import SizeSources
from converter.targets.sums import may_outgrow_plan

NO_RANGE = "neither a sample nor training gave it a range"
_DROWNED = "a mask or other huge values would leave no steps for the rest"
LONG_SUM = "it adds up so many terms that an integer could overflow"
FINE_RESULT = "its result is so much finer than its operands that rescaling could overflow"
ODD_STEPS = "its input is finer or coarser than the kernel can scale"
_CHANGING_RESULT = "in int8 a change of sizes could crash XNNPACK, unless --input-shape pins them"
_MEAN_OF_NOTHING = "the mean of no elements is NaN, on which the integer kernel would fail"
STEEP = "integers are too coarse for a logarithm or root of values so near zero"
_FEW_STEPS = "its results are too small for the steps that its kernel dictates"
_LEAST_FIXED_DB = 20
_MOST_OPS_AFTER_MEAN = 3
WIDEST_RANGE = 1e30
# The first piece of a table covers about this part of the range that was seen.
_STEEP_PART = 170
_MOST_STEEP_SHARE = 0.01


def kernel_obstacle(node: Node, dtype: DType) -> str | None:
    spec, layer = SPECS.get(node.op), LayerOperands.of(node)
    has_kernel = spec and (node.op == "FAKE_QUANT" or spec.quant is not Quant.FLOAT_ONLY)
    if not (spec and has_kernel and activations(node) and (spec.int16 or dtype == I8)):
        return f"the op has no {dtype_name(dtype)} kernel"
    if node.op == "FAKE_QUANT" and node.options["num_bits"] != 8 * I8.itemsize:
        return "it was trained for another number of bits"
    if node.options.get("fused_activation_function") == "TANH":
        return "the integer kernel cannot apply its activation"
    if layer and layer.bias and not layer.bias.constant:
        return "its bias is computed at run time"
    if layer and dtype != I8 and not layer.weights.type.is_static:
        return "its weights have a size that is only known at run time"
    return LONG_SUM if overflow.sum_overflows(node, dtype) else None


def size_obstacle(node: Node, dtype: DType, sources: SizeSources) -> str | None:
    """For a sum, the builtin kernel is safe, but far slower than XNNPACK is in float."""
    if node.op == "RSQRT" and dtype != I8 and _follows_mean_of_found(node, sources):
        return _MEAN_OF_NOTHING
    return _CHANGING_RESULT if dtype == I8 and may_outgrow_plan(node, sources) else None


def _follows_mean_of_found(node: Node, sources: SizeSources) -> bool:
    """Whether it is within a few ops of a mean over elements whose number data decides."""
    makers = [node]
    for _ in range(_MOST_OPS_AFTER_MEAN):
        makers = [x.producer for each in makers for x in each.operands if x.producer]
        for mean in (each for each in makers if each.op == "MEAN"):
            reduced = set(mean.operands[0].type.dims or ()) - set(mean.out.type.dims or ())
            if reduced & sources.by_data:
                return True
    return False


def table_obstacle(node: Node, dtype: DType, ranges: Ranges) -> str | None:
    """A function is a table of 256 values or 512 straight pieces, which cannot follow a pole."""
    if node.op != "LOG" and (node.op != "RSQRT" or dtype == I8):
        return None
    values, shares = ranges.histogram(node.operands[0], node)
    is_near_pole = values < ranges.of(node.operands[0], node).high / _STEEP_PART
    return STEEP if shares[is_near_pole].sum() > _MOST_STEEP_SHARE else None


def step_obstacle(node: Node, dtype: DType, ranges: Ranges) -> str | None:
    """A long vector's norm or shares leave each element only a few of the kernel's fixed steps."""
    span = SPECS[node.op].fixed_range
    if not (span and ranges.statistics(node.out).low < np.inf):
        return None
    values, shares = ranges.histogram(node.out, node)
    step = Encoding.dictated(Range(*span), dtype).scale
    signal, noise = (float(x @ shares) for x in (values**2, np.minimum(values**2, step**2 / 12)))
    return _FEW_STEPS if decibels(signal, noise) < _LEAST_FIXED_DB else None


def range_obstacle(node: Node, ranges: Ranges) -> str | None:
    if node.op == "FAKE_QUANT":
        return None
    layer = LayerOperands.of(node)
    for value in (*activations(node).values(), *results(node).values()):
        if not ranges.of(value, node).width < WIDEST_RANGE:
            return "its values are infinite or nearly so" if ranges.is_known(value) else NO_RANGE
        if ranges.drowns(value, node):
            return _DROWNED
    if layer and layer.bias and ranges.statistics(layer.bias).has_mask:
        return _DROWNED
    return None
