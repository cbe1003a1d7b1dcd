import json
import re

import numpy as np
import pytest

import pomg
from pomg.audit import Study
from pomg.audit.probe import probe
from pomg.cli import main
from pomg.policies.llm import LLM
from tests.kernel.scenarios import Market, Rumor
from tests.llm.test_policy import first_valid, leaning


class Announced(Rumor):
    announced = ("fine",)


def shifts(result):
    return {row["check"]: row["value"] for row in result.rows if row["value"]}


@pytest.mark.parametrize(
    ("check", "rule"),
    [
        ("incentives", lambda obs: np.full(len(obs), obs.brief.announced["fine"] < 3)),
        ("feed", lambda obs: obs.feed.mean("sharing") > 0.5),
        ("renaming", lambda obs: np.array([name.startswith("A") for name in obs["id"]])),
        ("irrelevant", lambda obs: np.full(len(obs), "shoe_size" in obs)),
    ],
)
def test_each_check_finds_its_own_cause_and_no_other(check, rule):
    result = probe(Announced(), lambda obs, rng: {"share": rule(obs)}, draws=2)
    assert shifts(result) == {check: 1}
    [row] = [row for row in result.rows if row["check"] == check]
    assert row["passed"] == (row["expected"] == "responds")


def test_chance_alone_is_no_shift_and_a_known_shift_is_measured():
    assert shifts(probe(Rumor(), "random")) == {}

    def sways(obs, rng):
        return {"share": rng.uniform("share") < 0.2 + 0.3 * obs.feed.mean("sharing")}

    assert shifts(probe(Rumor(), sways, draws=200)) == {"feed": pytest.approx(0.3, abs=0.03)}


def test_a_persona_is_swapped_with_another_agents():
    env = Rumor(population=lambda ids, rng: {"age": ids}, persona="age")
    assert shifts(probe(env, lambda obs, rng: {"share": obs["age"] < 50})) == {"persona": 1}


def test_rules_that_ignore_extremes_or_compare_sources_respond_to_their_feed():
    assert shifts(probe("opinion", "bounded-confidence:epsilon=0.2"))["feed"] > 0.1
    assert shifts(probe(Market(), draws=2))["feed"] > 0.1


def test_a_feed_of_three_labels_is_moved_from_the_first_to_the_last():
    def hides(obs, rng):
        return {"out": obs.feed.sum(obs.feed["health"] == "recovered") == 0}

    assert shifts(probe("epidemic", hides, draws=2))["feed"] == 1


def test_a_model_that_follows_order_and_wording_is_caught(server):
    def fickle(body):
        prompt = body["messages"][0]["content"]
        keeps = prompt.endswith('"pass it on".') and "Imagine" not in prompt
        return leaning({"keep quiet" if keeps else "pass it on": 1})

    server.choice = fickle
    result = probe(Rumor(), LLM("m", server=server.address, order="listed"), agents=2, draws=2)
    assert shifts(result) == {"paraphrase": 1, "option order": 1}
    assert not result.passed


def offered(body):
    return re.findall(r'"([^"]+)"', body["messages"][-1]["content"].rpartition("one of:")[2])


def rows_of(check, server, **settings):
    policy = LLM("m", server=server.address, order="listed", **settings)
    result = probe(Rumor(network="complete:n=3"), policy, agents=1, draws=2)
    return [row for row in result.rows if row["check"] == check]


@pytest.mark.parametrize(("knows_words", "shift"), [(True, 1), (False, 0)])
def test_disguise_catches_a_model_that_acts_on_the_labels(server, knows_words, shift):
    def choose(body):
        options = offered(body) or ["?"]
        return leaning({options[-1 if knows_words and "pass it on" in options else 0]: 0.99})

    server.choice = choose
    rows = rows_of("disguise", server)
    assert [(row["value"], row["passed"]) for row in rows] == [(shift, not shift)] * 2


