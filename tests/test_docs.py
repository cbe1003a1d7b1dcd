"""Every Python block of the manual runs: a page's blocks in order, in an empty folder."""

import re
import sys
from pathlib import Path
from types import ModuleType

import matplotlib
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PAGES = [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))]


def program(page):
    """A page's blocks, each on the lines that it has in the page."""
    text, code = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        code += "\n" * (text.count("\n", 0, block.start(1)) - code.count("\n")) + block[1]
    return code


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    script = ModuleType("__main__")  # as in a reader's own script or notebook
    monkeypatch.setitem(sys.modules, "__main__", script)
    code = program(page)
    # Rules for one agent are compiled from their source, so it has to be in a file.
    (file := tmp_path / f"{page.stem}.md.py").write_text(code, encoding="utf-8")
    exec(compile(code, file, "exec"), vars(script))
