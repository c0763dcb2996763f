"""The page in headless Chromium."""

import numpy as np
import pytest

import pca_tasks
from tests.support import ROOT, fit, low_rank

ROW_PLOTS = {"scores", "distances"}
FIT_PLOTS = {"scree", "cumulative", "loadings", *ROW_PLOTS}
PLANE_PLOTS = {"biplot", "circle", *FIT_PLOTS}
MARKUP = [
    "</script><p id=x>",
    "<b>bold</b>",
    "a<br>b &amp;",
    "%{x} $x^2$",
    "<!--<script>",
    "{{ 7 }}",
]


def drawn(page):
    page.wait_for_function("() => !document.querySelector('.plot:not([data-drawn])')")
    return set(page.eval_on_selector_all(".plot:has(.main-svg)", "all => all.map(e => e.id)"))


@pytest.fixture
def visit(page):
    """Opens a run's report and returns its plots. Any error or request fails the test."""
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    # Plots are drawn as they near the screen.
    page.set_viewport_size({"width": 1280, "height": 6000})

    def open_report(run):
        address = (run.path / "report.html").as_uri()

        def refuse(route):
            problems.append(route.request.url)
            route.abort()

        page.route(lambda url: url != address, refuse)
        page.goto(address)
        return drawn(page)

    yield open_report
    assert problems == []


def test_a_fit_draws_every_plot_and_follows_the_controls(page, visit, tmp_path):
    run = pca_tasks.fit(ROOT / "configs" / "decathlon.yaml", output=tmp_path)
    assert visit(run) == {"scores3d", "correlation", "supplementary", *PLANE_PLOTS}
    assert page.locator("#scores .legendtext").all_text_contents() == ["Decastar", "OlympicG"]
    assert "Casarsa" in page.locator("#scores .annotation-text").all_text_contents()
    assert page.locator("#scores .js-line").count() == 2

    page.select_option("[name=x]", label="PC4")
    page.uncheck("[name=ellipses]")
    drawn(page)
    assert page.text_content("#circle .xtitle").startswith("PC4")
    across = page.eval_on_selector("#scores", "plot => plot.data.flatMap(trace => trace.x)")
    np.testing.assert_allclose(sorted(across), sorted(run.scores["PC4"]), rtol=0, atol=1e-11)


def test_a_drifted_batch(page, visit, tmp_path):
    frame = low_rank(600)
    model = fit(frame, tmp_path / "fit", k=2)
    run = pca_tasks.score(frame.assign(x3=frame.x3 + 500), model=model, output=tmp_path / "scored")
    assert visit(run) == ROW_PLOTS
    assert page.inner_text("h1") == "The batch has drifted"


@pytest.mark.parametrize(
    ("shape", "settings", "plots"),
    [
        ((30, 1), {}, FIT_PLOTS),
        ((30, 2), {"k": 2, "project__enabled": False}, {"correlation", *PLANE_PLOTS}),
        ((20, 500), {"k": 2, "decompose__solver": "gram"}, PLANE_PLOTS),
        ((200, 80), {"k": 2, "decompose__solver": "krylov"}, PLANE_PLOTS),
    ],
    ids=["one feature", "no scores and no residual", "gram", "krylov"],
)
def test_other_shapes(shape, settings, plots, visit, tmp_path):
    assert visit(fit(low_rank(*shape), tmp_path, report__enabled=True, **settings)) == plots


def test_markup_in_names_and_labels_stays_text(page, visit, tmp_path):
    frame = low_rank(6).set_axis(MARKUP, axis=1).assign(**{"<i>tag": MARKUP})
    tags = {"report__label": "<i>tag", "report__color": "<i>tag"}
    visit(fit(frame, tmp_path, k=2, report__enabled=True, **tags))
    for place in (
        "#statistics tr:has(td) th",
        "#loadings .ytick text",
        "#scores .legendtext",
        "#scores .annotation-text",
    ):
        assert sorted(page.locator(place).all_text_contents()) == sorted(MARKUP), place
    assert page.locator("#x").count() == 0

    page.locator("#scores .scatterlayer .point").first.hover(force=True)
    name, _, color, _ = page.wait_for_selector("#scores .hovertext").eval_on_selector_all(
        ".line", "all => all.map(line => line.textContent)"
    )
    assert name in MARKUP
    assert color == f"<i>tag: {name}"
