from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import pomg
from pomg.envs.opinion import Opinion
from pomg.io import first_difference, open_record, recording

LINE = nx.path_graph("abcd")
PEOPLE = {"id": list("abcd"), "opinion": [1.0, 0.0, 0.0, 0.0]}
either_detail = pytest.mark.parametrize("detail", ["outcomes", "everything"])


def inverted(state, ids, rng):
    feed = state.neighbors(ids)
    return feed.showing(opinion=1 - feed["opinion"])


def highest(obs, rng):
    top = np.maximum(obs["opinion"], obs.feed.max("opinion"))
    return {"opinion": top, "notes": {"why": np.where(top > obs["opinion"], "convinced", "")}}


def forward(obs, rng):
    return {"forward": np.where(obs.inbox.count > 0, 0, -1)}


class Chain(pomg.Env):
    """A letter is passed down a line."""

    network, policy, rounds = LINE, staticmethod(forward), 4
    actions = {"forward": pomg.Target("inbox")}

    def setup(self, state, rng):
        state.post([0], "Pass it on.", to=[1])

    def transition(self, state, ids, actions, rng):
        sending = (actions["forward"] >= 0) & (ids < 3)
        state.post(ids[sending], "Fwd", to=ids[sending] + 1, parent=actions["forward"][sending])


def recorded(env, folder="run", **options):
    with recording(env, folder, **options) as recorder:
        recorder.sim.play()
    return open_record(folder)


def line(**settings):
    return Opinion(network=LINE, population=PEOPLE, policy=highest, rounds=3).replace(**settings)


@either_detail
def test_what_an_agent_saw_and_did(detail):
    record = recorded(line(), detail=detail)
    account = record.account("c", 2)
    assert account.observations["opinion"].tolist() == [0.0]
    assert account.seen[["source", "opinion"]].values.tolist() == [["b", 1.0], ["d", 0.0]]
    assert account.actions["opinion"].tolist() == account.states["opinion"].tolist() == [1.0]
    assert "convinced" in repr(account)
    assert "did not act" in repr(record.account("c", 0))
    assert record.table("notes")["agent"].tolist() == ["b", "c", "d"]
    assert record.at(2).agents["opinion"].tolist() == [1, 1, 1, 0]
    with pytest.raises(pomg.PomgError, match="Unknown agent 'e'"):
        record.account("e", 1)
    with pytest.raises(pomg.PomgError, match="no round 4"):
        record.account("a", 4)


def test_altered_values_are_kept_as_the_reader_saw_them():
    seen = recorded(line(exposure=inverted), detail="feeds").table("seen", round=1, agent="b")
    assert seen[["source", "opinion"]].values.tolist() == [["a", 0.0], ["c", 1.0]]


@either_detail
def test_who_passed_a_value_to_whom(detail):
    passed = recorded(line(), detail=detail).passed("opinion")
    rows = passed[["round", "source", "agent"]].values.tolist()
    assert rows == [[1, "a", "b"], [2, "b", "c"], [3, "c", "d"]]


@either_detail
def test_who_passed_a_post_to_whom(detail):
    record = recorded(Chain(), detail=detail)
    key = record.table("posts", text="Pass it on.")["key"].item()
    rows = record.passed(key)[["round", "source", "agent", "steps", "passed_on"]].values.tolist()
    assert rows == [[1, "a", "b", 0, True], [2, "b", "c", 1, True], [3, "c", "d", 2, False]]
    assert record.table("actions", round=1, agent="b")["forward"].item() == key
    with pytest.raises(pomg.PomgError, match="neither the key of a post nor a column"):
        record.passed("nothing")


@either_detail
def test_where_two_runs_part_and_why(detail):
    base = recorded(line(), detail=detail)
    assert first_difference(base, recorded(line(), "again", seed=1)) is None
    with base.fork("fork", 1, exposure=inverted) as fork:
        fork.sim.play()
    found = first_difference(base, "fork")
    assert (found.round, found.turn, found.agent, found.table) == (2, 0, "a", "seen")
    assert found.values == (1.0, 0.0)
    assert "Only the second run has the event" in str(found)
    found = first_difference(base, recorded(line(scheduler="fixed-order"), "turns", detail=detail))
    assert found.what == "others are scheduled"
    assert (found.round, found.turn) == (1, 0)
    assert found.causes == ("scheduler: synchronous against fixed-order.",)


def test_a_rerun_that_differs_answers_no_question(monkeypatch):
    record = recorded(line())
    monkeypatch.setattr(Opinion, "transition", lambda *_: None)
    with pytest.raises(pomg.PomgError, match="differs from the record"):
        record.account("c", 2)


def test_the_record_of_format_1_opens():
    """Its values can be followed by hand in make_format_1.py."""
    record = open_record(Path(__file__).with_name("format_1"), trust=False)
    assert (record.manifest["format"], record.status, record.rounds) == (1, "finished", 3)
    assert record.design["policy"]["use"] == "voter"
    assert record.agents.to_dict("list") == {"id": ["a", "b", "c"], "opinion": [0.25, 0.25, 1.0]}
    assert record.account("b", 1).seen[["source", "opinion"]].values.tolist() == [["c", 1.0]]
    assert record.table("posts")["text"].tolist() == ["Hello"] * 3
    assert record.replay()
