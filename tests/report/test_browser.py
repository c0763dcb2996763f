"""The page in headless Chromium."""

import numpy as np
import pytest

import pca_tasks
from tests.report.pages import drawn, layout_faults, texts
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


def test_a_fit_draws_every_plot_and_follows_the_controls(page, visit, tmp_path):
    run = pca_tasks.fit(ROOT / "configs" / "decathlon.yaml", output=tmp_path)
    assert visit(run, webgl=True) == {"scores3d", "correlation", "supplementary", *PLANE_PLOTS}
    assert page.locator("#scores .legendtext").all_text_contents() == ["Decastar", "OlympicG"]
    assert "Casarsa" in page.locator("#scores .annotation-text").all_text_contents()
    assert page.locator("#scores .js-line").count() == 2
    assert layout_faults(page) == []

    page.select_option("[name=x]", label="PC4")
    page.uncheck("[name=ellipses]")
    drawn(page)
    assert page.text_content("#circle .xtitle").startswith("PC4")
    across = page.eval_on_selector("#scores", "plot => plot.data.flatMap(trace => trace.x)")
    np.testing.assert_allclose(sorted(across), sorted(run.scores["PC4"]), rtol=0, atol=1e-11)


def ranges(page, plot):
    return page.eval_on_selector(plot, "e => [e.layout.xaxis.range, e.layout.yaxis.range]")


def test_a_reset_returns_to_the_chosen_components(page, visit, tmp_path):
    frame = low_rank(100, noise=0.01) * [1000, 1, 1, 1, 1, 1]
    run = fit(frame, tmp_path, k=2, standardize__scale=False, report__enabled=True)
    visit(run)
    page.select_option("[name=x]", label="PC2")
    page.select_option("[name=y]", label="PC1")
    drawn(page)
    chosen = ranges(page, "#scores")
    for (low, high), name in zip(chosen, ["PC2", "PC1"], strict=True):
        assert low < run.scores[name].min() < run.scores[name].max() < high
        assert high - low < 2 * np.ptp(run.scores[name])

    area = page.locator("#scores .nsewdrag")
    for reset in (
        page.locator("#scores [data-title='Reset axes']").click,
        lambda: area.dblclick(force=True, delay=20),
    ):
        page.eval_on_selector("#scores", "e => Plotly.relayout(e, {'xaxis.range': [0, 1]})")
        reset()
        page.wait_for_function("() => document.querySelector('#scores').layout.xaxis.range[0] < 0")
        np.testing.assert_allclose(ranges(page, "#scores"), chosen)


def test_a_hidden_colour_leaves_every_plot_with_its_labels(page, visit, tmp_path):
    frame = low_rank(20).assign(name=[f"{'ab'[i % 2]}{i}" for i in range(20)], kind=["a", "b"] * 10)
    tags = {"report__label": "name", "report__color": "kind"}
    visit(fit(frame, tmp_path, k=3, report__enabled=True, **tags), webgl=True)

    def shown():
        labels = texts(page, ":is(#scores, #distances) .annotation-text")
        counts = page.eval_on_selector_all(
            "#scores, #scores3d, #biplot, #distances",
            "all => all.map(e => e.data.filter(t => t.name && t.visible === true).length)",
        )
        return {label[0] for label in labels}, counts

    for plot, expected in (("#scores", ({"b"}, [1] * 4)), ("#distances", ({"a", "b"}, [2] * 4))):
        page.locator(f"{plot} .legendtoggle").first.click()
        drawn(page)
        assert shown() == expected


def test_a_logarithmic_axis_spells_its_numbers_out(page, visit, tmp_path):
    frame = low_rank(600)
    model = fit(frame, tmp_path / "fit", k=3)
    frame.loc[7, "x3"] += 12 * frame.x3.std()
    visit(pca_tasks.score(frame, model=model, output=tmp_path / "scored"))
    assert page.eval_on_selector("#distances", "plot => plot.layout.yaxis.type") == "log"
    ticks = [float(text.replace(",", "")) for text in texts(page, "#distances .ytick text")]
    heights = page.eval_on_selector_all(
        "#distances .ytick text", "all => all.map(e => e.getBoundingClientRect().y)"
    )
    assert len(ticks) > 2
    assert np.corrcoef(np.log(ticks), heights)[0, 1] < -0.9999


def test_paper_gets_a_flat_plot_in_place_of_the_scene(page, visit, tmp_path):
    page.emulate_media(color_scheme="dark")
    visit(fit(low_rank(50), tmp_path, k=3, report__enabled=True), webgl=True)
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("#scores3d .scatterlayer .point").count() == 50
    assert page.text_content("#scores3d .ytitle").startswith("PC3")
    assert page.eval_on_selector("#scores", "plot => plot.layout.paper_bgcolor") == "#ffffff"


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
def test_other_shapes(shape, settings, plots, page, visit, tmp_path):
    assert visit(fit(low_rank(*shape), tmp_path, report__enabled=True, **settings)) == plots
    assert layout_faults(page) == []
    has_residual = settings.get("k", 1) < shape[1]
    assert page.text_content("#distances .ytitle").startswith("SPE") == has_residual


def test_markup_in_names_and_labels_stays_text(page, visit, tmp_path):
    frame = low_rank(6).set_axis(MARKUP, axis=1).assign(**{"<i>tag": MARKUP})
    tags = {"report__label": "<i>tag", "report__color": "<i>tag"}
    visit(fit(frame, tmp_path, k=2, report__enabled=True, **tags), webgl=True)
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


def test_centroids_and_trimmed_rows_on_the_score_plot(page, visit, tmp_path):
    frame = low_rank(400)
    frame = frame.assign(size=np.where(frame.x0 > frame.x0.median(), "large", "small"))
    frame.loc[:9, "x1"] += 40 * frame.x1.std()
    settings = {"input__supplementary": ["size"], "outliers__method": "trim"}
    run = fit(frame, tmp_path, k=2, report__enabled=True, **settings)
    visit(run, width=390, webgl=True)
    assert layout_faults(page) == []
    points, centroids, *_ = page.eval_on_selector("#scores", "plot => plot.data")
    is_trimmed = np.array(points["marker"]["symbol"]) == "x"
    assert is_trimmed[:10].all()
    assert f"Trimmed: {is_trimmed.sum()} extreme rows" in page.inner_text("#trimmed")

    fitted = run.scores["PC1"][~is_trimmed]
    levels = fitted.groupby(frame["size"])
    expected = {f"{name} ({len(own)})": own.mean() for name, own in levels}
    assert dict(zip(centroids["hovertext"], centroids["x"], strict=True)) == pytest.approx(expected)
    assert set(expected) <= set(texts(page, "#scores .annotation-text"))
    eta_squared = levels.transform("mean").var() / fitted.var()
    assert page.text_content("#scores .xtitle").endswith(f"η² {eta_squared:.2f}")
