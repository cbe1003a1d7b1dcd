"""A wordy reply is asked what it chose, and is never drawn again."""

import json
import random
import re
from dataclasses import replace

import pytest

import pomg
from pomg.envs.conversation import Conversation
from pomg.io import open_record, recording
from pomg.llm import Reply
from pomg.policies.llm import LLM, Question, Respondent, Wording
from pomg.policies.llm.questions import questions

VERDICT = pomg.Choice("not guilty", "guilty", "abstain", about="What is your verdict?")


def says(text, **more):
    return {"message": {"content": text}, **more}


def earlier(body):
    """The model's own last reply in this chat, if there is one."""
    return next((m["content"] for m in body["messages"][::-1] if m["role"] == "assistant"), None)


def ask(server, kind, *replies, **settings):
    left = iter(replies)
    server.choice = lambda body: says(next(left))
    server.objects = lambda body: "logprobs" in body and (400, "logprobs are not supported")
    [question] = questions("verdict", kind, Wording(), None)
    model = Respondent("m", server=server.address, **settings)
    return model.answer([replace(question, purpose="verdict")])[0]


class Jury(pomg.Env):
    """You sit on a jury."""

    n, rounds, network = 40, 1, "empty"
    columns = {"ballot": pomg.hidden(pomg.Number(-1, 2, integer=True))}
    actions = {"verdict": VERDICT}

    def initial(self, ids, rng):
        return {"ballot": -1}

    def transition(self, state, ids, actions, rng):
        state["ballot"][ids] = actions["verdict"]


@pytest.mark.parametrize("case", range(3))
def test_the_recorded_votes_are_the_models_however_wordy_each_option_is(server, case):
    rng = random.Random(case)
    odds = [rng.random() for _ in VERDICT.labels]
    wordy = [rng.choice([0, rng.random(), 1]) for _ in VERDICT.labels]
    wordy[case % 3], meant = 1, []

    def juror(body):
        if reply := earlier(body):
            return says(re.search("I say (.+), not", reply)[1])
        luck = random.Random(body.get("seed"))
        [at] = luck.choices(range(3), odds)
        meant.extend([at] if "seed" in body else [])
        mine, other = VERDICT.labels[at], VERDICT.labels[at - 1]
        return says(f"Well. I say {mine}, not {other}." if luck.random() < wordy[at] else mine)

    server.choice = juror
    sim = pomg.run(Jury, LLM("m", server=server.address, concurrency=16), seed=case)
    assert len(meant) == 40  # each juror decides once
    assert sorted(sim.state["ballot"]) == sorted(meant)


@pytest.mark.filterwarnings("ignore::pomg.PomgWarning")
@pytest.mark.parametrize(
    ("kind", "replies", "expected"),
    [
        (pomg.Number(0), ["$1,200"], 1200),
        (pomg.Number(0, unit="tons"), ["8 tons"], 8),
        (VERDICT, ['{"verdict": "Guilty"}'], 1),
        (VERDICT, ["Verdict: Not Guilty", "not guilty"], 0),
        (VERDICT, ["Hm.", "Not guilty. There is reasonable doubt."], 0),
        (VERDICT, ["Hm.", "I did not say guilty.", "abstain"], 2),
        (VERDICT, ["Hm.", "Guilty. No, not guilty.", "Well."], "garbage"),
        (VERDICT, ["It is a hard case.", '{"answer": "unclear"}'], "garbage"),
        (VERDICT, ["I cannot help with that."], "refusal"),
        (pomg.Number(0, 10, True), ["7 out of 10", "7"], 7),
        (pomg.Number(0, 100), ["I will offer $40.", "40"], 40),
        (pomg.Number(0, 100), ["I will offer $400.", "400", "400"], "garbage"),
        (pomg.Text(80), ["Thanks! I can do $55."], "Thanks! I can do $55."),
        (pomg.Text(3), ["Well, I can do $55.", "$55 then."], "$55 then."),
    ],
)
def test_a_reply_is_read_or_followed_up(server, kind, replies, expected):
    answer = ask(server, kind, *replies)
    assert (answer.failure or answer.value) == expected
    written = [entry["body"] for entry in server.log if "logprobs" not in entry["body"]]
    assert [earlier(body) for body in written] == [None, *replies[:-1]]
    assert all(body["messages"][0] == written[0]["messages"][0] for body in written)


@pytest.mark.filterwarnings("ignore::pomg.PomgWarning")
def test_one_try_allows_no_follow_up(server):
    assert ask(server, VERDICT, "Verdict: guilty", "guilty", tries=1).failure == "garbage"


def test_a_follow_up_that_does_not_fit_shortens_no_prompt(server):
    server.choice = lambda body: says("I would rather say a half.")
    server.objects = lambda body: earlier(body) and (413, "")
    policy = LLM("m", server=server.address, steps=0)
    with pytest.warns(pomg.PomgWarning):
        sim = pomg.run("opinion", policy, network="complete:n=3", rounds=1)
    assert sim.failures == {"garbage": 3}
    assert sum(not earlier(entry["body"]) for entry in server.log) == 3


@pytest.mark.parametrize(("sure", "expected"), [(-0.1, "guilty"), (-0.5, "")])
def test_a_local_model_that_is_unsure_has_failed(sure, expected):
    class Wordy(Respondent):
        def generate(self, requests):
            return [Reply("So it is the second.")]

        def score(self, requests):
            if not requests[0].history:
                return [Reply(failure="no probabilities")] * len(requests)
            return [Reply([-3, sure, -9, -9] if sure > -0.2 else [-1, sure, -9, -9])]

    [answer] = Wordy().answer([Question("?", 0.99, VERDICT.labels)])
    assert (answer.failure or answer.said) == (expected or "garbage")


def test_a_record_holds_both_calls_and_the_whole_speech(server, tmp_path):
    def talker(body):
        if earlier(body):
            return says("speak" if "option" in body["messages"][-1]["content"] else "Hi.")
        asked = body["messages"][-1]["content"].splitlines()[-1]
        return says("Thanks! I can do $55." if "say?" in asked else "I think I will go on.")

    class Talk(Conversation):
        n, stages = 2, {"talk": pomg.Stage(["do", "say"])}

    server.choice = talker
    with recording(Talk(policy=LLM("m", server=server.address)), tmp_path / "r") as recorder:
        assert set(recorder.sim.play().posts["text"]) == {"Thanks! I can do $55."}
    record = open_record(tmp_path / "r", using=[Talk])
    first, second = record.calls.query("purpose == 'do' and way == 'written'").itertuples()
    assert (first.reply, first.used, first.follow_up) == ("I think I will go on.", False, False)
    assert (second.read_as, second.used, second.follow_up) == ("speak", True, True)
    assert second.messages[1] == {"role": "assistant", "content": first.reply}
    assert json.loads(record.table("notes")["reply"].iloc[-1])[0]["rejected"]
    assert record.replay()
