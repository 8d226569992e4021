"""A graph that was changed at random converts or is refused, and raises nothing else."""

from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz import graph_import
from fuzz.graph_import import EDIT


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(graph_import.seeds()), st.binary(min_size=EDIT.size, max_size=4 * EDIT.size))
def test_only_converter_errors_escape(seed, edits):
    graph_import.check(seed[:1] + edits)
