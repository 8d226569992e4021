"""Models with a few huge channels, as transformers have, judged on inputs that are new to them."""

import numpy as np
import pytest

from converter.ir.types import F32, I8, I32
from tests.support.quantized import Net, two_layers

WIDTH, WORDS, TOKENS = 128, 512, 24


def _normalized(b, x, gains):
    centred = b.SUB(x, b.MEAN(x, [1], keep_dims=True))
    variance = b.MEAN(b.MUL(centred, centred), [1], keep_dims=True)
    return b.MUL(b.MUL(centred, b.RSQRT(b.ADD(variance, 1e-5))), gains)


def _language_model(b):
    """Two channels of the residual stream are huge, and the head shares the embedding."""
    table, spikes = b.normal(WORDS, WIDTH), np.zeros(WIDTH, F32)
    spikes[[3, 70]] = 900, -900
    gains = np.where(spikes, 1, 100).astype(F32)
    b.source = "embedding"
    x = b.ADD(b.GATHER(table, b.given(np.arange(TOKENS, dtype=I32))), spikes)
    for block in range(2):
        hidden = b.GELU(b.dense(_normalized(b, x, gains), 2 * WIDTH, f"up{block}"))
        x = b.ADD(x, b.dense(hidden, WIDTH, f"down{block}"))
    x = _normalized(b, x, gains * 0.1)
    b.source = "head"
    return b.FULLY_CONNECTED(x, table, None)


def _sentences(count, seed):
    return [[row] for row in np.random.default_rng(seed).integers(0, WORDS, (count, TOKENS), I32)]


def _quantized(mode="int8", **options):
    b = Net()
    return b.quantized(_language_model(b), mode, **{"samples": _sentences(24, 0), **options})


def _on_new_sentences(result, **options):
    return np.mean([result.sqnr(call, **options) for call in _sentences(8, 1)])


def test_int8_keeps_the_products_in_int8_and_says_so():
    result = _quantized()
    assert min(_on_new_sentences(result), _on_new_sentences(result, xnnpack=False)) > 24
    for node in result.nodes("FULLY_CONNECTED"):
        assert [x.dtype for x in (*node.operands[:2], node.out)] == [I8] * 3
    assert "only the matrix products are int8 (100%" in result.report.lines()[1]
    assert not result.program.warnings


def test_its_recipe_gives_the_same_file_and_a_plain_one_stays_plain(tmp_path):
    result, path = _quantized(), tmp_path / "recipe.toml"
    path.write_text(result.report.recipe)
    assert _quantized(None, recipe=path).model == result.model
    path.write_text('mode = "int8"')
    assert {node.out.dtype for node in _quantized(None, recipe=path).nodes("ADD")} == {I8}


@pytest.mark.parametrize("options", [{"all_integer": True}, {"output_type": "int8"}])
def test_an_integer_file_stays_so_and_is_pointed_to_int16(options):
    result = _quantized(**options)
    assert {node.out.dtype for node in result.nodes("GELU")} == {I8}
    assert "int16x8" in result.report.notes[0]


def test_attention_is_int8_too_where_it_is_much_of_the_work():
    b = Net()
    spikes = np.zeros(32, F32)
    spikes[[3, 7]] = 900, -900
    gains = np.where(spikes, 0.1, 225).astype(F32)
    x = _normalized(b, b.ADD(b.input(12, 32), spikes), gains)
    queries, keys, values = (b.dense(x, 32, name) for name in ("queries", "keys", "values"))
    b.source = "scores"
    shares = b.SOFTMAX(b.BATCH_MATMUL(queries, keys, adj_y=True), beta=0.2)
    b.source = "mixing"
    calls = [[b.normal(12, 32)] for _ in range(24)]
    result = b.quantized(b.dense(b.BATCH_MATMUL(shares, values), 96), samples=calls)
    assert {x.source: x.out.dtype for x in result.nodes("BATCH_MATMUL")} == {
        "scores": I8,
        "mixing": F32,
    }
    assert result.sqnr() > 24


def test_keep_float_outranks_the_plan_for_outliers():
    result = _quantized(keep_float=("up0",))
    assert [x.source for x in result.nodes("FULLY_CONNECTED") if x.out.dtype == F32] == ["up0"]


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("int8", {}),
        ("int8", {"all_integer": True}),
        ("int16x8", {}),
        ("dynamic", {}),
        ("dynamic", {"samples": None}),
        ("weights-int8", {}),
        ("weights-int4", {}),
        ("weights-int4", {"samples": None}),
    ],
)
def test_a_tied_embedding_is_stored_once(mode, options):
    stored = {
        x.constant for node in _quantized(mode, **options).program.nodes for x in node.operands
    }
    assert len({data.key for data in stored if data and data.shape == (WORDS, WIDTH)}) == 1


