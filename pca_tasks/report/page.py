"""Putting `report.html` together: the text from a template, then the scripts that draw."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from pca_tasks.report import wording
from pca_tasks.report.contents import contents, grouped_contents
from pca_tasks.report.figures import figures
from pca_tasks.report.template_cache import TemplateCache
from pca_tasks.storage.documents import to_json
from pca_tasks.store.run import Run

_HERE = Path(__file__).parent
_PLOT_SCRIPTS = (
    *("plotting", "names", "labels", "colors"),
    *("variance", "rows", "arrows", "heatmaps", "monitoring", "main"),
)

templates = Environment(
    loader=FileSystemLoader(_HERE / "templates"),
    bytecode_cache=TemplateCache(_HERE / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    lstrip_blocks=True,
    optimized=False,  # a process renders once, so folding constants costs more than it saves
)
templates.filters.update(wording.FILTERS)


def render(run: Run) -> bytes:
    """The whole page, which needs no other file and no network."""
    if run.facts.groups:
        return _page("groups", grouped_contents(run, run.facts.groups.by), _module("groups"))
    data = figures(run)
    # JSON has `<` only within strings, where this spelling cannot end the script.
    blob = to_json(data, indent=None).replace(b"<", rb"\u003c")
    scripts = [
        *(b'\n<script type="application/json" id="data">', blob, b"</script>"),
        *(b"\n<script>", _plotly().read_bytes(), b"</script>"),
        *_module(*_PLOT_SCRIPTS),
    ]
    return _page(run.facts.kind, contents(run, data), scripts)


def _page(template: str, values: dict[str, Any], scripts: list[bytes]) -> bytes:
    style = (_HERE / "assets" / "style.css").read_text("utf-8")
    text = templates.get_template(f"{template}.html").render(values, style=style)
    # The scripts come last, so that the answer shows while the browser still parses them.
    return b"".join([text.encode(), *scripts, b"\n</body>\n</html>\n"])


def _module(*names: str) -> list[bytes]:
    sources = [(_HERE / "assets" / f"{name}.js").read_bytes() for name in names]
    return [b'\n<script type="module">\n', *sources, b"</script>"]


def _plotly() -> Path:
    """Plotly's JavaScript. Importing its Python would take longer than the whole report."""
    spec = find_spec("plotly")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError("The report needs plotly, which is not installed.", name="plotly")
    return Path(spec.origin).parent / "package_data" / "plotly.min.js"
