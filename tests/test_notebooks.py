"""Every notebook runs, and reads well on a code host."""

import re

import nbformat
import pytest

from notebooks.refresh import NOTEBOOKS, executed

PATH = re.compile(r"/(home|root|Users|tmp|var|work|opt|usr)/|\b[A-Z]:\\\w|site-packages|ipykernel_")
NOISE = re.compile(r" at 0x[0-9a-f]+|<Axes|\bText\(|Warning\b|\x1b\[|\r|np\.(float|int)\d+\(")

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def assert_quiet(notebook):
    for output in outputs(notebook):
        assert output.output_type != "error" and output.get("name") != "stderr", output
        data = output.get("data", {})
        for text in (output.get("text", ""), data.get("text/plain", "")):
            assert not PATH.search(text) and not NOISE.search(text), text
        assert not PATH.search(re.sub(r"base64,[\w+/=]+", "", data.get("text/html", "")))


@each_notebook
def test_it_runs_without_noise(path):
    assert_quiet(executed(path))


@each_notebook
def test_it_is_saved_as_run_with_small_pictures_and_no_paths(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1)), "run notebooks/refresh.py"
    assert any("image/png" in output.get("data", {}) for output in outputs(notebook))
    assert path.stat().st_size < 500_000
    assert not [cell.source for cell in notebook.cells if PATH.search(cell.source)]
    assert_quiet(notebook)
    assert path.name in (path.parent / "README.md").read_text(encoding="utf-8")
