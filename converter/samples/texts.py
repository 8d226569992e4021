"""Lines of text as a model's inputs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from converter.ir import Array, Type
from converter.ir.types import STRING
from converter.reading import text_lines
from converter.samples.casting import takes_text
from converter.samples.preprocessing import SampleSet, sole_input


def read(file: Path, inputs: Mapping[str, Type], samples: SampleSet) -> Iterator[dict[str, Array]]:
    """For a model that takes numbers, the lines are a table, as np.savetxt writes it."""
    if not any(map(takes_text, inputs.values())):
        from converter.samples import tables

        yield from tables.read(file, inputs, samples)
        return
    key, _ = sole_input(inputs, "a line of text")
    for line in text_lines(file):
        if line.strip():
            yield {key: np.array(line.removesuffix("\n").encode(), STRING)}
