"""Policies against single decisions, on tables small enough to score on paper."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import pomg
from pomg import PomgError, PomgWarning
from pomg.audit import Decisions
from pomg.audit.scoring import rules
from pomg.audit.scoring.baselines import baselines
from pomg.kernel.config.component import settings
from pomg.policies.personality import Bearing

REVISIONS = """\
group,id,opinion,feed.opinion,feed.count,did.opinion
a,1,100,200,4,150
a,2,300,100,1,300
b,3,50,10|20|60,,40
b,4,70,,,80
"""


def scores(decisions, policies, **more):
    return decisions.score(policies, **more).set_index("policy")


@pytest.fixture
def revisions(tmp_path):
    (tmp_path / "saw.csv").write_text(REVISIONS)
    return Decisions(tmp_path / "saw.csv", "crowd")


def test_a_rule_sees_what_each_person_saw(revisions):
    found = scores(revisions, "degroot", draws=2)
    # DeGroot gives 180, 200, 35 and 70.
    assert found.score["degroot"] == pytest.approx((30 + 100 + 5 + 10) / 4)
    assert found.score["staying put"] == pytest.approx((50 + 0 + 10 + 10) / 4)
    assert found.gain["degroot"] == pytest.approx(17.5 - 36.25)


@pomg.each
def pooled(me, feed, rng):
    return {"opinion": (me.opinion + sum(other.opinion for other in feed)) / (1 + len(feed))}


def test_a_rule_for_one_agent_sees_the_same(revisions):
    assert scores(revisions, {"one": pooled}, draws=2).score["one"] == pytest.approx(36.25)


def test_crps_of_few_draws_averages_to_that_of_the_normal_distribution():
    y = 0.7
    exact = y * (2 * stats.norm.cdf(y) - 1) + 2 * stats.norm.pdf(y) - 1 / np.sqrt(np.pi)
    draws = np.random.default_rng(0).normal(size=(100_000, 4))
    draws[::2, 0] = np.nan  # a failed draw
    assert rules.crps(draws, np.full(len(draws), y)).mean() == pytest.approx(exact, abs=0.004)


def test_intervals_are_cluster_robust():
    rng = np.random.default_rng(0)
    groups = rng.integers(7, size=60)
    values = rng.normal(size=7)[groups] + rng.normal(size=60)
    fit = sm.OLS(values, np.ones(60)).fit(
        cov_type="cluster", cov_kwds={"groups": groups}, use_t=True
    )
    assert rules.mean_over_groups(values, groups, 0.95)[1:] == pytest.approx(fit.conf_int()[0])


def choices(n=400):
    """People go out with a chance of 0.9, or of 0.2 if they see someone infected."""
    rng = np.random.default_rng(0)
    sick = rng.random(n) < 0.5
    return pd.DataFrame(
        {
            "Group": np.arange(n) % 8,
            "health": "susceptible",
            "feed.health": [["recovered", "infected"] if yes else ["recovered"] for yes in sick],
            "did.out": np.where(rng.random(n) < np.where(sick, 0.2, 0.9), "go out", "stay home"),
        }
    ), sick


def careful(obs, rng, near: float = 0.2, far: float = 0.9):
    return {"out": rng.uniform("out") < np.where(obs.feed.sum(obs.feed["health"] == 1), near, far)}


def test_the_log_score_prefers_the_true_chances():
    table, sick = choices()
    sure = {"use": careful, "near": 0.0, "far": 1.0}
    found = scores(Decisions(table, "epidemic"), {"true": careful, "sure": sure})
    out, chance = table["did.out"] == "go out", np.where(sick, 0.2, 0.9)
    expected = -np.log(0.99 * np.where(out, chance, 1 - chance) + 0.005).mean()
    assert found.score["true"] == pytest.approx(expected, abs=0.015)
    assert found.score["chance"] == pytest.approx(np.log(2))
    assert found.gain_low["true"] > 0 > found.gain["sure"]


def test_a_planted_rule_is_fitted_and_wins_on_other_groups():
    rng = np.random.default_rng(0)
    own, seen = rng.uniform(100, 200, (2, 600))
    did = own + (rng.random(600) > 0.4) * rng.normal(0.7, 0.1, 600) * (seen - own)
    columns = {"opinion": own, "feed.opinion": seen, "did.opinion": did}
    first, second = Decisions(
        pd.DataFrame(columns).assign(group=np.arange(600) % 6), "crowd"
    ).split()
    assert not set(first.groups) & set(second.groups)
    rule = first.fit("reviser:whim=0.1", {"stay": (0, 1), "pull": (0, 1)}, draws=6)
    assert (rule.stay, rule.pull, rule.whim) == pytest.approx((0.4, 0.7, 0.1), abs=0.07)
    assert scores(second, {"rule": rule}, draws=20).gain_low["rule"] > 0


def test_a_mind_follows_a_person_through_the_rounds():
    rows = [("x", 2, 0.6, 1.0, 0.5), ("x", 1, 0.2, 0.6, 0.3)]
    table = pd.DataFrame(rows, columns=["id", "round", "opinion", "feed.opinion", "did.opinion"])
    policy = "friedkin-johnsen:susceptibility=0.5"
    # Half the first opinion, 0.2, and half the pooled one.
    assert scores(Decisions(table, "opinion"), policy, draws=2).score[policy] == pytest.approx(0)


def test_stages_and_the_last_act_as_a_baseline():
    rows = [(1, 0, "0|0|0", 20), (2, 20, "4|6|8", 6), (3, 6, "0|0|3", 2)]
    table = pd.DataFrame(
        rows, columns=["round", "contribution", "feed.contribution", "did.contribute"]
    )
    people = Decisions(table.assign(id="x", punished=0), pomg.make("public-goods", punishment=True))
    first, policies = (
        people.score().set_index("policy"),
        "fischbacher:conditional=0,free_riders=1,hump_shaped=0",
    )
    assert scores(people, policies, draws=2).score[policies] == pytest.approx(28 / 3)
    assert first.score["staying put"] > (14 + 4) / 3


def test_a_personality_can_be_scored():
    trait = {"use": "personality", "bearing": Bearing({"out": {"go out": {"extraversion": 1}}})}
    found = scores(Decisions(choices(40)[0], "epidemic"), {"personality": trait}, draws=10)
    assert 0 < found.score["personality"] < -np.log(0.005)


def test_failed_decisions_get_no_credit(revisions):
    def mute(obs, rng):
        return {"opinion": obs["opinion"], "failure": "no answer"}

    found = scores(revisions, {"mute": mute}, draws=2)
    assert (found.failed["mute"], found.score["mute"]) == (1, found.score["what others did"])


@pytest.mark.parametrize(
    "policy",
    [
        lambda obs, rng: {"out": obs["out"]},
        lambda obs, rng: {"out": obs.feed.sum("health") > 0},
        pomg.each(lambda me, feed, rng: {"out": int(not feed)}),
    ],
)
def test_what_the_table_lacks_is_an_error_and_not_a_zero(policy):
    people = Decisions(choices(8)[0].drop(columns="feed.health"), "epidemic")
    with pytest.raises(PomgError, match="cannot decide from this table"):
        people.score(policy)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("did.opinion", "did.opinon", "Did you mean 'did.opinion'"),
        ("4,150", "4,-1", "did.opinion is -1 in data row 1"),
        ("10|20|60,", "10|x|60,", "feed.opinion is x in data row 3"),
        ("10|20|60,", "10|20|60,2", "3 values in data row 3"),
        ("a,2,", "a,1,", "second of '1'"),
        ("id,opinion", "id,reward", "not each person's own opinion"),
    ],
)
def test_a_bad_table_names_its_cause(tmp_path, old, new, words):
    (tmp_path / "saw.csv").write_text(REVISIONS.replace(old, new))
    with pytest.raises(PomgError, match=words):
        Decisions(tmp_path / "saw.csv", "crowd")


def test_rows_with_blanks_are_counted(tmp_path):
    (tmp_path / "saw.csv").write_text(REVISIONS.replace("4,150", "4,").replace(",", ";"))
    with pytest.warns(PomgWarning, match="1 of 4 rows"):
        assert len(Decisions(tmp_path / "saw.csv", "crowd")) == 3


def test_exported_chats_hold_the_prompt_and_the_persons_answer(revisions, tmp_path):
    assert revisions.export(tmp_path / "chats.jsonl") == 4
    first, *_, last = map(json.loads, (tmp_path / "chats.jsonl").read_text().splitlines())
    asked, answered = first["messages"]
    assert "Your estimate was 100. The others' average is 200." in asked["content"]
    assert answered == {"role": "assistant", "content": 'My answer is the number "150"'}
    assert "average" not in last["messages"][0]["content"]

    table = choices(6)[0]
    Decisions(table, "epidemic").export(tmp_path / "out.jsonl", "llm:system=Be yourself.")
    chats = [json.loads(line)["messages"] for line in (tmp_path / "out.jsonl").open()]
    assert [chat[-1]["content"] for chat in chats] == [f'I choose "{d}"' for d in table["did.out"]]
    assert chats[0][0] == {"role": "system", "content": "Be yourself."}


def test_labels_that_are_numbers_keep_their_meaning_beside_a_blank():
    class Rate(pomg.Env):
        columns = {"mood": pomg.own(pomg.Number())}
        actions = {"rating": pomg.Choice(*"12345")}

        def transition(self, state, ids, actions, rng):
            pass

    def candid(obs, rng):
        return {"rating": obs["mood"].astype(int) - 1}

    table = pd.DataFrame({"mood": [1, 2, 3, 4, 2], "did.rating": [1, 2, 3, 4, None]})
    with pytest.warns(PomgWarning, match="1 of 5 rows"):
        assert scores(Decisions(table, Rate), {"it": candid}, draws=2).score["it"] < 0.01


def test_a_whole_default_that_takes_fractions_is_fitted_as_a_fraction():
    def pull(obs, rng, k=1):
        assert (obs.idle == 1).all()
        return {"opinion": obs["opinion"] + k * (obs.feed.mean("opinion") - obs["opinion"])}

    table = pd.DataFrame({"id": [*"abab"], "round": [1, 1, 2, 2], "opinion": 100})
    people = Decisions(table.assign(**{"feed.opinion": 200, "did.opinion": 160}), "crowd")
    assert settings(people.fit(pull, {"k": (0, 1)}, draws=2))["k"] == pytest.approx(0.6, abs=0.01)
    with pytest.raises(PomgError, match="same name"):
        people.score([pull, pull])


@pytest.mark.parametrize("grows", [False, True])
def test_noise_on_staying_put_gains_nothing(grows):
    rng = np.random.default_rng(0)
    own, seen = rng.uniform(100, 1000, (2, 1200))

    def size(opinion):
        return (opinion / 250) ** 3 if grows else 20

    def noise(obs, rng):
        return {"opinion": obs["opinion"] + size(obs["opinion"]) * rng.normal("noise")}

    did = own + size(own) * rng.normal(size=1200)
    table = pd.DataFrame({"opinion": own, "feed.opinion": seen, "did.opinion": did})
    people = Decisions(table.assign(group=np.arange(1200) % 12), "crowd")
    found = scores(people, {"noise": noise}, draws=20)
    # The CRPS of the true normal distribution is its standard deviation over the root of pi.
    best = np.mean(size(own)) / np.sqrt(np.pi)
    assert found.score["the usual change"] == pytest.approx(best, rel=0.06)
    assert found.gain["noise"] < 0.03 * best


def test_the_usual_change_of_a_choice_knows_where_people_go_next():
    before = np.arange(300) % 3
    found = baselines((before + 1.0) % 3, before * 1.0, np.arange(300) // 30, options=3)
    assert found["the usual change"].mean() < 0.02
    assert found["staying put"].mean() == pytest.approx(np.log(2), abs=0.02)


def test_scores_by_subgroup():
    table = pd.DataFrame({"opinion": 100, "feed.opinion": 200, "did.opinion": [150, 150, 100, 130]})
    people = Decisions(table.assign(Age=["young", "young", "old", None]), "crowd", ignore=["age"])
    found = people.score("degroot", draws=2, by="age").query("policy == 'degroot'")
    assert found.set_index("subgroup").score.to_dict() == {"old": 50, "young": 0, "(blank)": 20}
    assert found.decisions.tolist() == [1, 2, 1]
    with pytest.raises(PomgError, match="Did you mean 'Age'"):
        people.score(by="Agee")


def test_estimates_below_zero_are_scored_as_the_error_advises():
    table = pd.DataFrame({"opinion": [-5, 2], "feed.opinion": [1, -20], "did.opinion": [-3, -10]})
    with pytest.raises(PomgError, match="lowest=-100"):
        Decisions(table, "crowd")
    people = Decisions(table, pomg.make("crowd", lowest=-100))
    assert scores(people, "degroot", draws=2).score["degroot"] == pytest.approx(1)
