"""Run notebooks again and save them with their outputs, small and free of anything local.

python notebooks/refresh.py [NOTEBOOK]...
"""

import base64
import io
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

NOTEBOOKS = sorted(Path(__file__).parent.glob("*.ipynb"))


def executed(path: Path) -> nbformat.NotebookNode:
    """The notebook, run in an empty folder, so that it can rely on the installed package only."""
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as empty:
        for companion in path.parent.glob(f"{path.stem[:2]}-*.json"):  # stored replies
            shutil.copy(companion, empty)
        client = NotebookClient(notebook, kernel_name="python3", timeout=300, record_timing=False)
        client.coalesce_streams = True
        client.execute(cwd=empty)
    notebook.metadata = {
        "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
        "language_info": {"name": "python"},
    }
    return notebook


def _small(png: str) -> str:
    picture = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    packed = io.BytesIO()
    picture.quantize(256, Image.Quantize.FASTOCTREE).save(packed, "png", optimize=True)
    return base64.b64encode(packed.getvalue()).decode()


def refresh(path: Path) -> None:
    notebook = executed(path)
    for cell in notebook.cells:
        for data in (output.get("data", {}) for output in cell.get("outputs", ())):
            if "image/png" in data:
                data["image/png"] = _small(data["image/png"])
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for chosen in map(Path, sys.argv[1:] or NOTEBOOKS):
        refresh(chosen)
