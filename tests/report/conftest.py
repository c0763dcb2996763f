import pytest

from tests.browser import chromium
from tests.report.pages import drawn

# Plots are drawn as they near the screen, and a screen that held them all would be slow to paint.
_ALL_NEAR = """window.IntersectionObserver = class extends IntersectionObserver {
  constructor(callback) { super(callback, { rootMargin: "20000px" }); }
}"""
# Without a graphics card, the 3D plot takes longer than all the others.
_NO_WEBGL = """const { getContext } = HTMLCanvasElement.prototype;
HTMLCanvasElement.prototype.getContext = function (kind, ...rest) {
  return kind.includes("webgl") ? null : getContext.call(this, kind, ...rest);
}"""


@pytest.fixture(scope="module")
def browser():
    """One for each file, since no test here uses Prefect."""
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(page):
    """Opens a run's report and returns its plots. Any error or request fails the test."""
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))

    def refuse(route):
        problems.append(route.request.url)
        route.abort()

    page.route(lambda url: not url.startswith("file:") or not url.endswith(".html"), refuse)

    page.add_init_script(_ALL_NEAR)

    def open_report(run, width=1280, webgl=False):
        if not webgl:
            page.add_init_script(_NO_WEBGL)
        page.set_viewport_size({"width": width, "height": 900})
        page.goto((run.path / "report.html").as_uri())
        return drawn(page)

    yield open_report
    assert problems == []
