"""Conversations, on scripts whose transcripts can be worked out on paper."""

import numpy as np
import pytest

import pomg
from pomg.envs import conversation
from pomg.testing import check

SPEAKERS = ["in-turn", "any-speaker", "named", "asking"]


class Conversation(conversation.Conversation):
    """People with first names talk, and may conclude at once."""

    first_names, hear_all = True, False


def talker(to=None, concludes=(), asks=None):
    """Says how many lines it has heard. `to` maps a speaker's name to a listener's."""

    def policy(obs, rng):
        speak, conclude, ask, _ = obs.legal("do").T
        name, company = obs["name"], obs.seen("company")
        wanted = company["name"] == company.spread([(to or {}).get(each) for each in name])
        ask &= True if asks is None else np.isin(name, asks)
        verbs = [conclude & np.isin(name, concludes), speak, ask]
        return {
            "do": np.select(verbs, ["conclude", "speak", "ask to speak"], "listen"),
            "to": np.where(company.sum(wanted) > 0, company.best(wanted), -1),
            "say": [f"I heard {count}" for count in obs.feed.count],
        }

    return policy


class Panel(Conversation):
    """A chair and guests talk, and then vote."""

    columns = {
        "role": pomg.shown(pomg.Choice("guest", "chair")),
        "heard": pomg.own(pomg.Number(0, integer=True)),
    }
    actions = {**Conversation.actions, "vote": pomg.Number(0, integer=True)}
    stages = {"talk": pomg.Stage(["do", "to", "say"]), "vote": pomg.Stage(["vote"])}
    policy = "random"

    def initial(self, ids, rng):
        return {"role": ids % 5 == 2}

    def transition(self, state, ids, actions, rng):
        if state.stage == "talk":
            self.speak(state, ids, actions)
        else:
            state["heard"][ids] = actions["vote"]


def voting(talk):
    return lambda obs, rng: talk(obs, rng) if obs.stage == "talk" else {"vote": obs.feed.count}


def speakers(sim):
    return " ".join(sim.state["posts.name"])


def test_speakers_go_round_and_hear_every_line_so_far_with_their_own():
    sim = pomg.run(Conversation(n=3, scheduler="in-turn:rate=2", policy=talker(), rounds=2))
    assert speakers(sim) == " ".join(["Ana Ben Chen"] * 4)
    assert sim.state["posts.text"].tolist() == [f"I heard {at}" for at in range(6)] * 2
    assert sim.outcomes == {"lines": 6}


def test_whoever_was_named_speaks_next_and_one_who_concludes_ends_it():
    chain = {"Ana": "Dara", "Dara": "Ben", "Ben": "Ana", "Chen": "Ana", "Eli": "Ana"}
    for seed in range(5):
        env = Conversation(scheduler="named:rate=3", policy=talker(chain))
        state = pomg.run(env, seed=seed).state
        assert state.size("posts") == 15
        assert state["posts.name"][1:].tolist() == state["posts.listener"][:-1].tolist()
        assert speakers(pomg.run(env, talker(chain, ["Ben"]), seed=seed)).endswith("Ben")


def test_at_random_nobody_speaks_twice_running_and_all_are_as_likely():
    authors = pomg.run(Conversation(scheduler="any-speaker:rate=100", policy=talker())).state[
        "posts.author"
    ]
    assert (np.diff(authors) != 0).all()
    assert np.bincount(authors) == pytest.approx([100] * 5, abs=25)


def test_only_those_who_ask_speak_and_silence_ends_it():
    def played(*asks):
        return speakers(pomg.run(Conversation(scheduler="asking", policy=talker(asks=asks))))

    assert played("Ben", "Eli") in ("Ben Eli Ben Eli Ben", "Eli Ben Eli Ben Eli")
    assert played("Ben") == "Ben"
    assert played() == ""


@pytest.mark.parametrize("scheduler", SPEAKERS)
def test_a_moderator_opens_and_alone_concludes(scheduler):
    env = Panel(moderator="chair", scheduler=scheduler)
    sim = pomg.run(env, voting(talker(concludes=["Ana", "Ben", "Dara", "Eli"])))
    assert speakers(sim).startswith("Chen") and sim.outcomes["lines"] == 5
    assert sim.state["heard"].tolist() == [5] * 5  # the transcript is still there for the vote
    assert speakers(pomg.run(env, voting(talker(concludes=["Chen"])))) == "Chen"


def test_the_floor_returns_to_the_moderator_when_nobody_is_named():
    sim = pomg.run(Panel(moderator="chair", scheduler="named"), voting(talker({"Chen": "Eli"})))
    assert speakers(sim) == "Chen Eli Chen Eli Chen"