def test_dynamic_balances_its_inputs():
    assert _on_new_sentences(_quantized("dynamic")) > 33


def test_without_samples_a_tied_head_is_balanced_by_its_gains():
    b = Net()
    table, gains = b.normal(WORDS, WIDTH), np.ones(WIDTH, F32)
    table[:, 3] = 0
    gains[3], spikes = 16, 50 * (np.arange(WIDTH) == 3).astype(F32)
    rows = b.ADD(b.GATHER(table, b.given(np.arange(TOKENS, dtype=I32))), spikes)
    logits = b.FULLY_CONNECTED(b.ADD(_normalized(b, rows, gains), 0.01), table, None)
    result = b.quantized(logits, "dynamic", samples=None)
    assert result.nodes("FULLY_CONNECTED")[0].operands[1].dtype == I8
    assert len(result.model) < 0.3 * len(result.float_model)
    assert _on_new_sentences(result) > 12


def test_int4_without_samples_spares_convolutions_and_warns():
    b = Net()
    y = b.conv(b.input(2, 5, 5, 64), b.normal(32, 1, 1, 64), b.normal(32))
    result = b.quantized(y, "weights-int4", samples=None)
    assert result.sqnr() > 35
    assert "unmeasured" in result.program.warnings[0]


def test_int4_errors_cancel_on_correlated_inputs():
    def sqnr(has_samples):
        b = Net()
        mixing = b.normal(16, 128)
        new, *calls = (
            [b.normal(64, 16) @ mixing + b.normal(64, 128, scale=0.3)] for _ in range(17)
        )
        y = b.dense(b.given(new[0]), 64)
        return b.quantized(y, "weights-int4", samples=calls if has_samples else None).sqnr()

    assert sqnr(True) > sqnr(False) + 6


def test_int4_gives_eight_bits_to_the_layer_that_needs_them():
    b = Net()
    weights = b.normal(32, 128)
    # The answer is the small difference of two large results.
    pair = b.dense(
        b.dense(b.input(64, 128), 128, "sturdy"),
        64,
        "fragile",
        weights=np.vstack([weights, weights + b.normal(32, 128, scale=0.1)]),
    )
    result = b.quantized(b.SUB(b.slice(pair, 1, 0, 32), b.slice(pair, 1, 32, 64)), "weights-int4")
    assert [(x.name, x.mode) for x in result.report.float_ops] == [("fragile", "dynamic")]
    assert result.sqnr() > 14


def test_a_residual_path_is_equalized_in_integers():
    b = Net()
    gains = np.ones(64, F32)
    gains[5] = 100

    def writing(x):
        return b.dense(x, 64, weights=b.normal(64, 64, scale=0.1) * gains[:, None])

    def reading(x):
        return b.dense(x, 64, activation="RELU", weights=b.normal(64, 64, scale=0.1) / gains)

    x = writing(b.input(256, 64))
    for _ in range(2):
        x = b.ADD(x, writing(reading(x)), fused_activation_function="RELU")
    result = b.quantized(reading(x), all_integer=True)
    assert result.sqnr() > 28


def test_the_report_is_from_litert_on_calls_that_calibration_never_saw():
    b = Net()
    y = two_layers(b)
    calls = [[b.normal(64, 64, scale=4 if number % 4 == 3 else 1)] for number in range(8)]
    result = b.quantized(y, samples=calls, all_integer=True)
    (output,) = result.report.outputs
    assert output.sqnr_db == pytest.approx(result.sqnr(calls[3]), abs=0.5)
    assert output.sqnr_db < result.sqnr(calls[0]) - 10
    assert 0.2 < output.agreement < 0.9
    assert result.report.method == "measured on litert, with 2 calls kept out of calibration"


def test_the_report_admits_what_weakens_its_figure():
    b = Net()
    report = b.quantized(b.TANH(two_layers(b)), runtime="bundled").report
    assert "only on the bundled interpreter" in report.method
    assert "also calibrated it" in report.method
    assert 0.99 < report.outputs[0].cosine < 1


def test_copies_of_calls_that_calibrated_do_not_count_as_kept_out():
    b = Net()
    y = two_layers(b)
    calls = [[b.normal(64, 64)] for _ in range(3)]
    assert "also calibrated it" in b.quantized(y, samples=calls * 4).report.method


@pytest.mark.parametrize(("count", "warns"), [(5, True), (8, False)])
def test_min_sqnr_warns_if_no_call_is_kept_out(count, warns):
    b = Net()
    y = two_layers(b)
    b.quantized(y, samples=[[b.normal(64, 64)] for _ in range(count)], min_sqnr=20)
    assert any("may fall short" in warning for warning in b.program.warnings) == warns


def test_min_sqnr_holds_on_new_inputs():
    result = _quantized(min_sqnr=38)
    assert result.report.raised
    assert _on_new_sentences(result) > 37
