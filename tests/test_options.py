"""Options as people type them."""

from pathlib import Path

import numpy as np
import pytest

from converter.errors import UsageError
from converter.options import parse_options


@pytest.mark.parametrize(
    "text", ["-1,224,3", "?,224,3", "[-1, 224, 3]", "(None, 224, 3)", "?x224x3", " -1 224 3 "]
)
def test_spellings_of_a_shape(text):
    assert parse_options({"input-shape": f"x={text}"}).input_shape == {"x": (-1, 224, 3)}


def test_paths_are_relative_to_the_base():
    options = parse_options({"quantize": "int8", "calibration": ["a=one", "two"]}, Path("base"))
    assert options.calibration == {"a": Path("base/one"), None: Path("base/two")}


def test_types_may_be_numpys():
    assert parse_options({"quantize": "int8", "input_type": np.uint8}).input_type == "uint8"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"batch-sise": 1}, "Did you mean 'batch-size'"),
        ({"batch_size": 0}, "whole number from 1"),
        ({"batch_size": True}, "whole number from 1"),
        ({"input_shape": "1,2"}, "NAME="),
        ({"input_shape": "x=1,two"}, "'two'"),
        ({"quantize": "int4"}, "weights-int4"),
        ({"runtime_version": 2.10}, "as text"),
        ({"no_optimize": "yes"}, "true or false"),
        ({"input_type": "int8"}, "--quantize"),
    ],
)
def test_mistakes(given, message):
    with pytest.raises(UsageError, match=message):
        parse_options(given)
