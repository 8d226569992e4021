"""Files for LiteRT.js. Where `SWEEP_WEB` names a folder that has it, they also run on it."""

import os

import numpy as np
import pytest

from converter import ConverterError
from converter.ir.types import I64
from tests.differential.foreign import on_web
from tests.differential.runtimes import on_xnnpack
from tests.support.conformed import conformed
from tests.support.single_ops import Sketch


def test_inputs_and_outputs_get_the_types_that_it_passes(out):
    b = Sketch()
    table = np.float32([[1, 5], [7, 2], [3, 4]])
    rows = b.GATHER(table, b.given(np.int64([0, 0])))
    best = b.ARG_MAX(rows, 1, output_type=I64)
    program = b.finish([best, b.LOGICAL_AND(b.given(np.ones(2, bool)), b.EQUAL(best, 1))])
    out.write_bytes(conformed(program, target="web"))
    assert "x0 is int32 and not int64, x1 is uint8 and not bool" in program.warnings[0]
    calls = [{"x0": np.int32([2, 1]), "x1": np.uint8([1, 1])}]
    folder = os.environ.get("SWEEP_WEB")
    for (got,) in [on_xnnpack(out, calls), *([on_web(folder, out, calls)] if folder else [])]:
        np.testing.assert_array_equal(got["y0"], np.int32([1, 0]), strict=True)
        np.testing.assert_array_equal(got["y1"], np.uint8([1, 0]), strict=True)


def test_an_output_whose_shape_depends_on_the_data_is_refused():
    b = Sketch()
    with pytest.raises(ConverterError, match=r"y0 is int32\[\?,2\], but LiteRT.js needs a fixed"):
        conformed(b.finish(b.WHERE(b.x())), target="web")


def test_only_an_output_must_fit_int32():
    def sketch(modulus):
        b = Sketch("int64")
        return b.finish(b.FLOOR_MOD(b.MUL(b.x(), 2**40), modulus))

    conformed(sketch(1000), target="web")
    with pytest.raises(ConverterError, match=r"the output y0 reaches \d+ on small random inputs"):
        conformed(sketch(2**50), target="web")


def test_strings_are_refused():
    b = Sketch("object")
    with pytest.raises(ConverterError, match="--text-as-bytes"):
        conformed(b.finish(b.reshape(b.x(), [6])), target="web")
