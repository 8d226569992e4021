"""Floats of other widths than 32 bits."""

import numpy as np
import pytest

from converter import ConverterError
from converter.ir.types import F16, F32, F64, I16, I32, I64
from converter.rewrite.control import while_loop
from tests.support.conformed import check, conformed, ops_of
from tests.support.single_ops import Sketch


def test_float64_is_narrowed_inside_loops_and_kept_at_the_signature():
    b = Sketch("float64")
    state = [b.given(3), b.x()]
    loop = while_loop(b, lambda c, n, x: c.GREATER(n, 0), _count_down_and_double, state)
    program = check(b, loop[1], [b.samples[1] * 8])
    assert program.warnings == ["LiteRT has no float64 arithmetic, so it is done in float32."]


def _count_down_and_double(b, count, x):
    return [b.SUB(count, 1), b.MUL(x, 2)]


def test_a_cast_to_float16_rounds():
    b = Sketch()
    result = b.cast(b.MUL(b.cast(b.x(), F16), 2), F32)
    rounded = b.samples[0].astype(F16).astype(F32) * 2
    assert not check(b, result, [rounded], tolerance=0).warnings


@pytest.mark.parametrize("options", [{"target": "gpu"}, {"runtime_version": (2, 11)}])
def test_rounding_is_dropped_where_there_is_no_float16(options):
    b = Sketch()
    result = b.cast(b.MUL(b.cast(b.x(), F16), 2), F32)
    assert ops_of(check(b, result, [b.samples[0] * 2], **options)) == ["MUL"]


def test_extreme_float64_constants_stay_finite_and_above_zero():
    b = Sketch()
    zero = b.given(np.zeros(1))
    outputs = [b.MUL(zero, -1e300), b.GREATER(b.ADD(zero, 1e-300), 0)]
    check(b, outputs, [np.zeros(1), np.ones(1, bool)])


def test_bitcasts_read_the_declared_bits():
    b = Sketch("float16")
    outputs = [b.bitcast(b.NEG(b.x()), I16), b.bitcast(b.x(dtype=F32), I32)]
    check(b, outputs, [(-b.samples[0]).view(I16), b.samples[1].view(I32)])


def test_the_bits_of_a_computed_float64_are_refused():
    b = Sketch()
    program = b.finish(b.bitcast(b.EXP(b.x(dtype=F64)), I64))
    with pytest.raises(ConverterError, match=r"the_node \(BITCAST\).*bits of a 64-bit float"):
        conformed(program)


@pytest.mark.parametrize(("kind", "limit"), [("MAX", -65504), ("MIN", 65504)])
def test_an_empty_float16_segment_holds_the_limit_of_float16(kind, limit):
    b = Sketch()
    result = b.emit(f"UNSORTED_SEGMENT_{kind}", b.given(np.array([3], F16)), b.given([1]), 2)
    check(b, result, [np.array([limit, 3], F16)], tolerance=0)
