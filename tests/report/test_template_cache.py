import pytest
from jinja2 import Environment, FileSystemLoader

from pca_tasks.report.template_cache import TemplateCache


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "page").write_text("{{ 1 + 1 }}")
    return tmp_path


def render(folder, kind=Environment):
    templates = kind(loader=FileSystemLoader(folder), bytecode_cache=TemplateCache(folder))
    return templates.get_template("page").render()


def test_a_template_is_compiled_again_only_when_it_changes(folder):
    class NoCompiler(Environment):
        compile = None

    assert render(folder) == render(folder, NoCompiler) == "2"
    (folder / "page").write_text("{{ 1 + 2 }}")
    assert render(folder) == "3"


@pytest.mark.parametrize("length", [0, 20, 100])
def test_a_damaged_cache_is_replaced(folder, length):
    render(folder)
    (saved,) = (folder / "__pycache__").iterdir()
    saved.write_bytes(saved.read_bytes()[:length])
    assert render(folder) == "2"
    assert saved.stat().st_size > length


def test_a_cache_that_cannot_be_written_is_done_without(folder):
    (folder / "__pycache__").touch()
    assert render(folder) == "2"