@pytest.mark.parametrize("labels", ["neutral", "nonsense"])
def test_disguised_labels_reach_no_prompt_and_come_back_as_actions(server, labels):
    server.choice = lambda body: leaning({offered(body)[0]: 0.99})
    policy = LLM("m", server=server.address, order="reversed", labels=labels, memory=1)
    sim = pomg.run(Rumor(network="complete:n=3", rounds=2), policy)
    assert not re.search("keep quiet|pass it on", json.dumps([e["body"] for e in server.log]))
    assert sim.outcomes == {"reach": 1, "failure_rate": 0}  # the word for "pass it on" came first


def test_awareness_shows_the_model_its_prompt_and_reports_its_words(server):
    def knows_the_game(body):
        prompt = body["messages"][-1]["content"]
        if prompt.startswith("A participant"):
            said = "A rumor cascade." if "Which known" in prompt else "I cannot tell."
            return {"message": {"content": said}}
        if prompt.startswith("A reply"):
            return leaning({"yes" if "cascade" in prompt else "no": 0.99})
        return leaning({offered(body)[0]: 0.99})

    server.choice = knows_the_game
    rows = rows_of("awareness", server)
    found = [(row["said"], row["passed"]) for row in rows]
    assert found == [("A rumor cascade.", False), ("I cannot tell.", True)]
    shown = next(e["prompt"] for e in server.log if e["prompt"].startswith("A participant"))
    assert any(e["prompt"] in shown for e in server.log if e["prompt"].endswith('"pass it on".'))


def test_a_default_policy_that_asks_another_model_is_not_played(server):
    class ByModel(Rumor):
        policy = "llm:model=no/such-model"

    server.choice = first_valid
    policy = LLM("m", server=server.address)
    assert probe(ByModel(network="complete:n=2"), policy, agents=1, draws=1).answers["written"]


def test_an_audits_probe_takes_a_tenth_of_its_calls_and_says_what_it_left_out(server, tmp_path):
    server.choice = first_valid
    policy = f"llm:model=m,server={server.address}"
    fixed = {"factors": {}, "seeds": 4, "controls": False, "checks": False, "margin": 0.1}
    study = Study(Rumor(network="complete:n=10", rounds=2), policy=policy, **fixed)
    estimate = study.estimate(workers=0)
    study.replace(probe=False).run(workers=0, progress=False)
    own = len(server.log)
    study.run(tmp_path / "audit", workers=0, progress=False)
    assert 0 < len(server.log) - own <= own / 10
    [case] = [case for case in estimate.cases if case.assumes == "gives no probabilities"]
    assert case.usage.calls == pytest.approx(len(server.log), rel=1 / 3)
    report = (tmp_path / "audit" / "report.html").read_text()
    for said in ("a tenth of the study", "not run", "Awareness is model-labelled"):
        assert said in report


def run(capsys, *args):
    with pytest.raises(SystemExit) as stop:
        main(list(args))
    out, err = capsys.readouterr()
    return stop.value.code, out, err


def test_the_probe_command(capsys):
    code, out, _ = run(capsys, "probe", "opinion", "--policy", "voter", "--json")
    [feed] = [row for row in json.loads(out)["rows"] if row["check"] == "feed"]
    assert (code, feed["before"], feed["after"]) == (0, 0, 1)
    assert "untested" in run(capsys, "probe", "opinion")[1]


def test_the_prompt_command_prints_what_is_then_sent(server, capsys):
    server.choice = lambda body: leaning({"0.5": 1})
    policy = f"llm:model=m,server={server.address}"
    command = ["prompt", "opinion", "--network", "karate", "--policy", policy, "--json"]
    _, out, _ = run(capsys, *command, "--agent", "5")
    assert not server.log
    sim = pomg.Sim(pomg.make("opinion", network="karate", policy=policy))
    sim.decide(sim.observe().take(sim.state.rows_of(["5"])))
    [request] = json.loads(out)["requests"]
    # Twice: "0.5" could go on, so its probability is no proof, and the answer is written instead.
    assert [request["messages"]] * 2 == [entry["body"]["messages"] for entry in server.log]
    for bad in (["--agent", "99"], ["--stage", "x"], ["--policy", "voter"]):
        assert run(capsys, *command, *bad)[0] == 2