@pytest.mark.parametrize("scheduler", [*SPEAKERS, "fixed-order"])
def test_pairs_hear_only_each_other_and_are_dealt_anew(scheduler):
    env = Conversation(n=9, group_size=2, scheduler=scheduler, policy=talker(), rounds=2)
    first = pomg.Sim(env).play(1)
    seats = first.state["conversation"].copy()
    assert sorted(np.bincount(seats)[1:]) == [2, 2, 2, 3]
    for seat in set(seats):
        lines = first.state["posts.conversation"] == seat
        assert (seats[first.state["posts.author"][lines]] == seat).all()
        heard = [f"I heard {at}" for at in range((seats == seat).sum())]
        assert first.state["posts.text"][lines].tolist() == heard
    again = first.play().state["conversation"]
    assert ((seats[:, None] == seats) != (again[:, None] == again)).any()


def test_groups_go_by_a_column_and_each_table_gets_a_moderator():
    state = pomg.run(Conversation(n=8, network="cliques", group_by="group", policy=talker())).state
    assert state["conversation"].tolist() == [1] * 4 + [2] * 4
    state = pomg.run(Panel(n=15, group_size=5, moderator="chair")).state
    assert sorted(state["conversation"][state["role"] == 1]) == [1, 2, 3]


@pytest.mark.parametrize("scheduler", ["in-turn:rate=3", "any-speaker:rate=9", "fixed-order"])
def test_by_default_nobody_concludes_before_all_have_had_a_turn(scheduler):
    eager = talker(concludes=["Person 0", "Person 1", "Person 2"])
    sim = pomg.run(conversation.Conversation(n=3, scheduler=scheduler, policy=eager))
    *before, last = sim.state["posts.name"]
    assert {*before, last} == {"Person 0", "Person 1", "Person 2"}
    assert last not in before  # it ended as soon as it could


def test_an_ordinary_scheduler_stops_at_a_conclusion_too():
    sim = pomg.run(Conversation(scheduler="fixed-order", policy=talker(concludes=["Ben"])))
    assert speakers(sim) == "Ana Ben" and not sim.failures


@pytest.mark.parametrize("scheduler", SPEAKERS)
def test_a_speaker_who_fails_uses_up_the_turn(scheduler):
    sim = pomg.run(Conversation(scheduler=scheduler, policy=lambda obs, rng: {"failure": "lost"}))
    assert sim.failures == {"lost": 5} and sim.outcomes["lines"] == 0


@pytest.mark.parametrize("scheduler", SPEAKERS)
def test_a_fork_in_the_middle_of_a_conversation_goes_on_alike(scheduler):
    sim = pomg.Sim(Conversation(scheduler=scheduler, policy=talker()))
    for _ in range(3):
        sim.advance(sim.observe())
    assert sim.fork().play().digest == sim.play().digest


def test_a_person_takes_part(monkeypatch, capsys):
    typed = iter(["speak", "Chen", "Over to you."])
    monkeypatch.setattr("builtins.input", lambda question: next(typed))
    policy = {"use": "mixed", "by": "id", "policies": {"1": "human", "default": talker()}}
    state = pomg.run(Conversation(n=3, policy=policy)).state
    assert state["posts.text"].tolist() == ["I heard 0", "Over to you.", "I heard 2"]
    assert state["posts.listener"].tolist() == ["", "Chen", ""]
    assert "I heard 0" in capsys.readouterr().out


def test_names_come_from_the_population():
    people = lambda ids, rng: {"name": ["Ada", "Bo"]}  # noqa: E731
    assert speakers(pomg.run(Conversation(n=2, population=people, policy=talker()))) == "Ada Bo"


@pytest.mark.parametrize(
    ("scenario", "settings", "message"),
    [
        ("opinion", {"scheduler": "named"}, "needs a scenario in which agents talk"),
        ("media", {"exposure": "transcript"}, "needs a scenario in which agents talk"),
        (Panel, {"moderator": "chiar"}, "chair"),
        (Panel, {"group_by": "rol"}, "role"),
        (type("Mute", (Panel,), {"stages": {"a": pomg.Stage(["vote"])}}), {}, "has the action"),
        (
            type("Plain", (Conversation,), {"stages": {"talk": pomg.Stage(["say"])}}),
            {"scheduler": "asking"},
            "needs the action 'do'",
        ),
    ],
)
def test_what_cannot_work_is_refused(scenario, settings, message):
    with pytest.raises(pomg.PomgError, match=message):
        pomg.run(scenario, **settings)


def test_a_scenario_with_talk_passes_the_checks():
    check(Panel(moderator="chair", scheduler="asking", group_size=3), examples=3)
