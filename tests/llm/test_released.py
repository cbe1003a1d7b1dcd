"""What earlier releases stored: stores, records and audits, made by released*/make.py."""

import json
import shutil
import sqlite3
from pathlib import Path

import pandas as pd
import pytest

import pomg
from pomg.audit import Study
from pomg.io import open_record
from pomg.llm import Budget, Model, Score, Session, Write
from pomg.llm.store import Store
from tests.llm.test_agent import plays

RELEASED = Path(__file__).with_name("released")
SECOND = RELEASED.with_name("released_2")


@pytest.mark.parametrize(
    "folder",
    [
        *(RELEASED / name for name in ("cascade", "media", "town", "social-network")),
        *(SECOND / name for name in ("media", "talk", "platform", "town")),
    ],
    ids=lambda folder: f"{folder.parent.name}/{folder.name}",
)
def test_a_record_replays_from_its_answers(folder):
    record = open_record(folder)
    replay = record.replay()
    assert replay, str(replay)
    assert replay.digest == record.digest
    assert "answers were replayed" in str(replay)


def test_a_replay_by_answers_still_notices_another_answer():
    record = open_record(SECOND / "talk")
    rows = record.rows
    record.rows = lambda table: (
        row | {"reply": row["reply"].replace("Hello", "Bye")} if table == "notes" else row
        for row in rows(table)
    )
    assert not record.replay()


def test_todays_record_and_a_fork_of_an_old_one_replay_in_another_version(
    server, tmp_path, monkeypatch
):
    server.choice = plays
    policy = {"use": "llm", "model": "m", "server": server.address}
    with open_record(SECOND / "platform").fork(tmp_path / "fork", 2, policy=policy) as recorder:
        recorder.sim.play()
    assert open_record(tmp_path / "fork").replay()

    with pomg.io.recording(pomg.make("fishery", policy=policy, rounds=1), tmp_path / "run") as new:
        new.sim.play()
    assert "answers were replayed" not in str(open_record(tmp_path / "run").replay())
    monkeypatch.setattr("pomg.record.answers.wording", lambda: "another")
    monkeypatch.setattr("pomg.policies.llm.situation.situation", lambda view, say: "Other words.")
    assert open_record(tmp_path / "run").replay()


def test_the_calls_of_the_first_release_are_those_that_it_noted():
    calls = open_record(RELEASED / "cascade").calls
    assert len(calls) == 9
    assert set(calls["read_as"]) == {"join"}  # as that release read "just wait"


def test_a_stopped_record_is_still_the_same_run_although_settings_were_added(tmp_path):
    record = open_record(shutil.copytree(RELEASED / "social-network", tmp_path / "run"))
    with pytest.warns(pomg.PomgWarning, match="another version"), record.resume() as recorder:
        assert (recorder.resumed, recorder.sim.digest) == (True, record.digest)
    other = record.env.replace(policy=record.env.policy.replace(top_p=0.5))
    with pytest.raises(pomg.PomgError, match=r"policy\.top_p"):
        pomg.io.recording(other, record.path, existing="resume")


@pytest.mark.parametrize(
    ("folder", "settings"),
    [(RELEASED, "model=first-token,order=listed"), (SECOND, "model=m")],
    ids=["first", "second"],
)
def test_an_audit_opens_with_every_run_and_asks_no_model(tmp_path, folder, settings):
    out = shutil.copytree(folder / "audit", tmp_path / "audit")
    at = open_record(folder / "media").design["policy"]["server"]
    policy = f"llm:{settings},server={at},max_failures=1"
    study = Study.load(RELEASED / "study.toml", policy=policy, controls=False, seeds=2, probe=False)
    audit = study.run(out, replay=True, workers=0, progress=False, report=False)
    assert audit.runs["digest"].tolist() == pd.read_csv(out / "runs.csv")["digest"].tolist()
    assert (audit.played, audit.reused) == (0, 4)
    assert "earlier-prompts" in {finding.code for finding in audit.findings}


def test_the_second_releases_store_keeps_all_but_a_servers_trouble(store):
    shutil.copy(SECOND / "replies.sqlite", store)
    with sqlite3.connect(store) as db:
        old = dict(db.execute("SELECT key, reply FROM replies"))
    assert len(old) == 2
    assert [json.loads(reply)[1] for reply in Store(store).get(old).values()] == [""]
    at = open_record(SECOND / "media").design["policy"]["server"]
    with Session(budget=Budget(calls=0)):
        assert Model("m", server=at).generate([Write("Say something.")])[0].value


def test_an_old_store_keeps_what_is_sound(store, small):
    shutil.copy(RELEASED / "replies.sqlite", store)
    with sqlite3.connect(store) as db:
        old = dict(db.execute("SELECT key, reply FROM replies"))
    kept = [json.loads(reply) for reply in Store(store).get(old).values()]
    assert sorted(type(value).__name__ for value, *_ in kept) == ["list", "str"]  # not the server's
    with Session() as session:
        Model(small, precision="float32").score([Score("Tea or coffee?", ("tea", "coffee"))])
    assert session.spent.calls == 0


@pytest.mark.parametrize(
    ("request_", "old"),
    [
        (Score("p", ("keep", "invest")), [[-1e4, -0.01], "", 10, 2]),
        (Write("p"), [None, "empty reply", 10, 2]),
        (Write("p"), ["<think>Hm.</think>p", "", 10, 2]),
    ],
)
def test_what_an_old_store_has_wrong_is_asked_again(server, store, request_, old):
    ask = server.model().score if isinstance(request_, Score) else server.model().generate
    [right] = ask([request_])
    with sqlite3.connect(store) as db:
        db.execute("ALTER TABLE replies DROP COLUMN checksum")
        db.execute("UPDATE replies SET reply = ?", (json.dumps(old),))
        db.execute("PRAGMA user_version = 0")
    [again] = ask([request_])
    assert (again.value, again.failure) == (right.value, right.failure)


@pytest.mark.parametrize("bit", [1, 2, 0x20, 0x80])
@pytest.mark.parametrize("at", [0, 2, 8])
def test_a_damaged_reply_is_asked_again_and_replaced(server, store, at, bit):
    server.model().generate([Write("0.61")])
    content = bytearray(store.read_bytes())
    content[content.index(b'["0.61"') + at] ^= bit
    store.write_bytes(content)
    with pytest.warns(pomg.PomgWarning, match="damaged reply"):
        assert server.model().generate([Write("0.61")])[0].value == "0.61"
    server.model().generate([Write("0.61")])
    assert len(server.log) == 2


def test_a_store_of_a_later_format_is_left_alone(server, store):
    with sqlite3.connect(store) as db:
        db.execute("PRAGMA user_version = 4")
    with pytest.raises(pomg.PomgError, match="has format 4"):
        server.model().generate([Write("p")])
