"""Columns and layers of ties: where they come from, how rules change them, and who sees them."""

import pickle
import random

import networkx as nx
import numpy as np
import pytest
from pettingzoo.test import parallel_api_test

import pomg
from examples.epidemic import Flu as Schools
from pomg import Choice, Number, PomgError, PomgWarning, each, hidden, own, shown, stage
from pomg.io import read_network, write_network
from pomg.policies.human import situations
from pomg.testing.leaks import leaks
from pomg.testing.probes import Broken
from pomg.testing.variants import Case
from pomg.web.observed import sight

LAYERS = ("home", "school", "work")
CONTACTS = """source,target,layer,weight,Years known
Ann,Bob,home,2,10
Bob,Ann,work,0.5,3
Ann,Cy,school,1,1
Cy,Di,home,4,7
"""


@pytest.fixture(params=["POMG_PLAIN", "POMG_COMPILE"])
def either_way(request, monkeypatch):
    monkeypatch.setenv(request.param, "1")
    return request.param


@pytest.fixture
def contacts(tmp_path):
    (tmp_path / "contacts.csv").write_text(CONTACTS)
    return {"use": "file", "path": str(tmp_path / "contacts.csv"), "directed": False}


def listed(sim):
    return sorted(sim.ties.itertuples(index=False, name=None))


class Flu(pomg.Env):
    rounds = 1
    columns = {
        "health": shown(Choice("well", "ill")),
        "dose": hidden(Number()),
        "ties.weight": hidden(Number(0)),
        "ties.layer": hidden(Choice(*LAYERS)),
        "ties.years_known": hidden(Number(0, integer=True)),
    }

    def initial(self, ids, rng):
        return {"health": np.where(ids == 0, "ill", "well")}

    @stage()
    def meet(self, world, me, rng):
        me.dose = sum(tie.weight for tie in world.ties(me) if tie.other.health == "ill")


TIES = [
    ("Ann", "Bob", 0.5, "work", 3),
    ("Ann", "Bob", 2, "home", 10),
    ("Ann", "Cy", 1, "school", 1),
    ("Cy", "Di", 4, "home", 7),
]


def test_a_rule_reads_the_columns_of_a_file(either_way, contacts):
    sim = pomg.run(Flu, network=contacts)
    assert listed(sim) == TIES
    assert sim.state["dose"].tolist() == [0, 2.5, 1, 0]


def test_a_graph_gives_its_attributes_and_a_dropped_one_is_named():
    graph = nx.MultiGraph()
    for a, b, weight, layer, years in reversed(TIES):
        graph.add_edge(b, a, weight=weight, layer=layer, years_known=years, mood="good")
    with pytest.warns(PomgWarning, match="dropped: 'mood'"):
        assert listed(pomg.run(Flu, network=graph)) == TIES


@pytest.mark.parametrize("suffix", ["csv", "parquet", "graphml", "gexf"])
def test_ties_keep_their_columns_through_an_export(contacts, tmp_path, suffix):
    network = read_network(pomg.run(Flu, network=contacts).ties, directed=False).network
    file = write_network(network, tmp_path / f"out.{suffix}")[0]
    assert listed(pomg.run(Flu, network=str(file))) == TIES


