"""docs/ops.md says what the code does."""

from converter.frontends.tensorflow.lowering.registry import all_lowerings
from docs.generate_ops import PAGE, render


def test_the_page_is_fresh():
    assert PAGE.read_text(encoding="utf-8") == render(), "run `python docs/generate_ops.py`"


def test_the_page_lists_each_op():
    page = render()
    assert [op for op in all_lowerings() if f"`{op}`" not in page] == []
