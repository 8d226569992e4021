"""The drawing and the table of layers, as a browser shows them."""

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Keys

import converter
from converter.ir.types import F32
from tests.support.models import calls, node, saved_model, write_graph
from tests.support.small_programs import doubling, program_of

HOSTILE = "</script><img/src=x/onerror=window.ran=1><!--"
LONG = "an_input_whose_name_is_a_good_deal_longer_than_any_box"


def selected(browser):
    return browser.one("#details h3").text


def is_within(browser, inner, outer):
    browser.settle()
    script = "return [...arguments].map((x) => document.querySelector(x).getBoundingClientRect())"
    a, b = browser.execute_script(script, inner, outer)
    return all(a[x] >= b[x] for x in ("left", "top")) and all(
        a[x] <= b[x] for x in ("right", "bottom")
    )


def width_of(browser, selector):
    browser.settle()
    script = "return document.querySelector(arguments[0]).getBoundingClientRect().width"
    return browser.execute_script(script, selector)


def test_every_output_is_drawn_and_names_are_whole(browser, show, stored):
    def body(b, x, y):
        return [b.ADD(x, y), b.MUL(x, y), b.SIN(y)]

    show(stored(program_of(body, **{LONG: (F32, [2]), "y": (F32, [2])})))
    assert browser.texts(".output .title") == ["y0", "y1", "y2"]
    assert "".join(browser.texts(".input .title")) == f"{LONG}y"
    browser.all(".output")[2].click()
    assert "float32[2] from SIN 0.2" in browser.one("#details").text


def test_into_a_loop_and_back(browser, show, stored):
    show(stored(doubling()), no_optimize=True)
    next(box for box in browser.all(".box") if "WHILE" in box.text).click()
    loop = selected(browser)
    assert "from input x" in browser.one("#details").text
    browser.link("Open its body").click()
    assert "x" in browser.texts(".input .title")
    assert "next x" in browser.texts(".output .title")
    next(box for box in browser.all(".box") if "MUL" in box.text).click()
    assert browser.texts("#details a")[:2] == ["input x", "output next x"]
    browser.link("Back to WHILE").click()
    assert selected(browser) == loop
    browser.back()
    browser.wait(lambda: selected(browser).startswith("MUL"))


def test_back_returns_to_the_start(browser, show, stored):
    show(stored(doubling()), no_optimize=True)
    browser.all("#layers tbody tr")[-1].click()
    assert "WHILE" not in browser.texts(".box .title")
    browser.back()
    browser.wait(lambda: "WHILE" in browser.texts(".box .title"))
    assert not browser.all(".selected")


def test_the_names_of_signatures_ports_and_state_stay_text(browser, show, stored):
    def body(b, x, total):
        return [b.SIN(total), b.ADD(x, total)]

    inputs = {f"{HOSTILE}{end}": (F32, [2]) for end in (": \n", "total")}
    show(stored(program_of(body, key=HOSTILE, **inputs)), state={f"{HOSTILE}total": "y1"})
    assert set(browser.texts("[data-label=Signature]")) >= {HOSTILE}
    assert f"state/{HOSTILE}total" in browser.texts("[data-label=Name]")
    browser.one(".input").click()
    assert browser.texts("#details p") == [f"{HOSTILE}: \n"]
    assert not browser.all("img") and not browser.errors()


def test_a_large_graph_is_searched_and_zoomed_and_its_names_stay_text(browser, show, tmp_path):
    names = ["x", HOSTILE, *(f"n{at}" for at in range(2, 1100)), "y"]
    nodes = (
        node(name, "Sin", names[at - 1]) if at % 10 else node(name, "Mul", *names[at - 7 : at : 6])
        for at, name in enumerate(names[1:], 1)
    )
    show(write_graph(tmp_path, *nodes))
    search = browser.one("#search")
    search.send_keys("n1050", Keys.ENTER)
    assert selected(browser).startswith("MUL 0.1049")
    assert [len(browser.all(f".edge.{side}")) for side in ("incoming", "outgoing")] == [2, 1]
    assert is_within(browser, ".box.selected", "#drawing")
    assert len(browser.all(".box:not(.dimmed)")) == 1

    before = width_of(browser, ".box.selected")
    browser.one("#zoom-in").click()
    assert width_of(browser, ".box.selected") > 1.2 * before
    assert is_within(browser, ".box.selected", "#drawing")
    browser.one("#fit").click()
    assert is_within(browser, "#drawing svg > g", "#drawing")

    search.clear()
    search.send_keys("onerror", Keys.ENTER)
    assert browser.one("#details p").text == HOSTILE
    assert not browser.all("img") and not browser.errors()
    search.send_keys("?")
    assert browser.one("#found").text == "Nothing matches"


