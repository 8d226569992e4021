"""A graph that was changed at random converts or is refused, and raises nothing else."""

from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz import graph_import


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.binary(min_size=1 + graph_import.EDIT.size, max_size=1 + 4 * graph_import.EDIT.size))
def test_only_converter_errors_escape(data):
    graph_import.check(data)
