"""A seeded slice of the fuzzers whose inputs are files. The others have theirs elsewhere."""

import random
from importlib import import_module

import pytest

from fuzz.harness import mutated

INPUTS = {
    "custom_options": 500,
    "einsum": 300,
    "file_kinds": 500,
    "flatbuffer_source": 300,
    "frozen_graph": 300,
    "labels": 500,
    "recording": 500,
    "regex": 100,
    "samples": 500,
    "saved_model": 100,
    "settings": 500,
    "task_metadata": 500,
    "vocabulary": 500,
}


@pytest.mark.parametrize("name", INPUTS)
def test_only_converter_errors_escape(name):
    fuzzer, draw = import_module(f"fuzz.{name}"), random.Random(name)
    seeds = list(fuzzer.seeds())
    for _ in range(INPUTS[name]):
        fuzzer.check(mutated(draw.choice(seeds), draw))