def test_the_details_show_small_constants_and_the_box_its_activation(browser, show, stored):
    def body(b, x):
        return b.TRANSPOSE(b.RELU(b.MUL(x, np.full([3, 2], 2, F32))), [1, 0])

    show(stored(program_of(body, x=(F32, [3, 2]))))
    assert "then RELU" in browser.texts(".box .detail")
    operands = []
    for row in browser.all("#layers tbody tr"):
        row.click()
        operands.append(browser.texts("#details dd")[1])
    assert operands == ["constant float32[3,2]", "constant int32[2] = 1, 0"]


def test_a_wide_graph_fills_the_pane(browser, show, stored):
    def body(b, x):
        return [b.SIN(b.SIN(b.COS(x))), *(b.ADD(x, float(n)) for n in range(1, 12))]

    show(stored(program_of(body, x=(F32, [2]))))
    for end in ("y0", "y11"):
        browser.one("#search").send_keys(Keys.CONTROL, "a", Keys.NULL, end, Keys.ENTER)
        assert is_within(browser, ".box.selected", "#drawing")
        pane, drawn = (browser.one(x).rect for x in ("#drawing", "#drawing svg > g"))
        assert drawn["x"] < pane["x"] + 30
        assert drawn["x"] + drawn["width"] > pane["x"] + pane["width"] - 30


def test_a_long_edge_leads_to_its_other_end(browser, show, stored):
    def body(b, x):
        y = x = b.COS(x)
        for _ in range(40):
            y = b.SIN(y)
        return b.ADD(x, y)

    show(stored(program_of(body, x=(F32, [2]))))
    assert browser.texts(".stub text") == ["to ADD 0.41", "from COS 0.0"]
    browser.one(".stub").click()
    assert selected(browser).startswith("ADD 0.41")
    assert len(browser.all(".incoming")) == 3
    assert is_within(browser, ".box.selected", "#drawing")


@pytest.mark.parametrize("result", [lambda b, x: x, lambda b, x: b.const(1.0), lambda b, x: []])
def test_a_graph_without_ops(result, browser, stored, page):
    converter.inspect(stored(program_of(result, x=(F32, [2]))), html=page)
    browser.open(page)
    browser.one("#search").send_keys("x", Keys.ENTER)
    assert selected(browser) == "input"
    assert not browser.errors()


def test_dragging_moves_the_drawing_and_selects_nothing(browser, show):
    show(saved_model("mlp"))
    box = browser.one(".heavy")
    browser.execute_script("arguments[0].scrollIntoView()", browser.one("#explorer"))
    before = box.rect["x"]
    ActionChains(browser).drag_and_drop_by_offset(box, 60, 0).perform()
    browser.settle()
    assert box.rect["x"] == pytest.approx(before + 60, abs=1)
    assert not browser.all(".selected")


@pytest.mark.parametrize("mode", ["float16", "weights-int8"])
def test_sorting_by_size_finds_the_layer_that_owns_the_weights(mode, browser, show):
    show(saved_model("convnet"), quantize=mode)
    assert "DEQUANTIZE" in browser.texts("#layers [data-label=Op]")
    heading = browser.all("#layers th")[2]
    heading.click()
    assert browser.texts("#layers [data-label=Op]")[0] == "CONV_2D"
    arrow = "return getComputedStyle(arguments[0].firstChild, '::after')[arguments[1]]"
    assert browser.execute_script(arrow, heading, "visibility") == "visible"
    assert "▼" in browser.execute_script(arrow, heading, "content")
    heading.click()
    assert "▲" in browser.execute_script(arrow, heading, "content")


def test_the_keyboard_alone_sorts_selects_and_follows(browser, show):
    def tab_to(text):
        for _ in range(40):
            browser.press(Keys.TAB)
            if browser.switch_to.active_element.accessible_name.startswith(text):
                return
        pytest.fail(f"Tab does not reach {text}")

    show(saved_model("convnet"))
    tab_to("Drawing")
    before = width_of(browser, ".box")
    browser.press("+")
    assert width_of(browser, ".box") > before
    tab_to("Multiply-adds")
    browser.press(Keys.ENTER)
    tab_to("0.")
    browser.press(Keys.ENTER)
    assert browser.texts("#layers .selected .bar")[1] == "56.4 k"
    browser.press(Keys.DOWN)
    assert browser.texts("#layers .selected .bar")[1] == "55.3 k"
    tab_to("input x")
    browser.press(Keys.ENTER)
    assert selected(browser) == "input"


def test_nothing_is_off_a_narrow_screen(browser, show):
    samples = [inputs for _, inputs, _ in calls("transformer")]
    checks = {"validate": True, "against": "unoptimized", "calibration": lambda: samples}
    show(saved_model("transformer"), 420, quantize="dynamic", **checks)
    for part in [*browser.all("summary"), browser.all("#layers tbody tr")[5]]:
        part.click()
    beyond = """return [...document.querySelectorAll("main *:not(svg *)")]
        .filter((x) => x.getBoundingClientRect().right > innerWidth).map((x) => x.outerHTML)"""
    assert browser.execute_script(beyond) == []
    assert browser.execute_script("return innerWidth") == 420
    assert browser.one("#details").location["y"] - browser.one("#layers").location["y"] < 900
