import pytest

from pomg.cli import main


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test is a user of their own, in an empty folder."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("POMG_STORE", str(tmp_path / "cache" / "replies.sqlite"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """Run a command line; give its exit code, standard output and standard error."""

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return stop.value.code, *capsys.readouterr()

    return run
