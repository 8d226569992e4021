"""Random inputs are ones that LiteRT accepts."""

import numpy as np

from converter.ir.types import F32, I32, I64
from converter.runtime.engines import open_engine
from converter.samples import random_calls
from tests.support import small_programs as small
from tests.support.small_programs import WEIGHTS, file_of, program_of


def accepted(program):
    engine = open_engine(file_of(program), "litert")
    calls = random_calls(engine.signature(None))
    for call in calls:
        for result in engine.run(None, call).values():
            assert result.size
            assert result.dtype != F32 or np.isfinite(result).all()
    return calls


def test_calls_are_seeded():
    (signature,) = small.dense().signatures
    np.testing.assert_equal(random_calls(signature), random_calls(signature))
    assert not np.array_equal(random_calls(signature)[0]["x"], random_calls(signature, 1)[0]["x"])


def test_each_dynamic_dimension_gets_two_sizes():
    first, second = accepted(program_of(lambda b, x: b.ABS(x), x=(F32, [-1, -1, -1])))
    assert np.not_equal(first["x"].shape, second["x"].shape).all()


def test_indices_span_their_table():
    def body(b, ids):
        return b.GATHER(WEIGHTS, b.cast(b.reshape(ids, [-1]), I32))

    first, _ = accepted(program_of(body, ids=(I64, [-1, 200])))
    assert set(first["ids"].flat) == set(range(10))


def test_a_dimension_that_must_match_a_weight():
    calls = accepted(program_of(lambda b, x: b.ADD(x, WEIGHTS[0, :37]), x=(F32, [-1, -1])))
    assert [call["x"].shape for call in calls] == [(1, 37), (3, 37)]


def test_an_image_is_large_enough_for_its_windows():
    def body(b, x):
        sizes = dict.fromkeys(["filter_width", "filter_height", "stride_w", "stride_h"], 20)
        return b.MAX_POOL_2D(x, padding="VALID", **sizes)

    accepted(program_of(body, x=(F32, [-1, -1, -1, 1])))


def test_logarithms_loops_strings_and_masks():
    accepted(program_of(lambda b, x: b.LOG(x), x=(F32, [9])))
    accepted(small.doubling())
    accepted(small.words())
    first, _ = accepted(program_of(lambda b, mask: b.cast(mask, F32), mask=(I32, [50])))
    assert set(first["mask"]) == {0, 1}
