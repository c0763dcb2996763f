"""The manual's examples run as written, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a Prefect server, and tests/orchestration runs them.
PREFECT_PAGES = {"etl-flows.md", "prefect-ui.md", "scheduling.md"}
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples(page):
    """The page's Python, and its pca-tasks commands, as one script."""
    script = []
    for language, text in BLOCK.findall(page.read_text()):
        if language == "python":
            script.append(text)
            continue
        for line in text.replace("\\\n", "").splitlines():
            if line.startswith("pca-tasks "):
                words = shlex.split(line.partition(" > ")[0], comments=True)
                script.append(f"command({words[1:]!r})")
    return script


PRELUDE = """
from pca_tasks.cli import main as _main

def command(arguments):
    try:
        _main(arguments)
    except SystemExit as exit:
        assert not exit.code, arguments
"""


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page.name not in PREFECT_PAGES and examples(page)],
    ids=lambda page: page.name,
)
def test_examples_run(page, tmp_path):
    for folder in ("configs", "flows"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    script = "\n".join([PRELUDE, *examples(page)])
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), (path, anchor)
