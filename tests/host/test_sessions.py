"""Dealing, studies, and going on after the server has stopped."""

import random
import shutil
from collections import Counter

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pomg
from pomg.audit import Decisions, Study
from pomg.audit.calibration.reading import read_observed
from pomg.audit.design.plan import Plan
from pomg.cli import main
from pomg.io import open_record
from pomg.web.host import dealing
from pomg.web.host.conditions import Condition, conditions_of
from pomg.web.host.folders import folder_for
from pomg.web.host.journal import journal_in
from tests.host.tools import Secrets, finish


@given(st.lists(st.sampled_from(["", "", "firm", "worker"]), min_size=1), st.integers(1, 5))
def test_every_player_gets_one_seat_of_their_role_in_even_groups(roles, size):
    seats = {"f": "firm", "w1": "worker", "w2": "worker", "w3": "worker", "w4": "worker"}
    wishes, rng = dict(enumerate(roles)), random.Random(0)
    groups = dealing.split(
        wishes, dealing.count_groups(roles, size, Counter(seats.values()), 1), rng
    )
    assert sorted(player for group in groups for player in group) == list(wishes)
    sizes = [len(group) for group in groups]
    assert max(sizes) <= size and max(sizes) - min(sizes) <= 1
    for group in groups:
        seated = dealing.seat(group, seats, rng)
        assert len(set(seated.values())) == len(group)
        assert all(wishes[player] in ("", seats[agent]) for player, agent in seated.items())


def test_the_order_of_arrival_decides_neither_arm_nor_seat():
    arms, agents = Counter(), Counter()
    for rng in map(random.Random, range(600)):
        groups = dealing.split(dict.fromkeys(range(5), ""), 2, rng)
        for group, arm in zip(groups, dealing.assign([0, 1], [], 2, rng), strict=True):
            if 0 in group:
                arms[arm] += 1
                agents[dealing.seat(group, dict.fromkeys("abc", ""), rng)[0]] += 1
    assert all(abs(arms[arm] - 300) < 45 for arm in (0, 1))  # 3.7 standard deviations
    assert all(abs(agents[agent] - 200) < 45 for agent in "abc")


class Market(Secrets):
    columns = {**Secrets.columns, "role": pomg.shown(pomg.Choice("buyer", "seller", "clerk"))}

    def initial(self, ids, rng):
        return {"role": ids % 3}


def test_seats_are_dealt_by_role(hosting):
    teacher = hosting(Market(n=6), roles=["buyer", "seller"])
    players = [teacher.join(name) for name in "ABCDE"]
    for number in (1, 2, 3):
        teacher("role", player=number, role="seller")
    assert "6 seats" in teacher.refusal("configure", group_size=7)
    assert "buyer" in teacher.refusal("configure", roles=["byer"])
    teacher("start")
    roles = [player.asked()["seat"]["sees"]["own"]["role"] for player in players]
    assert roles[:3] == ["seller"] * 3 and "clerk" not in roles
    assert len(teacher.view["groups"]) == 2


def test_more_seats_make_one_larger_clique(hosting):
    teacher = hosting("public-goods")
    teacher("configure", seats=6)
    (player,) = teacher.seat(1)
    assert len(player.asked()["seat"]["sees"]["feeds"]["feed"]["titles"]) == 5


@pytest.mark.slow
def test_a_class_plays_a_study_whose_tables_scoring_and_calibration_read(hosting, tmp_path):
    study = tmp_path / "study.toml"
    study.write_text(
        'scenario = "public-goods"\nrounds = 2\n[factors]\nscheduler = ["synchronous", "random"]\n'
        "[treatment]\npunishment = true\n"
    )
    conditions = conditions_of(Study.load(study))
    teacher = hosting(conditions)
    teacher("configure", left_out=[3])
    players = teacher.seat(9)
    assert not any(word in str(players[0].view) for word in ("control", "treated", "synchronous"))
    finish(players)
    teacher.stop()

    played = {
        (record.env.scheduler, record.env.punishment)
        for record in map(open_record, teacher.folder.glob("group-*"))
    }
    assert played == {(c.env.scheduler, c.env.punishment) for c in conditions[:3]}
    table = teacher.folder / "decisions-3-scheduler-random-control.csv"
    assert pd.read_csv(table)["turn"].max() > 1  # someone came up twice in a round
    scores = Decisions(table, conditions[2].env).score("fischbacher", draws=2)
    assert "fischbacher" in set(scores["policy"])

    assert not (teacher.folder / "decisions.csv").exists()  # it would mix different games

    observed = {"file": str(teacher.folder / "observed-1-scheduler-synchronous.csv")}
    keys = {"treatment": {"punishment": True}, "outcome": "contribution", "factors": {}}
    study = Study("public-goods", n=4, rounds=2, seeds=4, observed=observed, **keys)
    values = read_observed(Plan(study)).values
    given = values.xs("contribution", axis=1, level="measure").xs(2, axis=1, level="round")
    # Three players put in 1 token each, and the rule in the fourth seat does as they did.
    assert given.mean().to_dict() == {"control": 1, "treated": 1}


