"""A graph that was changed at random converts or is refused, and raises nothing else."""

from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from converter.errors import ConverterError
from converter.frontends.tensorflow.lowering.flow.vocabulary import read_vocabulary
from converter.ir.types import STRING
from fuzz import graph_import
from fuzz.graph_import import EDIT


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(graph_import.seeds()), st.binary(min_size=EDIT.size, max_size=4 * EDIT.size))
def test_only_converter_errors_escape(seed, edits):
    graph_import.check(seed[:1] + edits)


def test_line_numbers_cannot_be_a_tables_string_keys(tmp_path):
    (words := tmp_path / "words").write_text("a\nb")
    model = SimpleNamespace(path=tmp_path, assets=[words])
    with pytest.raises(ConverterError, match="a line's number is no string"):
        read_vocabulary(model, b"words", [(-1, STRING)], -1, "\t", 0)
