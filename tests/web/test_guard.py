"""What the server refuses. Every request here goes to the test's own server."""

import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

import pomg
from pomg.web.server import PAGE
from tests.llm.conftest import server as model_server  # noqa: F401
from tests.web.conftest import Client


def test_the_token_the_host_and_the_origin_are_checked(serve):
    client = serve("opinion")
    token, port = client.server.token, client.server.port
    step = f"/{token}/api/step"
    for path in ("/", "/?token=wrong", "/?token=%C3%A9", "/api/view", "/page/main.js"):
        assert client.request("GET", path)[0] == 403
    assert client.request("POST", "/wrong/api/step")[0] == 403
    for headers in (
        {"Host": f"other.example:{port}"},
        {"Origin": "http://other.example"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
        {"Origin": "null"},
    ):
        assert client.request("POST", step, **headers)[0] == 403
        assert client.request("GET", f"/?token={token}", **headers)[0] == 403
    assert client.request("GET", f"/{token}/page/../server.py")[0] == 404
    assert client.view["cursor"] == 0
    assert client.request("POST", step, Origin=f"http://127.0.0.1:{port}")[0] == 200
    assert client.view["cursor"] == 1


def test_no_file_outside_the_folder_is_read_or_written(serve, tmp_path):
    client = serve("opinion")
    outside = tmp_path / "ties.csv"
    outside.write_text("source,target\nsecret,b\n")
    (client.folder / "link.csv").symlink_to(outside)
    pomg.io.recording("opinion", tmp_path / "record").close()
    for settings in (
        {"network": str(outside)},
        {"network": "../ties.csv"},
        {"network": {"use": "file", "path": "link.csv"}},
        {"population": "microdata:data=../ties.csv"},
        {"policy": "llm:template=../ties.csv"},
        {"events": "[(change:set={network=../ties.csv})]"},
    ):
        assert "outside the server's folder" in client.refusal("start", settings=settings)
    survey = {"survey": "../ties.csv"}
    assert "outside" in client.refusal("start", scenario="media", settings=survey)
    assert "outside" in client.refusal("open", path="../record")
    assert "secret" not in client.refusal("load_map", name="../ties.csv")
    town = client("load_map", name="village")
    assert "cannot be the name" in client.refusal("save_map", name="../../x", town=town)
    (client.folder / "maps").symlink_to(tmp_path)
    assert "outside" in client.refusal("save_map", name="x", town=town)

    (client.folder / "ties.csv").write_text(outside.read_text())
    client("start", settings={"network": "ties.csv"})
    given = serve("opinion", network=str(outside))  # named at the start
    given("change", settings={"scheduler": "shuffled"})
    given("step")
    assert list(given.record().agents["id"]) == ["b", "secret"]


def test_no_code_is_loaded_for_a_request(serve):
    client = serve("opinion")
    mark = client.folder / "ran"
    code = f"open({str(mark)!r}, 'w').close()\ndef f(obs, rng): return {{'opinion': 0.5}}\n"
    (client.folder / "mine.py").write_text(code)
    env = pomg.make("opinion", policy=f"{client.folder}/mine.py:f")
    pomg.io.recording(env, client.folder / "theirs").close()
    mark.unlink()
    (client.folder / "mine.py").write_text(code + "\n")  # so that it would have to run again
    for command, values in (
        ("start", {"scenario": "mine.py:f"}),
        ("change", {"settings": {"policy": {"use": "mine.py:f"}}}),
        ("compare", {"settings": {"policy": "mixed:policies=[voter,mine.py:f]"}}),
        ("fire", {"event": {"use": "change", "set": "{policy=mine.py:f}"}}),
        ("open", {"path": "theirs"}),
    ):
        assert "code" in client.refusal(command, **values)
    assert not mark.exists()
    assert "terminal" in client.refusal("change", settings={"policy": "human"})


def test_no_model_is_reached_that_was_not_named(serve, model_server):  # noqa: F811
    client = serve("media", n=6)
    model = f"model=echo,server={model_server.address}"
    assert "--model echo,server=" in client.refusal("change", settings={"policy": f"llm:{model}"})
    deep = {"exposure": f"recommender:embedder={{{model}}}"}  # no Model until it is used
    assert "was not named" in client.refusal("start", settings=deep)
    assert model_server.log == []


@pytest.mark.parametrize(
    ("command", "values", "told"),
    [
        ("stop", {}, "Did you mean 'step'"),
        ("go", {"round": -1}, "Cannot read round"),
        ("change", {"settings": {"policy": "bounded-confidence:epsilon=x"}}, "epsilon"),
        ("change", {"settings": {"n": "5"}}, "cannot change once"),
        ("inspect", {"agent": "nobody"}, "Unknown agent"),
        ("ask", {"question": "Why?"}, "--model"),
        ("write_study", {}, "no second branch"),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(serve, command, values, told):
    client = serve("opinion", n=10)
    assert told in client.refusal(command, **values)
    assert not list(client.folder.iterdir())


def test_the_page_names_no_other_site_and_writes_no_markup():
    for file in PAGE.iterdir():
        text = file.read_text("utf-8").replace("http://www.w3.org/2000/svg", "")
        assert not any(word in text for word in ("http:", "https:", "innerHTML", "AdjacentHTML"))


def test_the_command_serves_a_users_file_and_finishes_its_record(tmp_path):
    board = f"{Path(__file__).with_name('scenarios.py')}:Board"
    command = [sys.executable, "-m", "pomg", "serve", board, "--no-browser"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = urlsplit(process.stdout.readline())
            assert (url.scheme, url.hostname, url.path) == ("http", "127.0.0.1", "/")
            server = SimpleNamespace(port=url.port, token=url.query.removeprefix("token="))
            client = Client(server, tmp_path)
            client("change", settings={"policy": {"use": board[:-5] + "echo", "text": "hi"}})
            client.steps(2)
            client("open", path="runs/board-1")
        finally:
            process.send_signal(signal.SIGTERM)
    record = pomg.io.open_record(tmp_path / "runs" / "board-1")
    assert (process.returncode, record.status, record.rounds) == (0, "stopped", 2)
    assert set(record.table("posts")["text"]) == {"hi"}
