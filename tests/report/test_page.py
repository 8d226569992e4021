"""What the page says of a conversion, as a browser shows it."""

import re

import numpy as np
import pytest

import converter
from converter.errors import ConverterError
from converter.ir.types import F32
from tests.support.models import calls, node, save, saved_model, write_graph
from tests.support.small_programs import program_of


def section(browser, title):
    return next(x.text for x in browser.all("section") if x.text.startswith(title))


def test_it_loads_nothing(browser, show, page):
    show(saved_model("mlp"))
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    assert not browser.all("[src], link, [href]:not([href^='#'])")
    assert page.read_text().count("Permission is hereby granted") == 2


@pytest.mark.parametrize("kind", ["refused", "missing"])
def test_a_failure_replaces_the_page_of_a_success(kind, browser, show, tmp_path, page, out):
    show(saved_model("mlp"))
    model, before = tmp_path / "net", out.read_bytes()
    if kind == "refused":
        write_graph(model, node("y", "MatrixLogarithm", "x"))
    with pytest.raises(ConverterError) as failure:
        show(model)
    browser.open(page)
    assert failure.value.cause in browser.one(".failure").text
    assert ("Node\ny\nOp\nMatrixLogarithm" in browser.one(".failure").text) == (kind == "refused")
    assert not browser.all("#drawing") and out.read_bytes() == before


def test_the_page_of_a_failure_never_replaces_an_input(tmp_path, out):
    model = tmp_path / "damaged.keras"
    model.write_bytes(b"PK\3\4 and no more")
    with pytest.raises(ConverterError):
        converter.convert(model, out, report=model)
    assert model.read_bytes() == b"PK\3\4 and no more"


def test_a_failed_validation_shows_its_outputs(browser, show, stored, tmp_path, page, out):
    recording = tmp_path / "sines.npz"
    converter.convert(sine := stored(program_of(lambda b, x: b.SIN(x), x=(F32, [9]))), out)
    converter.validate(out, sine, record=recording)
    with pytest.raises(ConverterError, match="validation failed"):
        cosine = stored(program_of(lambda b, x: b.COS(x), x=(F32, [9])))
        show(cosine, validate=True, against=recording)
    browser.open(page)
    assert "output serving_default/y0 failed" in browser.one(".failure").text
    assert re.search(r"y0\s+failed", section(browser, "Validation failed"))
    assert browser.texts("mark.poor") == ["failed", "failed"]
    assert "COS" in browser.texts(".box .title")


@pytest.mark.tensorflow
def test_the_gpu_and_tensorflow_reach_the_page(browser, show, tmp_path):
    import tensorflow as tf

    def classify(x):
        return {"classes": tf.argmax(x, 1, name="or"), "scores": tf.nn.softmax(x)}

    save(tmp_path / "net", classify, tf.TensorSpec([2, 5]))
    (warning,) = show(tmp_path / "net", target="gpu", validate=True).warnings
    assert warning in browser.texts(".warning")
    assert warning.startswith('CAST stays on the CPU at "or", since')
    assert "on litert, against TensorFlow" in section(browser, "Validation passed")
    assert re.search(r"scores\s+passed.*100.0%", section(browser, "Validation"), re.DOTALL)
    assert "Use float32 or int32 there" in section(browser, "Ops left on the CPU")
    assert browser.texts(".on-cpu .title") == ["CAST"]
    assert browser.texts("#layers span:has(mark)") == ["CAST CPU"]
    browser.one("[data-label=Where] a").click()
    assert "does not take it on int64. Use float32" in browser.one("#details").text


def test_the_arena_and_the_state(browser, show, stored):
    program = program_of(
        lambda b, total, x: [b.ADD(total, x), b.SIN(total)], total=(F32, [2]), x=(F32, [2])
    )
    report = show(stored(program), state="total=y0", target="micro")
    assert f"{report.arena.size_bytes:,} bytes\narena" in browser.one(".tiles").text
    assert re.search(r"state/total\s+float32\[2\]\s+serving_default", section(browser, "State"))


def test_task_metadata(browser, show, stored, tmp_path):
    (labels := tmp_path / "labels.txt").write_text("red\n<b>green\nblue")
    model = stored(program_of(lambda b, x: b.MEAN(x, [1, 2]), x=(F32, [1, 8, 8, 3])))
    show(model, task="image-classifier", labels=labels, mean=127.5, std=127.5)
    shown = section(browser, "Task metadata")
    assert all(x in shown for x in ("image-classifier", "127.5", "3: red, <b>green, blue"))


def test_the_layer_that_loses_most_comes_first_and_leads_to_its_op(browser, show):
    samples = [inputs for _, inputs, _ in calls("convnet")]
    report = show(saved_model("convnet"), quantize="int8", calibration=lambda: samples)
    worst = min(report.quantization.layers, key=lambda layer: layer.sqnr_db)
    assert "Measured on litert" in section(browser, "Accuracy in int8")
    assert "Top class agrees" in section(browser, "Accuracy in int8")
    browser.find_element("xpath", "//section[h2='Layers that lose most']//a").click()
    assert browser.one("#details p").text == worst.name
    assert browser.texts("#advice .command code") == [x.command for x in report.advice if x.helps]


def test_a_layer_is_compared_with_the_tensor_after_its_fused_bias(browser, show, stored):
    def body(b, x):
        weights = np.random.default_rng(0).normal(size=(8, 1, 3, 4)).astype(F32)
        b.source = "product"
        image = b.reshape(x, [1, 1, 16, 4])
        y = b.CONV_2D(image, weights, np.zeros(8, F32), padding="SAME", stride_h=1, stride_w=1)
        b.source = "bias"
        y = b.ADD(b.reshape(y, [1, 16, 8]), np.arange(8, dtype=F32))
        b.source = "end"
        return b.SOFTMAX(y, beta=0.1)

    samples = list(np.random.default_rng(1).normal(size=(16, 1, 16, 4)).astype(F32))
    model = stored(program_of(body, x=(F32, [1, 16, 4])))
    report = show(model, quantize="int8", calibration=lambda: samples, validate=True)
    assert "ADD" not in report.ops
    browser.find_element("xpath", "//summary[starts-with(., 'Error after each')]").click()
    figure = re.search(r"CONV_2D.*?([\d.]+) dB", browser.one("details[open]").text, re.DOTALL)
    assert float(figure[1]) > 35
