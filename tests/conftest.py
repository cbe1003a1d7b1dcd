import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# No test reads or fills the user's store of model replies.
_SCRATCH = tempfile.TemporaryDirectory()
os.environ["POMG_STORE"] = str(Path(_SCRATCH.name) / "replies.sqlite")

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real files, which are other people's and so are not in the repository."""
    folder = Path(os.environ.get("POMG_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"no real data in {folder}: set POMG_DATA to the folder that holds it")
    return folder.resolve()
