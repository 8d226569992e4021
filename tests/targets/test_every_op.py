"""Each op keeps its meaning in every type and rank, on every target."""

import numpy as np
import pytest

from converter import ConverterError
from tests.support.conformed import check
from tests.support.single_ops import IMAGE_OPS, OPS, Sketch

DTYPES = [
    *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    *("float16", "float32", "float64", "complex64", "object"),
]
SIZES = (2, 3, 2, 2, 3, 2, 2)
# These would have to join strings that are computed at run time.
JOINING = {"CONCATENATION", "PACK", "PADV2", "SPARSE_TO_DENSE", "ONE_HOT", "SELECT", "SELECT_V2"}
# The samples wrap around to values above 2**63, and the conversion warns of such.
INEXACT = {(name, "uint64") for name in ("DIV", "FLOOR_DIV", "FLOOR_MOD", "POW")}
INEXACT |= {("MEAN", "uint64"), ("MEAN/last", "uint64")}
# An empty segment holds float32's limit, and the conversion warns that float64 is narrowed.
INEXACT |= {("UNSORTED_SEGMENT_MAX", "float64"), ("UNSORTED_SEGMENT_MIN", "float64")}
# LiteRT's Python binding misreads a string scalar.
INEXACT |= {("FILL", "object")}
NOT_ON_MICRO = {
    *("ATAN2", "BITWISE_XOR", "COMPLEX_ABS", "IMAG", "MATRIX_DIAG", "MATRIX_SET_DIAG", "RANGE"),
    *("REAL", "REVERSE_SEQUENCE", "RIGHT_SHIFT", "SCATTER_ND", "SEGMENT_SUM", "SPARSE_TO_DENSE"),
    *("TOPK_V2", "UNIQUE", "WHERE", "CAST/uint16", "CAST/uint64", "CAST/complex64"),
    *("PAD/computed", "STRIDED_SLICE/computed"),
}


def dtypes_of(name, among=DTYPES):
    return [dtype for dtype in among if np.dtype(dtype).kind in OPS[name][0]]


def run(name, dtype=None, rank=2, dynamic=False, **options):
    _, least_rank, build = OPS[name]
    if rank >= least_rank and (rank == 2 or name not in IMAGE_OPS):
        dtype = dtype or dtypes_of(name, ["float32", "int32", "bool", "complex64"])[0]
        sketch = Sketch(dtype, SIZES[:rank], dynamic=dynamic)
        check(sketch, build(sketch), tolerance=2e-2 if dtype == "float16" else 1e-4, **options)


@pytest.mark.parametrize("name", OPS)
def test_on_litert(name):
    for dtype in dtypes_of(name):
        if dtype == "object" and name in JOINING:
            with pytest.raises(ConverterError, match=r"the_node.*no kernel for this op on string"):
                run(name, dtype)
        elif (name, dtype) not in INEXACT:
            run(name, dtype)
    run(name, rank=0)
    run(name, rank=7, dynamic=True)


@pytest.mark.parametrize("name", OPS)
def test_for_the_gpu(name):
    run(name, rank=2 if name in IMAGE_OPS else 5, target="gpu")


@pytest.mark.parametrize("name", OPS)
def test_on_micro(name):
    if {name, name.split("/")[0]} & NOT_ON_MICRO or name.startswith("UNSORTED"):
        with pytest.raises(ConverterError, match=r"the_node.*TFLite Micro"):
            run(name, target="micro")
        return
    run(name, target="micro")
    if "i" in OPS[name][0] and not name.startswith(("MEAN", "RESIZE")):
        run(name, "int32", target="micro")
    if not name.startswith("GATHER"):
        run(name, rank=6, target="micro")
