"""The generated table of StableHLO's ops is fresh."""

from schema import generate_vhlo


def test_the_table_is_fresh():
    ops = generate_vhlo.parse(generate_vhlo.SUBSET.read_text())
    assert generate_vhlo.TABLE.read_text() == generate_vhlo.table(ops)
    assert generate_vhlo.SUBSET.read_text() == generate_vhlo.subset(ops)
