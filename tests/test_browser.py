"""The report in a real browser."""

import io
import itertools
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from scipy.special import softmax
from test_report import AWKWARD, awkward_audit, embedded
from test_text import TEXTS, export, texts
from toys import bare, build

import surgery
from surgery.concepts import panel

POSITIONS = {"present": 1, "leave": 0, "absent": -1}


@pytest.fixture(scope="module")
def browser():
    found = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if not found:
        pytest.skip("no Chromium or Chrome is on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found)


@pytest.fixture
def visit(browser):
    """Every page must load without a complaint, and ask for nothing but itself."""
    context, trouble = browser.new_context(offline=True), []

    def opened(path, width=1200):
        page, own = context.new_page(), ("data:", path.absolute().as_uri())
        page.set_viewport_size({"width": width, "height": 800})
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda message: trouble.append(message))
        page.on("request", lambda r: r.url.startswith(own) or trouble.append(r.url))
        page.goto(own[1])
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    yield opened
    context.close()
    assert not trouble


def set_switch(page, name, position):
    page.get_by_role("radiogroup", name=name, exact=True).get_by_label(position).check()


def shown(page):
    return [float(text) for text in page.locator("#outcomes .now").all_inner_texts()]


def test_the_panel_shows_what_onnxruntime_gives_for_the_switched_file(demo, visit):
    page, session = visit(demo.report), bare(demo.injection.path)
    names = page.locator(".switch strong").all_inner_texts()
    rng, seen = np.random.default_rng(0), set()
    for case in page.locator("[name=case]").all()[::3]:
        case.check()
        pixels = np.asarray(Image.open(demo.folder / case.get_attribute("aria-label")))
        (picture,) = embedded(page.locator("#chosen").inner_html(), "png")
        assert np.array_equal(Image.open(io.BytesIO(picture)), pixels)
        feeds = {"image": pixels.transpose(2, 0, 1)[np.newaxis] / np.float32(255)}
        for name, position in zip(names, rng.choice(list(POSITIONS), len(names)), strict=True):
            set_switch(page, name, position)
        for name, position in [(names[0], own) for own in POSITIONS]:
            set_switch(page, name, position)
            values = page.locator(".switch :checked + span").all_inner_texts()
            feeds |= {
                f"switch_{n}": np.array([POSITIONS[v]]) for n, v in zip(names, values, strict=True)
            }
            expected = softmax(session.run(None, feeds)[0][0])
            assert shown(page) == pytest.approx(expected, abs=6e-4)
            assert page.inner_text("#decision") == ("other", "TypeA")[expected.argmax()]
            seen.add(expected.argmax())
    assert seen == {0, 1}


def test_the_panel_works_by_keyboard(demo, visit):
    page = visit(demo.report)

    def tab_to(selector):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus-visible").count():
                return
        raise AssertionError(f"Tab never reaches {selector}")

    tab_to("[name=case]")
    page.keyboard.press("ArrowRight")
    second = page.locator("[name=case]").nth(1).get_attribute("aria-label")
    assert page.inner_text("#chosen .name") == second
    idle = shown(page)
    tab_to("[name=switch-0]")  # EmptyTrain, which makes any train TypeA
    page.keyboard.press("ArrowLeft")
    assert page.inner_text("#decision") == "TypeA"
    for _ in range(2):
        page.keyboard.press("ArrowRight")
    assert page.locator("[name=switch-0]:checked").input_value() == "-"
    tab_to("#leave-all")
    page.keyboard.press("Enter")
    assert shown(page) == idle and not page.locator("[name=switch-0]:checked").input_value()


def test_past_the_cap_the_oldest_switch_is_released(visit, tmp_path, monkeypatch):
    """The class adds 1, 2 and 4 for the positive features, so each setting has its own."""
    monkeypatch.setattr(panel, "MAX_SETTINGS", 19)
    text = """g (float[N, 3] x) => (float[N, 8] logits) {
        sums = MatMul(x, split)
        hidden = Relu(sums)
        logits = MatMul(hidden, head)
    }"""
    bits = np.array(list(itertools.product((0, 1), repeat=3)))[:, ::-1].T
    split, head = np.hstack([np.eye(3), -np.eye(3)]), 3.0 * np.vstack([bits, 1 - bits])
    model, rng = build(tmp_path / "m.onnx", text, split=split, head=head), np.random.default_rng(0)
    x = rng.choice([-1, 1], (240, 3)) * rng.uniform(1, 2, (240, 3))
    samples = surgery.from_arrays(model, {"x": x}, dict(zip("ABC", x.T > 0, strict=True)))
    page = visit(surgery.draw(surgery.audit(model, samples), tmp_path / "r.html"))
    assert "the 19 combinations with at most 2 switches" in page.inner_text("#what-if")
    own = int(page.inner_text("#decision"))
    for place, name in enumerate("ABC"):
        set_switch(page, name, "absent" if own >> place & 1 else "present")
    assert page.inner_text("#released").endswith(": A")
    assert (page.inner_text("#decision"), page.inner_text("#before")) == (str(own ^ 6), str(own))


def test_names_stay_text(visit, tmp_path):
    page = visit(surgery.draw(awkward_audit(tmp_path), tmp_path / "r.html", command=AWKWARD))
    assert page.locator(".switch strong").all_text_contents() == list(AWKWARD[:2])
    assert page.locator("#outcomes .outcome").all_text_contents() == list(AWKWARD[:4])
    assert not page.locator("b").count() and page.locator("script").count() == 2
    assert AWKWARD[2] in page.title()
    assert "שלום עולם" in page.locator("#findings bdi").all_text_contents()
    charts = map(ElementTree.fromstring, embedded(page.content(), "svg+xml"))
    words = {node.text for chart in charts for node in chart.findall(".//{*}text")}
    assert set(AWKWARD[:2]) <= words and any(word.endswith("of $x$<b>") for word in words)


def test_sentences_are_shown_as_far_as_the_model_read_them(visit, tmp_path):
    model = export(tmp_path / "model", max_position_embeddings=4)
    page = visit(surgery.draw(surgery.audit(model, texts(model, tmp_path)), tmp_path / "r.html"))
    for case in page.locator(".cases label").all():
        whole = TEXTS[int(case.locator(".name").inner_text().split()[1]) - 2]
        assert case.locator(".text").text_content() == " ".join(whole.split()[:4])


def test_nothing_overflows_a_phone_and_print_drops_the_picker(demo, visit):
    page = visit(demo.report, width=360)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.emulate_media(media="print")
    assert page.locator(".cases").is_hidden() and page.locator("#outcomes").is_visible()
