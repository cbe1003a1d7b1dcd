"""The page's commands, held against the same runs made in Python."""

import base64
import math

import pytest

import pomg
from pomg.audit import Study
from pomg.catalog import SHELF
from pomg.web import branch
from pomg.web.frames import ABSENT
from tests.web.scenarios import Board


def first_choices(seat):
    """A valid answer to each action of a turn."""

    def answer(action):
        if action["kind"] == "each":
            return [answer(action["each"])] * len(seat["sees"]["feeds"][action["feed"]]["titles"])
        if action["kind"] == "shares":
            return [1] + [0] * (len(action["labels"]) - 1)
        if action["kind"] == "choice":
            return (action.get("legal") or [True]).index(True)
        return action.get("low", 0)

    return {a["name"]: answer(a) for a in seat["actions"] if not a["optional"]}


def test_every_scenario_can_be_watched_inspected_and_entered(serve):
    client = serve("opinion")
    for name in SHELF["scenario"]:
        client("start", scenario=name)
        client.steps(2)
        outcomes = pomg.Sim(pomg.make(name)).play(2).outcomes
        finite = {key: value if math.isfinite(value) else None for key, value in outcomes.items()}
        assert client.view["branches"][0]["outcomes"] == finite, name
        assert client("inspect", agent="1")["shown"], name
        client("show", speed=1000)
        client("enter", agent="1")
        seat = client.until(lambda news: news["view"]["seat"]["turn"])["view"]["seat"]
        client("act", turn=seat["turn"], actions=first_choices(seat))
        client("leave")
        assert len(client.record().table("outside")) == 1, name


def test_going_back_shows_the_past_and_changing_it_loses_nothing(serve, monkeypatch):
    monkeypatch.setattr(branch, "_MOST_COPIES", 4)  # so that most rounds must be played again
    client, frames = serve("opinion", n=20, policy="voter"), []
    for round_ in range(12):
        frames.append(client.view["branches"][0]["levels"])
        if round_ == 5:
            client("change", settings={"scheduler": {"use": "shuffled"}})
        client("step")
    for round_ in (11, 0, 7, 5, 3):
        client("go", round=round_)
        assert client.view["branches"][0]["levels"] == frames[round_]

    client("change", settings={"exposure": {"use": "sample", "k": "1"}})
    client.steps(2)
    sim = pomg.Sim(pomg.make("opinion", n=20, policy="voter")).play(3)
    assert client.record().digest == sim.fork(exposure="sample:k=1").play(2).digest
    assert pomg.io.open_record(client.folder / "runs/opinion-1").rounds == 12


def test_inspecting_gives_what_the_agent_saw_in_its_own_turn(serve):
    client = serve("opinion", n=20, scheduler="shuffled", exposure="sample:k=3")
    client.steps(3)
    found, account = client("inspect", agent="7"), client.record().account("7", 3)
    [turn] = found["shown"]
    seen = turn["feeds"]["feed"]["columns"]
    assert seen == {"id": [*account.seen["source"]], "opinion": [*account.seen["opinion"]]}
    assert turn["did"] == {"opinion": account.actions["opinion"].item()}
    assert [entry["round"] for entry in found["past"]][:1] == [3]


def test_a_person_sees_only_the_feed_and_can_miss_a_turn(serve):
    client = serve("opinion", n=20, exposure="sample:k=2", rounds=3)
    client("enter", agent="7")
    view = client.view
    [frame], seat = view["branches"], view["seat"]
    drawn = {str(row) for row, at in enumerate(base64.b64decode(frame["levels"])) if at != ABSENT}
    assert drawn == {"7", *seat["sees"]["feeds"]["feed"]["columns"]["id"]} and len(drawn) == 3
    assert "measures" not in frame and "Leave" in client.refusal("inspect", agent="1")
    assert "from 0 to 1" in client.refusal("act", turn=seat["turn"], actions={"opinion": 2})
    client("act", turn=seat["turn"], actions={"opinion": 1})
    assert "over" in client.refusal("act", turn=seat["turn"], actions={"opinion": 0})
    client("leave")

    client("show", speed=1000)
    client("enter", agent="7", limit=0.01)
    client.until(lambda news: news["view"]["over"])
    client("leave")
    record = client.record()
    assert record.manifest["failures"] == {"the person gave no answer": 2}
    assert record.agents["opinion"][7] == 1


@pytest.mark.parametrize("before", [0, 2])
def test_a_comparison_becomes_a_study_that_repeats_it(serve, before):
    client = serve("spatial-dilemma", n=100, rounds=5)
    client.steps(before)
    client("compare", settings={"scheduler": {"use": "shuffled"}})
    client.steps(5 - before)
    watched = [side["outcomes"]["cooperation"] for side in client.view["branches"]]
    study = Study.load(client.folder / client("write_study")["path"])
    assert list(study.factors) == ["exposure"]
    runs = study.replace(seeds=2, controls=False).run(workers=0, progress=False).runs
    ours = runs[(runs["seed"] == 0) & (runs["exposure"] == "neighbors")].set_index("arm")
    assert list(ours["cooperation"][["control", "treated"]]) == watched
    assert watched[0] != watched[1] and client.record(1).rounds == 5


def test_an_event_is_traced_and_a_preview_leaves_the_run_alone(serve):
    client = serve("opinion", network="karate")
    event = {"use": "news", "audience": "hubs:k=1"}
    client("fire", event=event, rounds=1, preview=True)
    news = client.news()
    rows = news["parts"][news["view"]["trace"]["$part"]]["rows"]
    assert len(rows) == 1 + 17  # the officer, and the 17 who are tied to him
    assert client.record().interventions == []
    client("fire", event=event)
    assert client.record().agents["opinion"][33] == 1


def test_an_opened_record_stays_as_it_is(serve):
    client = serve("cascade")
    with pomg.io.recording("opinion", client.folder / "old", seed=3) as recorder:
        recorder.sim.play(4)
    before = (client.folder / "old/record.json").read_bytes()
    assert client("files")["records"] == ["old"]
    client("open", path="old")
    client("step")
    assert client.record().digest == recorder.sim.play(1).digest
    assert (client.folder / "old/record.json").read_bytes() == before


def test_a_slip_in_the_middle_of_a_step_takes_the_round_back(serve):
    client = serve(Board, breaks=3)
    client("show", speed=1000)
    client("play")
    news = client.until(lambda news: news["status"]["notice"] and not news["view"]["playing"])
    assert "ZeroDivisionError: a slip" in news["status"]["notice"]["cause"]
    client("change", settings={"breaks": "0"})
    client("step")
    assert list(client.record().measures["written"]) == [0, 4, 8, 12]


def test_a_fork_in_the_past_differs_by_its_change_alone(serve):
    client = serve("opinion", n=20, rounds=4)
    client.steps(2)
    client("fire", event={"use": "news"})
    client.steps(2)
    client("go", round=1)
    client("compare", settings={})
    client.steps(3)
    assert (
        client.record(0).digest
        == client.record(1).digest
        == pomg.run("opinion", n=20, rounds=4).digest
    )
