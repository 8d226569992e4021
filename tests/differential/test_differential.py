"""The quick slice: every case under one seed."""

from pathlib import Path

import pytest

from converter.frontends.tensorflow.lowering.registry import all_lowerings
from tests.differential.draw import TESTED_ELSEWHERE
from tests.differential.harness import all_cases, drawn_ops, trial

pytestmark = pytest.mark.tensorflow


@pytest.mark.parametrize("name", all_cases())
def test_both_runtimes_agree_with_tensorflow(name, tmp_path):
    assert trial(name, 0, tmp_path) == []


def test_every_lowering_is_drawn_or_has_a_named_test(tmp_path):
    drawn = set().union(*(drawn_ops(name, 0, tmp_path / name) for name in all_cases()))
    untested = all_lowerings().keys() - drawn - TESTED_ELSEWHERE.keys()
    assert not untested, " ".join(sorted(untested))
    for op, path in TESTED_ELSEWHERE.items():
        assert (Path(__file__).parents[2] / path).is_file(), op
