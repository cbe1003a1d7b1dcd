"""A record keeps every call."""

import json
from datetime import UTC, datetime, timedelta

import pytest

import pomg
from pomg.cli import main
from pomg.io import open_record, recording
from pomg.llm import Budget, BudgetSpent, Session
from pomg.policies.llm import LLM
from tests.llm.test_agent import Match, plays


def sent(chats):
    return {json.dumps(chat) for chat in chats}


def test_a_record_holds_all_that_was_sent_and_exports_it(server, tmp_path, capsys):
    def reasons(body):
        return {"message": plays(body)["message"] | {"reasoning_content": "Hm."}}

    server.choice, run = reasons, tmp_path / "run"
    policy = {"use": "masim", "model": "m", "server": server.address, "system": "Be brief."}
    with recording(pomg.make("media", policy=policy, n=4, rounds=2), run) as recorder:
        recorder.sim.play()
    record = open_record(run)
    calls = record.calls
    assert sent(calls["messages"]) == sent(entry["body"]["messages"] for entry in server.log)
    assert set(calls["purpose"]) == {"introduction", "thought", "takeaway", "post", "vote"}
    assert set(calls["agent"]) == set(record.agents["id"])
    assert set(calls["reasoning"]) == {"Hm."}
    vote = calls[calls["purpose"] == "vote"].iloc[-1]
    assert (json.loads(vote["reply"])["answer"], vote["round"]) == (vote["read_as"], 2)
    assert record.table("lines")["text"].is_unique
    assert record.replay()

    with pytest.raises(SystemExit, match="0"):
        main(["export", str(run), str(out := tmp_path / "chats.jsonl")])
    lines = [json.loads(line) for line in out.read_text("utf-8").splitlines()]
    assert len(lines) == len(calls)
    answer = {"role": "assistant", "content": calls["reply"].iloc[-1]}
    assert lines[-1]["messages"] == [*calls["messages"].iloc[-1], answer]
    assert (lines[-1]["agent"], lines[-1]["round"]) == (calls["agent"].iloc[-1], 2)


def test_stops_and_forks_add_no_calls(server, tmp_path):
    server.choice = plays
    env = Match(policy=LLM("m", server=server.address, faculties="think"))
    with (
        pytest.raises(BudgetSpent),
        Session(budget=Budget(calls=8)),
        recording(env, tmp_path / "a") as first,
    ):
        first.sim.play()
    with recording(env, tmp_path / "a", existing="resume") as recorder:
        recorder.sim.fork(policy=env.policy.replace(wording="formal")).play()
        recorder.sim.play()
    with recording(env, tmp_path / "b") as recorder:
        recorder.sim.play()
    a, b = (open_record(tmp_path / name).calls for name in "ab")
    assert a.equals(b)
    assert a["used"].sum() == 2 * 2 * 4


class Slip(Match):
    def settle(self, state, rng):
        if state.round == 3:
            raise RuntimeError("a slip")


def test_a_run_that_an_error_stops_keeps_all_of_its_calls(server, tmp_path):
    server.choice = plays
    policy = LLM("m", server=server.address, order="listed")
    with pytest.raises(RuntimeError), recording(Slip(policy=policy), tmp_path / "a") as recorder:
        recorder.sim.play()
    calls = open_record(tmp_path / "a").calls
    assert sent(calls["messages"]) == sent(entry["body"]["messages"] for entry in server.log)
    assert calls.query("used")[["round", "agent"]].to_numpy().tolist() == [
        [round_, agent] for round_ in (1, 2, 3) for agent in "01"
    ]

    broke = len(server.log) + 3  # in the middle of a turn
    server.objects = lambda body: len(server.log) > broke and (402, "No credit")
    env = Match(n=5, policy=policy.replace(model="other", concurrency=1))
    with pytest.raises(pomg.PomgError), recording(env, tmp_path / "b") as recorder:
        recorder.sim.play()
    calls = open_record(tmp_path / "b").calls.query("way == 'written'")
    assert (len(set(calls["agent"])), set(calls["purpose"])) == (2, {"letter"})


def test_each_call_keeps_its_date_and_the_model_that_answered(server, tmp_path):
    server.choice, policy = plays, LLM("m", server=server.address, order="listed")
    server.served = {"model": "m-march", "system_fingerprint": "fp_1"}
    pomg.run(Match, policy.replace(), rounds=1)
    server.served = {"model": "m-june", "system_fingerprint": "fp_2"}
    with (
        pytest.warns(pomg.PomgWarning, match="m-march and m-june"),
        recording(Match(policy=policy, rounds=2), tmp_path / "a") as recorder,
    ):
        recorder.sim.play()
    calls = open_record(tmp_path / "a").calls.query("used")
    assert calls["version"].tolist() == ["m-march"] * 2 + ["m-june"] * 2
    assert calls["fingerprint"].tolist() == ["fp_1"] * 2 + ["fp_2"] * 2
    age = datetime.now(UTC) - datetime.fromisoformat(calls["date"].iloc[0])
    assert timedelta(0) < age < timedelta(hours=1)