def killed(teacher, name):
    """A copy of the journal as a kill leaves it now, in the middle of a line."""
    copy = journal_in(teacher.folder.with_name(name))
    copy.parent.mkdir(parents=True)
    copy.write_bytes(journal_in(teacher.folder).read_bytes() + b'{"type": "ac')
    return name


def test_a_killed_session_goes_on_with_the_same_seats_and_acts(hosting):
    teacher = hosting(Secrets)
    first, second = teacher.seat(2)
    first.act(bid=1)
    second.act(bid=2)
    first.act(bid=3)
    before = second.asked(2)["seat"]

    teacher = hosting(Secrets, folder=killed(teacher, "again"))
    assert teacher.port == first.port
    assert second.asked(2)["seat"] | {"draft": ""} == before | {"draft": ""}
    assert first.view["phase"] == "acted"
    second.act(bid=4)
    finish([first, second])
    teacher.stop()
    turns = pd.read_csv(teacher.folder / "turns.csv").sort_values(["round", "player"])
    assert turns["did.bid"].tolist() == [1, 2, 3, 4]
    assert open_record(teacher.folder / "group-1").replay()


def test_a_session_does_not_go_on_as_another_game(hosting, monkeypatch):
    teacher = hosting(Secrets(rounds=1))
    finish(teacher.seat(1))
    teacher.when(lambda view: view["over"])
    with pytest.raises(pomg.PomgError, match="another game"):
        hosting(Secrets(rounds=2))
    paid = (teacher.folder / "private" / "earnings.csv").read_bytes()
    monkeypatch.setattr(Secrets, "reward", lambda *_: 5, raising=False)
    with pytest.raises(pomg.PomgError, match="does not go as it did"):
        hosting(Secrets(rounds=1))
    assert (teacher.folder / "private" / "earnings.csv").read_bytes() == paid


def test_the_same_command_resumes_only_an_unfinished_session(hosting, tmp_path):
    game = [Condition("", Secrets(rounds=1))]
    first, second = tmp_path / "host-secrets-1", tmp_path / "host-secrets-2"
    assert folder_for(game, tmp_path, new=False) == first
    teacher = hosting(game, folder=first.name)
    players = teacher.seat(1)
    assert folder_for(game, tmp_path, new=False) == first
    assert folder_for(game, tmp_path, new=True) == second
    assert folder_for([Condition("", Secrets(rounds=2))], tmp_path, new=False) == second
    finish(players)
    teacher.stop()
    assert folder_for(game, tmp_path, new=False) == second

    shutil.rmtree(first / "private")
    with pytest.raises(pomg.PomgError, match="holds other files"):
        hosting(game, folder=first.name)


@pytest.mark.parametrize(("flags", "calls"), [([], 2), (["--max-calls", "7"], 7)])
def test_a_hosted_study_keeps_its_budget(tmp_path, monkeypatch, flags, calls):
    study, budgets = tmp_path / "study.toml", []
    study.write_text('scenario = "public-goods"\nbudget = {calls = 2, tokens = 900}\n')

    def refuse(*arguments):
        budgets.append(arguments[-1].budget)
        raise pomg.PomgError("Stopped.", "The test has what it needs.")

    monkeypatch.setattr("pomg.web.host.server.Host", refuse)
    monkeypatch.setattr("signal.signal", lambda *arguments: None)
    with pytest.raises(SystemExit):
        main(["host", str(study), "--out", str(tmp_path / "class"), *flags])
    assert [(budget.calls, budget.tokens) for budget in budgets] == [(calls, 900)]