def test_neighbors_are_each_shown_once_or_by_layer(contacts):
    def seen(exposure):
        obs = pomg.Sim(Flu(network=contacts, exposure=exposure)).look([0, 1, 2, 3])
        return [names.tolist() for names in obs.feed.split("id")]

    assert seen("neighbors") == [["Bob", "Cy"], ["Ann"], ["Ann", "Di"], ["Cy"]]
    assert seen("neighbors:layer=home") == [["Bob"], ["Ann"], ["Di"], ["Cy"]]
    assert seen("sample:k=5,among=(neighbors:layer=school)") == [["Cy"], [], ["Ann"], []]
    with pytest.raises(PomgError, match="Did you mean 'home'"):
        seen("neighbors:layer=hom")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("Bob,Di,club,1,1", "'club'"),
        ("Bob,Di,,1,1", "'Bob' to 'Di' has no layer"),
        ("Bob,Di,home,1,1.5", "'Bob' to 'Di' has years_known = 1.5"),
        ("Bob,Di,home,-1,1", "'Bob' to 'Di' has weight = -1"),
        ("Di,Cy,home,1,8", "listed again with another 'years_known'"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*repeat a tie")
def test_a_tie_that_does_not_fit_its_columns_is_named(contacts, tmp_path, row, cause):
    (tmp_path / "contacts.csv").write_text(CONTACTS + row)
    with pytest.raises(PomgError, match=cause):
        pomg.Sim(Flu(network=contacts))


def test_on_arrays_a_feed_has_its_ties(contacts):
    state = pomg.Sim(Flu(network=contacts)).state
    feed = state.neighbors(state.everyone)
    assert feed.shared_ties.sum("years_known").tolist() == [13, 1, 13, 1, 7, 7]
    at_home = feed.shared_ties.sum(feed.shared_ties["layer"] == "home")
    assert feed.sum(at_home).tolist() == [1, 1, 1, 1]
    state["ties.weight"][state["ties.layer"] == "home"] *= 10
    assert state.graph.to_scipy()[0, 1] == 20.5


def test_a_pair_has_one_tie_in_each_layer(either_way, contacts):
    class Moving(Flu):
        @stage()
        def meet(self, world, me, rng):
            for tie in world.ties(me):
                tie.layer = "home"

    class Asking(Flu):
        @stage()
        def meet(self, world, me, rng):
            for other in world.neighbors(me):
                me.dose += world.tie(me, other).weight

    with pytest.raises(PomgError, match="two ties in the layer 'home'"):
        pomg.run(Moving, network=contacts)
    with pytest.raises(PomgError, match="ties in several layers"):
        pomg.run(Asking, network=contacts)


# Random changes, against a dict from each pair and layer to its value

LINK, UNLINK, UNLINK_ALL, REWIRE, STRENGTHEN, PRUNE, HATCH, REMOVE = range(8)
AGENTS, ROUNDS = 7, 60


class Churn(pomg.Env):
    """In each round, each of the first agents makes the change that its `script` holds."""

    script: tuple = ()

    rounds, scheduler = ROUNDS, "fixed-order"
    columns = {
        "order": hidden(Number(0, integer=True, shape=(5,))),
        "ties.layer": hidden(Choice(*LAYERS)),
        "ties.value": hidden(Number()),
    }

    @stage()
    def instruct(self, state, rng):
        state["order"][:AGENTS] = self.script[state.round - 1]

    @stage()
    def change(self, world, me, rng):
        if world.position(me) >= AGENTS:
            return
        what, layer, everyone = me.order[0], me.order[4], list(world.agents)
        a = everyone[me.order[1] % len(everyone)]
        b = everyone[me.order[2] % len(everyone)]
        if what == LINK:
            world.link(a, b, layer, value=world.round)
        elif what == UNLINK:
            world.unlink(a, b, layer)
        elif what == UNLINK_ALL:
            world.unlink(a, b)
        elif what == REWIRE:
            world.rewire(a, b, everyone[me.order[3] % len(everyone)], layer)
        elif what == STRENGTHEN:
            for tie in world.ties(a):
                tie.value += 1
        elif what == PRUNE:
            for tie in world.ties(a):
                if tie.value % 2:
                    world.unlink(a, tie.other, tie.layer)
        elif what == HATCH:
            world.link(world.hatch(a), b, layer, value=-1)
        elif world.position(a) >= AGENTS:
            world.remove(a)


class ChurnOnArrays(Churn):
    @stage()
    def change(self, state, rng):
        for what, *picks, layer in state["order"][:AGENTS].tolist():
            a, b, c = state.everyone[np.array(picks) % len(state.everyone)][:, None]
            starts = state["ties.source"] == a
            mine = starts | (not state.directed) & (state["ties.target"] == a)
            if what == LINK:
                state.link(a, b, layer, value=state.round)
            elif what in (UNLINK, UNLINK_ALL):
                state.unlink(a, b, layer if what == UNLINK else None)
            elif what == REWIRE:
                state.rewire(a, b, c, LAYERS[layer])
            elif what == STRENGTHEN:
                state["ties.value"][mine] += 1
            elif what == PRUNE:
                odd = mine & (state["ties.value"] % 2 == 1)
                state.unlink(
                    *(state[f"ties.{name}"][odd] for name in ("source", "target", "layer"))
                )
            elif what == HATCH:
                state.link(state.spawn(a), b, layer, value=-1)
            elif a >= AGENTS:
                state.leave(a)


def in_a_dict(script, directed):
    def key(a, b, layer):
        return (a, b, layer) if directed else (min(a, b), max(a, b), layer)

    ties, everyone, size = {}, list(range(AGENTS)), AGENTS
    for round_, orders in enumerate(script, 1):
        for what, *picks, layer in orders:
            a, b, c = (everyone[pick % len(everyone)] for pick in picks)
            mine = [tie for tie in ties if a in tie[: 1 if directed else 2]]
            if what == LINK and a != b:
                ties[key(a, b, layer)] = round_
            elif what in (UNLINK, UNLINK_ALL):
                for gone in [layer] if what == UNLINK else range(3):
                    ties.pop(key(a, b, gone), None)
            elif what == REWIRE and key(a, b, layer) in ties:
                if a != c and key(a, c, layer) not in ties:
                    ties[key(a, c, layer)] = ties.pop(key(a, b, layer))
            elif what == STRENGTHEN:
                ties |= {tie: ties[tie] + 1 for tie in mine}
            elif what == PRUNE:
                ties = {tie: v for tie, v in ties.items() if not (tie in mine and v % 2)}
            elif what == HATCH:
                everyone.append(size)
                ties[key(size, b, layer)], size = -1, size + 1
            elif what == REMOVE and a >= AGENTS:
                everyone.remove(a)
                ties = {tie: value for tie, value in ties.items() if a not in tie[:2]}
    return ties


def as_dict(state):
    a, b = state["ties.source"], state["ties.target"]
    ends = (a, b) if state.directed else (np.minimum(a, b), np.maximum(a, b))
    keys = list(zip(*(x.tolist() for x in (*ends, np.asarray(state["ties.layer"]))), strict=True))
    assert len(set(keys)) == len(keys)
    assert {key[:2] for key in keys} == set(zip(*state.graph.ties()[:2], strict=True))
    return dict(zip(keys, state["ties.value"].tolist(), strict=True))


def churn(seed, directed):
    chance, weights = random.Random(seed), [12, 2, 1, 8, 2, 1, 1, 2]
    script = [
        [
            (*chance.choices(range(8), weights), *chance.sample(range(99), 3), chance.randrange(3))
            for _ in range(AGENTS)
        ]
        for _ in range(ROUNDS)
    ]
    network = pomg.Network.numbered(pomg.Graph.of(AGENTS, directed=directed))
    return {"script": script, "network": network}


@pytest.mark.slow
@pytest.mark.parametrize("directed", [False, True])
def test_changes_to_ties_agree_with_a_dict(directed, monkeypatch):
    for seed in range(3):
        settings = churn(seed, directed)
        env, expected = Churn(**settings), in_a_dict(settings["script"], directed)
        assert len(expected) > 20
        monkeypatch.setenv("POMG_PLAIN", "1")
        half = pomg.Sim(env).play(ROUNDS // 2)
        runs = [half.fork().play(), pickle.loads(pickle.dumps(half)).play(), half.play()]
        monkeypatch.delenv("POMG_PLAIN")
        monkeypatch.setenv("POMG_COMPILE", "1")
        runs.append(pomg.run(env))
        assert "change" not in runs[-1].sweeps.reasons
        assert len({sim.digest for sim in runs}) == 1
        for sim in [*runs, pomg.run(ChurnOnArrays(**settings))]:
            assert as_dict(sim.state) == expected


# What agents know of their ties


@each
def by_years(me, feed, rng, reads: str = "years_known"):
    total = 0.0
    for other in feed:
        for tie in other.shared_ties:
            total += getattr(tie, reads)
    return {"say": total}


def by_years_on_arrays(obs, rng, reads: str = "years_known"):
    return {"say": obs.feed.sum(obs.feed.shared_ties.sum(reads))}


class Talk(pomg.Env):
    """People say a number, and each tie then grows a year older."""

    rounds, policy, scheduler = 2, by_years, "synchronous"
    columns = {
        "said": shown(Number()),
        "ties.weight": hidden(Number(0)),
        "ties.layer": shown(Choice(*LAYERS)),
        "ties.years_known": own(Number(0, integer=True)),
    }

    @stage(actions={"say": Number(0, 99)})
    def speak(self, world, me, action, rng):
        me.said = action.say

    def settle(self, state, rng):
        state["ties.years_known"] += 1


def test_a_policy_reads_the_shown_columns_of_its_own_ties(either_way, contacts):
    for policy in by_years, by_years_on_arrays:
        assert pomg.run(Talk, policy, network=contacts).state["said"].tolist() == [17, 15, 10, 8]
        for name in "weight", "key":
            with pytest.raises(PomgError, match=rf"'ties\.{name}', but that column is hidden"):
                pomg.run(Talk, policy, network=contacts, **{"policy.reads": name})


@each
def by_weights(me, feed, rng):
    return {"say": sum(feed.weights)}


def by_weights_on_arrays(obs, rng):
    feed = obs.feed.where(obs.feed["said"] >= 0)
    return {"say": feed.sum(feed.weights)}


class Weighing(Talk):
    rounds, columns = 1, Talk.columns | {"ties.weight": shown(Number(0))}


@pomg.declares(layer="work")
def colleagues(state, ids, rng):
    return state.neighbors(ids, layer="work")


@pytest.mark.parametrize(
    ("exposure", "sums"),
    [
        ("neighbors", [3.5, 2.5, 5, 4]),
        ("neighbors:layer=home", [2, 2, 4, 4]),
        ("sample:among=(neighbors:layer=work)", [0.5, 0.5, 0, 0]),
        ("mix:rules=[(neighbors:layer=work),(neighbors:layer=school)]", [1.5, 0.5, 1, 0]),
        ("mix:rules=[(neighbors:layer=work),neighbors]", [3.5, 2.5, 5, 4]),
        (colleagues, [0.5, 0.5, 0, 0]),
    ],
)
def test_the_weights_of_a_feed_are_those_of_its_layers(either_way, contacts, exposure, sums):
    for policy in by_weights, by_weights_on_arrays:
        sim = pomg.run(Weighing, policy, network=contacts, exposure=exposure)
        assert sim.state["said"].tolist() == sums
        assert either_way == "POMG_PLAIN" or not sim.sweeps.plain


def test_feeds_of_different_layers_do_not_share_their_weights(either_way, contacts):
    class Both(Weighing):
        feeds = {"feed": "neighbors:layer=home", "work": "neighbors:layer=work"}

    sim = pomg.run(Both, by_weights_on_arrays, network=contacts)
    assert sim.state["said"].tolist() == [2, 2, 4, 4]
    with pytest.raises(PomgError, match="show different layers"):
        pomg.run(Both, by_weights, network=contacts)


def test_link_sets_columns_only_where_it_is_clear_which_tie_is_meant(either_way, contacts):
    class Linking(Flu):
        other: int = 2

        @stage
        def meet(self, world, me, rng):
            if me.health == "ill":
                world.link(me, world.agents[1])
                world.link(me, world.agents[self.other], weight=9)

    sim, on_arrays = pomg.run(Linking, network=contacts), pomg.Sim(Flu(network=contacts))
    on_arrays.state.link([0], [1])
    on_arrays.state.link([0], [2], weight=9)
    assert listed(sim) == listed(on_arrays) == [*TIES[:2], ("Ann", "Cy", 9, "school", 1), TIES[3]]
    assert either_way == "POMG_PLAIN" or not sim.sweeps.plain
    with pytest.raises(PomgError, match="ties in several layers"):
        pomg.run(Linking, network=contacts, other=1)
    with pytest.raises(PomgError, match="ties in several layers"):
        on_arrays.state.link([0], [1], weight=9)


@each
def through_a_tie(me, feed, rng):
    return {"say": feed[0].shared_ties[0].other.said}


class Secret(Talk):
    columns = Talk.columns | Flu.columns


@pytest.mark.parametrize(
    ("scenario", "policy", "cause"),
    [
        (Talk, by_weights, "'ties.weight', but that column is hidden"),
        (Talk, lambda obs, rng: {"say": obs.feed.sum(obs.feed.weights)}, "'ties.weight', but"),
        (Talk, through_a_tie, "A policy read a tie's 'other'"),
        (Talk, lambda obs, rng: {"say": obs.feed.shared_ties["target"]}, "hidden"),
        (Talk, lambda obs, rng: {"say": obs["ties.years_known"]}, "column of an observation"),
        (Secret, by_years, "all columns of ties are hidden"),
        (Secret, by_years_on_arrays, "all columns of ties are hidden"),
    ],
)
def test_nothing_hidden_is_reached_through_a_tie(contacts, scenario, policy, cause):
    with pytest.raises(PomgError, match=cause):
        pomg.run(scenario, policy, network=contacts)


def test_a_loop_that_was_compiled_for_shown_ties_does_not_serve_hidden_ones(contacts, monkeypatch):
    monkeypatch.setenv("POMG_COMPILE", "1")
    assert not pomg.run(Talk, network=contacts).sweeps.reasons
    with pytest.raises(PomgError, match="all columns of ties are hidden"):
        pomg.run(Secret, network=contacts)


def test_models_and_people_are_told_the_shown_columns(contacts):
    obs = pomg.Sim(Talk(network=contacts)).observe().take([0])
    text = situations(obs)[0].text()
    assert "your home tie (years known: 10); your work tie (years known: 3)" in text
    assert "weight" not in text
    on_the_page = sight(obs)["feeds"]["feed"]["columns"]["your ties"]
    assert on_the_page == ["home, years known 10; work, years known 3", "school, years known 1"]
    secret = pomg.Sim(Secret(network=contacts)).observe().take([0])
    assert not {"home", "years"} & set(situations(secret)[0].text().split())
    assert "your ties" not in sight(secret)["feeds"]["feed"]["columns"]


def test_a_learner_gets_each_layer_of_each_slot(contacts):
    env = Talk(network=contacts)
    seen = env.reset(seed=0)[0]["Ann"]["observation"]
    assert seen["feed.ties.present"][:3].tolist() == [[1, 0, 1], [0, 1, 0], [0, 0, 0]]
    assert seen["feed.ties.years_known"][:2].tolist() == [[10, 0, 3], [0, 1, 0]]
    assert "feed.ties.weight" not in seen
    assert env.state_space.contains(env.state())
    parallel_api_test(env, num_cycles=3)


@pytest.mark.slow
def test_the_checks_pass_and_find_a_leak_of_a_ties_column(contacts):
    class Leaky(Talk):
        @shown(Number())
        @each
        def load(self, world, me):
            return sum(tie.weight for tie in world.ties(me))

    pomg.testing.check(Talk, network=contacts, examples=2, keep=("policy", "exposure"))
    with pytest.raises(Broken, match=r"depends on the hidden column 'ties\.weight'"):
        leaks(Case(Leaky(network=contacts), {}))


def test_a_record_keeps_the_ties_and_replays(contacts, tmp_path):
    with pomg.io.recording(Talk(network=contacts), tmp_path / "run") as recorder:
        sim = recorder.sim.play()
    record = pomg.io.open_record(tmp_path / "run")
    assert record.table("final_ties").equals(sim.ties)
    assert record.replay()
    ties = record.table("ties", round=1).sort_values("years_known")
    assert ties[["agent", "source", "layer", "years_known"]].values.tolist() == [
        ["Ann", "Cy", "school", 2],
        ["Ann", "Bob", "work", 4],
        ["Cy", "Di", "home", 8],
        ["Ann", "Bob", "home", 11],
    ]


def test_a_fork_with_another_network_gets_its_columns(contacts, tmp_path):
    (tmp_path / "later.csv").write_text("source,target,layer,weight,years known\nDi,Ann,work,3,5")
    sim = pomg.Sim(Flu(network=contacts))
    fork = sim.fork(network=contacts | {"path": str(tmp_path / "later.csv")}).play()
    assert listed(fork) == [("Ann", "Di", 3, "work", 5)]
    assert fork.state["dose"].tolist() == [0, 0, 0, 3]
    assert listed(sim) == TIES


def test_the_count_of_edges_names_their_list():
    graph = pomg.Graph.of(3, [0, 1], [1, 2])
    assert graph.edges == 2
    with pytest.raises(PomgError, match=r"graph\.ties\(\)"):
        [(a, b) for a, b in graph.edges]


def test_closed_schools_carry_no_infection():
    """With certain infection and no recovery, the ill are all whom open ties connect to them."""

    class OneChild(Schools):
        def setup(self, state, rng):
            super().setup(state, rng)
            state.unlink(state["ties.source"], state["ties.target"], "work")
            state["world.closed"] = self.threshold == 0

    for threshold, layers in (0, ["home"]), (1, ["home", "school"]):
        sim = pomg.Sim(OneChild(n=80, rounds=8, transmission=1, recovery=0, threshold=threshold))
        [first] = sim.state["id"][sim.state["health"] == "ill"]
        graph = nx.from_pandas_edgelist(sim.ties[sim.ties["layer"].isin(layers)])
        ill = sim.play().state["id"][sim.state["health"] == "ill"]
        assert set(ill) == nx.node_connected_component(graph, first)
        assert (len(ill) == 4) == (threshold == 0)


def test_later_ties_start_with_the_values_of_initial(either_way):
    class Meetings(pomg.Env):
        n, rounds, network = 4, 1, "empty"
        columns = {"ties.hours": hidden(Number()), "ties.layer": hidden(Choice("home", "work"))}

        def initial(self, ids, rng):
            return {"ties.hours": 2, "ties.layer": "work"}

        def setup(self, state, rng):
            state.link([1], [2])

        @stage
        def meet(self, world, me, rng):
            if world.position(me) == 3:
                world.link(me, world.agents[0])

    sim = pomg.run(Meetings, events="link:ties=[[0,1]]")
    assert sim.ties[["hours", "layer"]].to_numpy().tolist() == [[2, "work"]] * 3
