"""The page on small and dark screens, with long names and other scripts."""

import numpy as np
import pytest

from tests.report.pages import drawn, layout_faults, texts
from tests.support import fit, low_rank

NAMES = [
    *(
        f"household_income_percentile_{percentile}_{when}_tax_in_euros"
        for percentile in range(10, 100, 10)
        for when in ("before", "after")
    ),
    *(f"年間の平均気温と降水量の第{digit}観測所における観測値" for digit in "一二三四五六"),
    *("درجة الحرارة", "לחץ דם", "W" * 40, "W" * 41, "W" * 42, "x"),
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    frame = low_rank(80, len(NAMES), rank=10).set_axis(NAMES, axis=1)
    frame["site"] = [f"東京都千代田区丸の内一丁目の観測所 {at}" for at in range(80)]
    frame["segment"] = [f"customer_segment_{at % 7}_of_the_northern_region" for at in range(80)]
    tags = {"report__label": "site", "report__color": "segment"}
    return fit(frame, tmp_path_factory.mktemp("long"), k=10, report__enabled=True, **tags)


def test_nothing_overflows_or_overprints_as_the_screen_narrows(run, page, visit):
    visit(run, webgl=True)
    for width in (1280, 390):
        page.set_viewport_size({"width": width, "height": 900})
        page.wait_for_function(
            "() => [...document.querySelectorAll('.plot')]"
            ".every(plot => plot.layout.width === plot.clientWidth)"
        )
        drawn(page)
        assert layout_faults(page) == []
        for plot in ("#loadings", "#correlation"):
            assert page.locator(f"{plot} .nsewdrag").bounding_box()["width"] > 200
            shorts = texts(page, f"{plot} .ytick text")
            assert len(set(shorts)) == len(NAMES)
            in_full = texts(page, f"{plot} .ytick title")
            whole = [short.strip("\u2068\u2069") for short in shorts if "…" not in short]
            assert sorted(in_full + whole) == sorted(NAMES)
        assert sum("_50_" in short for short in shorts) == 2
        assert len(set(texts(page, "#scores .legendtext"))) == 7


def test_a_swipe_on_a_plot_scrolls_the_page(run, browser):
    phone = browser.new_page(viewport={"width": 390, "height": 800}, has_touch=True)
    phone.goto((run.path / "report.html").as_uri())
    session = phone.context.new_cdp_session(phone)
    for plot in ("#scores", "#scores3d"):
        phone.eval_on_selector(plot, "plot => plot.scrollIntoView({block: 'center'})")
        phone.wait_for_selector(f"{plot}[data-drawn]")
        before = phone.evaluate("scrollY")
        for kind, y in [("touchStart", 450), *(("touchMove", y) for y in range(430, 300, -20))]:
            points = [{"x": 200, "y": y}]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        phone.wait_for_function("before => scrollY > before + 50", arg=before)
        session.send("Input.dispatchTouchEvent", {"type": "touchCancel", "touchPoints": []})
    phone.close()


def test_a_number_follows_a_right_to_left_name_unchanged(page, visit, tmp_path):
    frame = low_rank(50, 2, rank=1).set_axis(["درجة الحرارة", "לחץ דם"], axis=1)
    visit(fit(frame, tmp_path, k=1, report__enabled=True))
    places = page.eval_on_selector_all(
        ".chip",
        """chips => chips.map(chip => {
          const [digits, letter] = [chip.querySelector("b").firstChild, new Range()];
          const left = at => {
            letter.setStart(digits, at);
            letter.setEnd(digits, at + 1);
            return letter.getBoundingClientRect().x;
          };
          return [chip.firstChild.getBoundingClientRect().x, left(0), left(1), left(4)];
        })""",
    )
    assert len(places) == 2
    assert (np.diff(places) > 0).all()


def test_text_stands_out_in_light_and_dark(page, visit, tmp_path):
    def lightness(selector, style):
        color = page.eval_on_selector(selector, f"e => getComputedStyle(e).{style}")
        return np.mean([float(part) for part in color.strip("rgb()").split(",")]) / 255

    visit(fit(low_rank(50), tmp_path, k=2, report__enabled=True))
    for scheme, sign in (("dark", 1), ("light", -1)):
        with page.expect_console_message():
            page.evaluate(
                "matchMedia('(prefers-color-scheme: dark)')"
                ".addEventListener('change', () => console.log('changed'))"
            )
            page.emulate_media(color_scheme=scheme)
        drawn(page)
        paper = lightness("#rows", "backgroundColor")
        assert lightness("#scores .main-svg", "backgroundColor") == paper
        assert sign * (lightness("h1", "color") - paper) > 0.5
        for text in (
            "#scores .annotation-text",
            "#loadings .ytick text",
            "#circle .annotation-text",
        ):
            assert sign * (lightness(text, "fill") - paper) > 0.4
