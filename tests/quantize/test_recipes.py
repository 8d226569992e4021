"""Choosing precision by layer: --keep-float, recipes and --min-sqnr."""

import numpy as np
import pytest

from converter import ConverterError
from converter.ir import Node
from converter.ir.types import F32, I8, I16
from converter.quantize.recipe import Override, Recipe, layer_of, read_recipe
from tests.support.quantized import Net, two_layers

RECIPE = """\
mode = "int8"

[[rule]]
op = "FULLY_CONNECTED"
mode = "dynamic"

[[rule]]
name = "he*"
mode = "int16x8"
"""


def _types(result):
    layers = result.nodes("FULLY_CONNECTED")
    return {node.source: (node.operands[0].dtype, node.operands[1].dtype) for node in layers}


def _fragile(b):
    """One layer sees values of which a few are huge, and the others carry the answer."""
    x = b.dense(b.dense(b.input(32, 64), 64, "first"), 64, "second")
    spikes = np.zeros((32, 64), F32)
    spikes[:, 0] = 3000
    b.source = "spike[0]"
    weights = b.normal(64, 64, scale=0.1)
    weights[:, 0] = 0
    return b.dense(b.dense(b.ADD(x, spikes), 64, "fragile", weights=weights), 64, "last")


def test_keep_float_takes_a_glob():
    b = Net()
    result = b.quantized(two_layers(b), keep_float=("hid*", "absent"))
    assert _types(result) == {"hidden": (F32, F32), "head": (I8, I8)}
    assert result.reasons == {"FULLY_CONNECTED": "--keep-float says so"}
    assert "matches absent" in result.program.warnings[0]


@pytest.mark.parametrize(
    "content", [RECIPE.encode(), RECIPE.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_the_last_matching_rule_decides(tmp_path, content):
    (path := tmp_path / "recipe.toml").write_bytes(content)
    b = Net()
    result = b.quantized(two_layers(b), None, recipe=path)
    assert _types(result) == {"hidden": (F32, I8), "head": (I16, I8)}
    assert result.sqnr() > 36


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RECIPE.replace("name", "nme"), "rule 2: unknown key 'nme'\nDid you mean name?"),
        (RECIPE.replace("FULLY_CONNECTED", "conv2d"), "rule 1: .*\nDid you mean CONV_2D?"),
        (RECIPE.replace("dynamic", "float"), "rule 1: unknown mode 'float'"),
        (RECIPE.replace("[[rule]]", "[[rules]]"), "Did you mean rule?"),
        (RECIPE.replace('"he*"', '["a", "b"]'), "rule 2: name must be one string"),
        (RECIPE.replace('mode = "dynamic"', ""), "rule 1 has no mode"),
        (RECIPE.replace('mode = "int8"', ""), "gives no mode"),
        (RECIPE.replace('"int8"', "8"), "unknown mode 8"),
        ('mode = "int8"\n[rule]\nmode = "dynamic"', r"\[\[rule\]\]"),
        ("mode = int8", "line 1"),
    ],
)
def test_a_mistake_in_a_recipe_is_named(tmp_path, text, message):
    (path := tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(ConverterError, match=message):
        read_recipe(path, None)


def test_any_name_survives_being_written(tmp_path):
    node = Node("ADD", [], [], {}, 'a[0]/"é"\\*😀')
    recipe = Recipe("int8", (Override.only(layer_of(node), "float32", ""),))
    (path := tmp_path / "recipe.toml").write_text(recipe.to_toml(), encoding="utf-8")
    assert read_recipe(path, None).override_for(node).mode == "float32"


@pytest.mark.parametrize(
    ("rule", "dtype"),
    [('name = "offset"', F32), ('name = "offset"\nop = "ADD"', F32), ('op = "ADD"', I8)],
)
def test_a_name_still_applies_after_fusion(tmp_path, rule, dtype):
    (path := tmp_path / "recipe.toml").write_text(f'[[rule]]\n{rule}\nmode = "float32"')
    b = Net()
    product = b.FULLY_CONNECTED(b.input(8, 64), b.normal(64, 64), None)
    b.source = "offset"
    shifted = b.ADD(product, b.normal(64))
    b.source = "rectifier"
    (layer,) = b.quantized(b.RELU(shifted), recipe=path).nodes("FULLY_CONNECTED")
    assert layer.operands[1].dtype == dtype


@pytest.mark.parametrize(("mode", "op"), [("weights-int4", "CONV_2D"), ("int8", "MUL")])
def test_a_rule_applies_to_an_op_that_the_mode_would_respell(tmp_path, mode, op):
    (path := tmp_path / "recipe.toml").write_text(f'[[rule]]\nop = "{op}"\nmode = "float32"')
    b = Net()
    x = b.ADD(
        b.MUL(b.input(1, 4, 4, 64), b.normal(64)), b.normal(64), fused_activation_function="RELU"
    )
    result = b.quantized(b.conv(x, b.normal(64, 1, 1, 64), b.normal(64)), mode, recipe=path)
    assert {value.dtype for value in result.nodes(op)[0].operands} == {F32}


def test_noise_is_not_shipped_in_silence():
    b = Net()
    result = b.quantized(_fragile(b))
    assert result.sqnr() < 10
    (warning,) = result.program.warnings
    assert "The worst layers are fragile (FULLY_CONNECTED" in warning
    assert "--min-sqnr" in warning


def test_min_sqnr_raises_only_what_it_must_and_its_recipe_gives_the_same_file(tmp_path):
    b, again = Net(), Net()
    result = b.quantized(_fragile(b), min_sqnr=25)
    assert result.sqnr() >= 25
    assert {each.name: each.mode for each in result.report.float_ops} == {
        "spike[0]": "float32",
        "fragile": "weights-int8",
    }
    (path := tmp_path / "found.toml").write_text(result.report.recipe)
    assert again.quantized(_fragile(again), None, recipe=path).model == result.model


def test_min_sqnr_raises_nothing_in_a_model_that_reaches_it():
    b = Net()
    assert b.quantized(two_layers(b), min_sqnr=25).report.raised == 0


def test_an_sqnr_that_the_output_type_rules_out_is_refused():
    b = Net()
    with pytest.raises(ConverterError, match="reaches only"):
        b.quantized(two_layers(b), min_sqnr=70, output_type="int8")
