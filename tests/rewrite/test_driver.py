"""Matching patterns and applying rules."""

import pytest

from converter.ir.verify import verify
from converter.rewrite.driver import RuleLog, apply_rules
from converter.rewrite.patterns import Const, Decline, Either, Number, Op, matches, rule
from tests.support.single_ops import Sketch


@rule(Op("NEG", Op("NEG", "x")))
def cancel(b, node, x):
    return x


def ops_after(b, output, *rules, log=None):
    program = b.finish(output)
    apply_rules(program, rules, log)
    verify(program)
    return [node.op for node in program.nodes]


def test_only_commutative_ops_match_in_both_orders():
    b = Sketch()
    x, pattern = b.x(), Op(("ADD", "SUB"), "x", Const("c"))
    assert [found["x"] for found in matches(pattern, b.ADD(2, x), {})] == [x]
    assert not list(matches(pattern, b.SUB(2, x), {}))


def test_a_name_binds_one_value():
    b = Sketch()
    x, pattern = b.x(), Op("DIV", "x", Either(Number(2), "x"))
    found = [bool(list(matches(pattern, b.DIV(x, y), {}))) for y in (x, 2, 3, b.x())]
    assert found == [True, True, False, False]


def test_a_fused_activation_must_be_allowed():
    b = Sketch()
    fused = b.ADD(b.x(), 1, fused_activation_function="RELU")
    assert not list(matches(Op("ADD"), fused, {}))
    assert list(matches(Op("ADD", activated=True), fused, {}))


def test_rules_apply_to_what_rules_made_at_any_depth():
    @rule(Op("ABS", "x"))
    def negate(b, node, x):
        return b.NEG(x)

    b = Sketch()
    y = b.x()
    for _ in range(2001):
        y = b.ABS(y)
    assert ops_after(b, y, cancel, negate) == ["NEG"]


def test_a_declined_rule_leaves_only_its_reason():
    @rule(Op("EXP", "x"))
    def hesitate(b, node, x):
        b.SIN(b.COS(x))
        return Decline("not today")

    b, log = Sketch(), RuleLog()
    assert ops_after(b, b.EXP(b.NEG(b.NEG(b.x()))), hesitate, cancel, log=log) == ["EXP"]
    assert str(log) == "fired     cancel: 1\ndeclined  hesitate: not today (the_node)\n"


def test_a_rule_may_not_change_a_type():
    @rule(Op("EXP", "x"))
    def flatten(b, node, x):
        return b.reshape(x, [-1])

    b = Sketch()
    with pytest.raises(AssertionError, match=r"flatten turns float32\[2,3\] into float32\[6\]"):
        ops_after(b, b.EXP(b.x()), flatten)


def test_a_rule_that_never_stops_is_named():
    @rule(Op("EXP", "x"))
    def again(b, node, x):
        return b.EXP(x)

    b = Sketch()
    with pytest.raises(AssertionError, match="again never stops"):
        ops_after(b, b.EXP(b.x()), again)


def origins_after(b, output, *rules):
    program = b.finish(output)
    apply_rules(program, rules)
    return {node.op: {" ".join(origin) for origin in node.origins} for node in program.nodes}


def named(b, source):
    b.source = source
    return b


def test_a_fused_node_remembers_all_that_it_stands_for():
    @rule(Op("NEG", Op("SIN", "x")))
    def fuse(b, node, x):
        return b.COS(x)

    @rule(Op("COS", "x"))
    def respell(b, node, x):
        return b.TANH(x)

    b = Sketch()
    first = named(b, "first").SIN(b.x())
    origins = origins_after(b, named(b, "second").NEG(first), fuse, respell)
    assert origins == {"TANH": {"first SIN", "second NEG", "second COS", "second TANH"}}


def test_nodes_that_change_places_keep_their_own_origins():
    @rule(Op("NEG", Op("SIN", "x")))
    def swap(b, node, x):
        return b.SIN(b.NEG(x))

    b = Sketch()
    first = named(b, "first").SIN(b.x())
    origins = origins_after(b, named(b, "second").NEG(first), swap)
    assert origins == {"NEG": {"second NEG"}, "SIN": {"first SIN", "second SIN"}}


def test_a_reshape_brings_no_origins_to_the_next_layer():
    @rule(Op("SIN", Op("RESHAPE", "x")))
    def skip(b, node, x):
        return b.SIN(x)

    b = Sketch()
    x = b.x()
    same = named(b, "first").RESHAPE(x, b.shape(x))
    assert origins_after(b, named(b, "second").SIN(same), skip) == {"SIN": {"second SIN"}}
