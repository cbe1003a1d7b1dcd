"""Roles, stages as methods, references, and tables whose rows can be removed."""

import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pettingzoo.test import parallel_api_test

import pomg
from examples.auction import Auction
from examples.labor import Labor, set_wage, take_the_best
from pomg import Agent, Choice, Number, PomgError, Target, each, hidden, own, shown, stage
from pomg.policies.human import situations


def stepped(env, seed=0):
    sim = pomg.Sim(env, seed)
    while (obs := sim.observe()) is not None:
        sim.step(*sim.decide(obs))
    return sim


@pytest.fixture(params=["POMG_PLAIN", "POMG_COMPILE"])
def either_way(request, monkeypatch):
    monkeypatch.setenv(request.param, "1")


def test_roles_give_the_number_of_agents_and_are_settings():
    assert Labor().n == 550
    assert pomg.Sim(Labor()).agents["role"].tolist() == ["worker"] * 500 + ["firm"] * 50
    fewer = pomg.make(Labor, **{"roles.firm": 5})
    assert (fewer.n, fewer.roles) == (505, {"worker": 500, "firm": 5})
    assert Labor(roles={"firm": 5}) == fewer
    assert Labor(n=110).roles == {"worker": 100, "firm": 10}
    assert fewer.replace(n=3).roles == {"worker": 2, "firm": 1}
    with pytest.raises(PomgError, match="Did you mean 'firm'"):
        pomg.make(Labor, **{"roles.frim": 5})
    with pytest.raises(PomgError, match="decides how a run starts"):
        pomg.Sim(Labor()).fork(roles={"firm": 5})


def test_a_fork_can_change_a_part_of_a_setting_and_a_planned_event_says_why_not():
    sim = pomg.Sim(Labor(n=22, rounds=4)).play(2)
    dotted = sim.fork(**{"policy.search": "random", "exposure.k": 1}).play()
    policy = pomg.by_stage(post=set_wage, search="random")
    whole = sim.fork(policy=policy, exposure="strangers:k=1,role=firm").play()
    assert dotted.digest == whole.digest != sim.fork().play().digest
    with pytest.raises(PomgError, match="'roles' decides how a run starts"):
        sim.fork(**{"roles.firm": 5})
    with pytest.raises(PomgError, match="'roles' decides how a run starts"):
        pomg.run(Labor, events="change:set={roles.firm=5}")
    with pytest.raises(PomgError, match="sets a part of 'exposure'"):
        pomg.run(Labor, events="change:set={exposure.k=1}")
    assert pomg.run(Labor, n=22, rounds=1, events="change:set={exposure=(nobody)}").fired


def test_new_ids_leave_each_node_its_role():
    graph = nx.Graph([(0, 4), (1, 4), (2, 4), (3, 5)])  # each worker is tied to a firm
    env = Labor(roles={"worker": 4, "firm": 2}, network=graph, relabeled=True)
    dealt = {tuple(map(tuple, pomg.Sim(env, seed).ties.to_numpy())) for seed in range(5)}
    assert len(dealt) > 1
    assert all(int(min(tie)) < 4 <= int(max(tie)) for ties in dealt for tie in ties)


def test_the_first_values_go_by_the_roles_of_a_population():
    class Market(pomg.Env):
        roles = {"buyer": 2, "seller": 1}
        columns = {"cash": own(Number()), "stock": own(Number(), roles=["seller"])}

        def initial(self, ids, rng):
            return {"cash": {"buyer": 5, "seller": 1.0 * ids}, "stock": 3}

    sim = pomg.Sim(Market(population=lambda ids, rng: {"role": ["seller", "seller", "buyer"]}))
    assert sim.agents["cash"].tolist() == [0, 1, 5]
    assert sim.agents["stock"].fillna(-1).tolist() == [3, 3, -1]
    child, arrival = sim.state.spawn([2])[0], sim.state.spawn([-1], role="seller")[0]
    assert sim.state["cash"][[child, arrival]].tolist() == [5, arrival]


def test_a_labor_market_is_the_same_however_it_is_played(monkeypatch):
    env = Labor(n=66, rounds=12, entry=0.02, fixed_cost=4)
    monkeypatch.setenv("POMG_PLAIN", "1")
    plain = pomg.run(env)
    assert plain.state.departed > 0 and plain.state.size() > 66
    half = pomg.Sim(env).play(6)
    others = [stepped(env), half.fork().play(), pickle.loads(pickle.dumps(half)).play()]
    monkeypatch.delenv("POMG_PLAIN")
    monkeypatch.setenv("POMG_COMPILE", "1")
    compiled = pomg.run(env)
    assert not compiled.sweeps.reasons
    assert {sim.digest for sim in [compiled, *others]} == {plain.digest}
    table = plain.agents
    firms = table[(table["role"] == "firm") & table["present"]].set_index("id")
    assert set(table["employer"].dropna()) <= set(firms.index)
    staff = table["employer"].value_counts().reindex(firms.index, fill_value=0)
    assert (firms["vacancies"] == 10 - staff).all()


def test_statistics_of_a_column_skip_the_roles_that_lack_it():
    class Town(pomg.Env):
        roles, rounds = {"child": 3, "adult": 2}, 0
        columns = {
            "pay": own(Number(), roles=["adult"]),
            "party": own(Choice("left", "right"), roles=["adult"]),
            "boss": own(Agent(), roles=["adult"]),
        }

        def initial(self, ids, rng):
            return {"pay": 10 * ids, "party": np.where(ids == 3, "left", "right")}

        def invariants(self, state):
            return {"paid": state["pay"] > 0}

        def measure(self, state):
            return {
                "mean": state["pay"].mean(),
                "median": np.median(state.present("pay")),
                "lowest": np.sort(state["pay"])[0],
                "left": (state.present("party") == "left").mean(),
                "listed": np.isin(state["party"], ["left"]).sum(),
                "counted": np.bincount(state["party"])[0],
                "free": (state["boss"] == None).sum(),  # noqa: E711
            }

    assert list(pomg.run(Town).outcomes.values()) == [35, 35, 30, 0.5, 1, 1, 2]


class Voters(pomg.Env):
    roles, rounds = {"child": 2, "adult": 3}, 1
    columns = {
        "party": shown(Choice("left", "right", "none"), roles=["adult"]),
        "posters.color": shown(Choice("red", "blue")),
        "world.left": hidden(Number()),
    }

    def initial(self, ids, rng):
        return {"party": np.where(ids == 2, "left", "right")}

    @stage(roles=["adult"])
    def campaign(self, world, me, rng):
        world.left = len(world.whose("party", "left"))
        world.create("posters", color="red" if me.party == "left" else "blue")


def test_an_agent_without_a_choice_has_none_of_its_labels(either_way):
    state = pomg.run(Voters).state
    assert state["world.left"] == 1
    assert (state["party"] == "left").tolist() == [False, False, True, False, False]
    assert (state["party"][1:4] != "left").tolist() == [False, False, True]
    assert np.isin(state["party"], ["left", "none"]).sum() == 1


def test_every_table_holds_labels_that_also_answer_to_positions(tmp_path):
    with pomg.io.recording(Voters(), tmp_path, detail="everything") as recorder:
        sim = recorder.sim.play()
    record = pomg.io.open_record(tmp_path)
    last = record.table("states", round=1)
    for table in sim.agents, record.agents, last, pd.concat([sim.agents[:1], sim.agents[1:]]):
        party = table["party"]
        assert (party == "right").tolist() == (party == 1).tolist() == [0, 0, 0, 1, 1]
        assert party.isna().sum() == 2 and party.isin([0]).sum() == party.isin(["left"]).sum() == 1
        assert len(table.query("party != 'right'")) == 3
        assert party.value_counts().to_dict() == {"left": 1, "right": 2, "none": 0}
        with pytest.raises(PomgError, match="Did you mean 'right'"):
            party.eq("rihgt")
        with pytest.raises(PomgError, match="used as a number"):
            party.mean()
    for posters in sim.table("posters"), record.table("posters"):
        assert sorted(posters["color"]) == ["blue", "blue", "red"]
    assert "key" not in sim.table("posters")
    assert pd.read_parquet(tmp_path / "agents.parquet")["party"][2] == "left"
    pomg.io.write_table(sim.agents, tmp_path / "agents.csv")
    assert pd.read_csv(tmp_path / "agents.csv")["party"][2] == "left"


def test_a_table_has_the_remaining_rows_and_references_look_agents_up(tmp_path):
    sim = pomg.run(Labor, n=22, rounds=8, entry=0.05, fixed_cost=6)
    living, state = sim.table("agents"), sim.state
    assert state.departed and list(living.index) == list(sim.agents.query("present")["id"])
    employers = state.present("employer", "worker")
    wages = living["employer"].map(living["wage"]).dropna()
    assert len(wages) and wages.tolist() == state["wage"][employers[employers >= 0]].tolist()

    with pomg.io.recording(Auction(rounds=3), tmp_path) as recorder:
        sim = recorder.sim.play()
    ever = pomg.io.open_record(tmp_path).table("bids")
    assert sim.table("bids")["price"].tolist() == ever.query("present")["price"].tolist()
    assert len(sim.table("bids")) == len(sim.state.rows("bids")) < len(ever)


@pytest.mark.parametrize(("bequest", "conserved"), [(0, True), (1, True), (0.5, False)])
def test_whoever_leaves_may_keep_a_conserved_balance_or_hand_it_on(bequest, conserved):
    class Heirs(pomg.Env):
        n, rounds, conserved = 2, 1, ("wealth",)
        columns = {"wealth": own(Number())}

        def initial(self, ids, rng):
            return {"wealth": 10}

        @stage
        def die(self, state, rng):
            state["wealth"][1] += bequest * state["wealth"][0]
            state.leave([0])

    if conserved:
        assert pomg.run(Heirs).state.present("wealth") == 10 + 10 * bequest
    else:
        with pytest.raises(PomgError, match=r"was 20.* is 15.*besides 10.* who have left"):
            pomg.run(Heirs)


def test_a_column_of_another_role_is_an_error(either_way):
    with pytest.raises(PomgError, match=r"role 'worker' has no column 'vacancies'.*role=firm"):
        pomg.run(Labor, n=22, exposure="everyone")


def test_observations_and_prompts_hold_only_what_the_role_has():
    sim = pomg.Sim(Labor(n=22, entry=0)).play(1)
    while (obs := sim.observe()).stage != "search" or obs["employer"][0] < 0:
        sim.advance(obs)
    assert "productivity" not in obs and "employer" in obs
    with pytest.raises(PomgError, match="only the roles"):
        obs["wage"]
    with pytest.raises(PomgError, match="that column is own"):
        obs.seen("employer")["productivity"]
    firm, text = obs["employer"][0], situations(obs)[0].text()
    assert f"Employer: Firm {firm} (wage: {sim.state['wage'][firm]:.2f}; vacancies:" in text
    assert "roductivity" not in text and "nan" not in text


def test_a_new_role_brings_its_columns_and_drops_the_old_ones(either_way):
    class Careers(pomg.Env):
        roles, rounds = {"worker": 2, "firm": 1}, 1
        columns = {
            "employer": own(Agent(), roles=["worker"]),
            "capital": own(Number(), roles=["firm"]),
            "world.staff": hidden(Number()),
        }

        def initial(self, ids, rng):
            return {"employer": 2}

        @stage(roles=["firm"])
        def promote(self, world, me, rng):
            founder = world.whose("employer", me)[0]
            founder.role = "firm"
            founder.capital += 7
            world.staff = len(world.whose("employer", me)) + 10 * len(world.others(me, "firm"))

    sim = pomg.run(Careers)
    assert sim.state["world.staff"] == 11
    assert sim.agents["capital"].fillna(-1).tolist() == [7, -1, 0]


class Chain(pomg.Env):
    """Each agent knows the next, and sees nobody."""

    n, rounds, exposure, space = 4, 1, "nobody", pomg.Grid(9, 9)
    columns = {"next": shown(Agent()), "age": shown(Number()), "secret": own(Number())}

    def initial(self, ids, rng):
        return {"next": (ids + 1) % 4, "age": 1.0 * ids}

    @stage(actions={"say": Number()})
    def speak(self, world, me, action, rng):
        me.secret = action.say


@each
def pry(me, feed, rng, what: str = "age"):
    if what == "further":
        return {"say": me.next.next.age}
    if what == "of_feed":
        return {"say": feed[0].next.age + (feed[0] is me.next)}
    return {"say": getattr(me.next, what)}


def test_a_reference_shows_shown_columns_and_goes_no_further(either_way):
    assert pomg.run(Chain, pry).state["secret"].tolist() == [1, 2, 3, 0]
    of_feed = pomg.run(Chain, pry, exposure="everyone", **{"policy.what": "of_feed"})
    assert of_feed.state["secret"].tolist() == [3, 4, 1, 2]
    for what, cause in [("secret", "is own"), ("further", "only through"), ("dx", "only through")]:
        with pytest.raises(PomgError, match=cause):
            pomg.run(Chain, pry, **{"policy.what": what})


def test_on_arrays_too_a_reference_goes_no_further():
    obs = pomg.Sim(Chain()).observe()
    assert obs.seen("next")["age"].tolist() == [1, 2, 3, 0]
    with pytest.raises(PomgError, match="only through a reference"):
        obs.seen("next").follow("next")


class Churn(pomg.Env):
    """Random writes, births and removals. After each, the indexes are held against a scan."""

    roles, rounds, scheduler = {"a": 25, "b": 25}, 6, "shuffled"
    columns = {
        "boss": own(Agent()),
        "orders.price": shown(Number()),
        "orders.owner": shown(Agent()),
        "world.wrong": hidden(Number(integer=True)),
        "world.found": hidden(Number(integer=True)),
    }

    @stage
    def change(self, world, me, rng):
        other, order, luck = world.agents.pick(rng), world.orders.pick(rng), rng.uniform("luck")
        me.boss = world.agents.pick(rng, "boss") if luck < 0.3 else world.others(me)[0]
        world.create("orders", price=rng.integers("price", 9), owner=other)
        if order is not None and luck < 0.4:
            world.remove(order)
        elif order is not None and luck < 0.7:
            order.price, order.owner = rng.integers("new price", 9), me
        if luck < 0.1:
            world.hatch(me)
        elif luck < 0.2:
            world.remove(other)
        elif luck < 0.3:
            other.role = "b"
        self.compare(world, world.whose("boss", me), [x for x in world.agents if x.boss is me])
        self.compare(world, world.whose("role", "a"), [x for x in world.agents if x.role == "a"])
        self.compare(world, world.others(me, "b"), [x for x in world.others(me) if x.role == "b"])
        mine = [x for x in world.orders if x.owner is me]
        self.compare(world, world.whose("orders.owner", me), mine)
        world.wrong += world.highest("orders.price") is not max(world.orders, key=lambda x: x.price)
        world.wrong += world.lowest("orders.price") is not min(world.orders, key=lambda x: x.price)

    def compare(self, world, found, scanned):
        world.wrong += len(found) != len(scanned)
        for one, other in zip(found, scanned, strict=False):
            world.wrong += one is not other
            world.found += 1

    @stage
    def on_arrays(self, state, rng):
        state["boss"][state.everyone[::3]] = state.everyone[-1]
        state.remove("orders", state.rows("orders")[::4])
        state["orders.price"] *= -1
        state.leave(state.everyone[1:2])
        state.create("orders", 2, price=3, owner=state.everyone[0])


@pytest.mark.slow
def test_indexes_agree_with_a_scan(monkeypatch):
    monkeypatch.setenv("POMG_COMPILE", "1")
    sims = [pomg.run(Churn), pomg.run(Churn, batch=False), stepped(Churn())]
    assert not sims[0].sweeps.reasons
    assert len({sim.digest for sim in sims}) == 1
    state = sims[0].state
    assert state["world.wrong"] == 0 and state["world.found"] > 5000
    assert state["present"][state["boss"][state["boss"] >= 0]].all()
    assert len(state.present("orders.price")) < state.size("orders")


def test_an_index_into_all_agents_is_a_row_whoever_has_left(either_way):
    class Jobs(pomg.Env):
        row: int = 3
        n, rounds = 6, 1
        columns = {"work": own(Number())}

        def setup(self, state, rng):
            state.leave([0])

        @stage
        def work(self, world, me):
            world.agents[self.row].work += 1

    assert pomg.run(Jobs).state["work"].tolist() == [0, 0, 0, 5, 0, 0]
    with pytest.raises(PomgError, match="has been removed"):
        pomg.run(Jobs, row=0)


class Tally(pomg.Env):
    n, rounds = 2, 1
    columns = {"digits": own(Number())}

    @stage
    def step(self, world, me, rng):
        me.digits = 10 * me.digits + 1

    @stage(actions={"digit": Number()})
    def answer(self, world, me, action, rng):
        me.digits = 10 * me.digits + action.digit

    @stage
    def close(self, state, rng):
        state["digits"] = 10 * state["digits"] + 3


def two(obs, rng):
    assert obs.stage == "answer"
    return {"digit": 2}


def test_stages_run_in_order_and_only_those_with_actions_ask_the_policy():
    class Longer(Tally):
        @each
        def answer(self, world, me, action, rng):
            super().answer(world, me, action, rng)
            me.digits += 5

        @stage
        def add(self, state, ids, rng):
            state["digits"][ids] += 0.5

    assert pomg.run(Tally, two).state["digits"].tolist() == [123, 123]
    assert stepped(Longer(policy=two)).state["digits"].tolist() == [173.5, 173.5]
    env = Tally()
    assert env.reset()[0]["0"]["observation"]["own.digits"] == 1
    env.step({"0": 7.0, "1": 7.0})
    assert not env.agents and env.sim.state["digits"].tolist() == [173, 173]


def test_a_stage_can_be_added_to_a_scenario_with_a_transition():
    class Forgetful(type(pomg.make("opinion"))):
        @stage(actions={"keep": Number(0, 1)})
        def forget(self, world, me, action, rng):
            me.opinion *= action.keep

    policy = pomg.by_stage(act="voter", forget=lambda obs, rng: {"keep": 0.5})
    halved = pomg.run(Forgetful, policy, rounds=1).state["opinion"]
    assert (halved == pomg.run("opinion", "voter", rounds=1).state["opinion"] / 2).all()


def test_the_policies_of_stages_share_a_mind(either_way):
    class Twice(pomg.Env):
        n, rounds = 2, 3
        columns = {"said": own(Number())}

        @stage(actions={"x": Number()})
        def first(self, world, me, action):
            pass

        @stage(actions={"x": Number()})
        def second(self, world, me, action):
            me.said = action.x

    @each(mind={"count": 0})
    def count(me, mind, rng):
        mind.count += 1
        return {"x": 0}

    @each
    def tell(me, mind, rng):
        return {"x": mind.count}

    env = Twice(policy=pomg.by_stage(first=count, default=tell))
    assert pomg.run(env).state["said"].tolist() == stepped(env).state["said"].tolist() == [3, 3]


def scenario(**members):
    return type("Model", (pomg.Env,), members)()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: scenario(columns={"boss": own(Target())}), "pomg.Agent"),
        (lambda: scenario(columns={"staff": own(list)}), "world.whose"),
        (lambda: scenario(actions={"whom": Agent()}), "pomg.Target"),
        (lambda: scenario(roles=["a", "b"]), "number of agents in each"),
        (lambda: scenario(roles={"a": 1}, columns={"x": own(Number(), roles="b")}), "role of the"),
        (lambda: scenario(go=stage(lambda self, world, me, action: 0)), "declares no actions"),
        (
            lambda: scenario(go=stage(actions={"x": Number()})(lambda s, w, me, rng: 0)),
            "me, action",
        ),
        (lambda: type("Sub", (Tally,), {"transition": lambda *_: 0}), "nothing would call"),
        (lambda: type("Sub", (Tally,), {"answer": lambda s, world, me, a, r: 0})(), "pomg.each"),
        (lambda: pomg.Sim(Labor(policy=pomg.by_stage(post=set_wage))), "no policy for .*search"),
        (lambda: pomg.run(Labor, **{"policy.serch": take_the_best}), "Did you mean 'search'"),
        (lambda: pomg.run(Labor, **{"policy.produce": "random"}), "has no actions"),
        (lambda: pomg.run(Labor, exposure="everyone:role=frim"), "Did you mean 'firm'"),
    ],
)
def test_a_misdeclaration_says_what_to_write(make, cause):
    with pytest.raises(PomgError, match=cause):
        make()


def test_a_final_outcome_is_measured_once():
    calls = []

    class Costly(Tally):
        @pomg.final
        def total(self, state):
            calls.append(state.round)
            return state["digits"].sum()

    sim = pomg.run(Costly, two, rounds=2)
    assert calls == [2] and sim.outcomes == {"total": 2 * 123123}
    assert sim.measures["total"].isna().tolist() == [True, True, False]


def test_a_first_mind_gets_a_generator_and_the_announced_parameters():
    class Tables(pomg.Component):
        def initial(self, obs, rng):
            shape = len(obs), 2 ** obs["memory"]
            return {"table": rng.generator("table").random(shape), "memory": obs["memory"]}

        def __call__(self, obs, mind, rng):
            return {"digit": 2}, {}

    class Game(Tally):
        memory: int = 3
        announced = ("memory",)

    minds = pomg.run(Game, Tables()).minds
    assert len(np.unique(minds["table"])) == 2 * 8 and minds["memory"].tolist() == [3, 3]


class Ward(pomg.Env):
    n = 3
    columns = {"health": shown(Choice("S", "I", "R")), "beds.use": shown(Choice("free", "taken"))}

    @shown(Choice("no", "yes"))
    def ill(self, state, ids):
        return np.where(state["health"][ids] == "I", "yes", "no")

    def initial(self, ids, rng):
        return {"health": ["S", "I", "R"][: len(ids)]}


@pytest.mark.parametrize(
    "spelling",
    [
        *(np.sort, np.unique, np.ravel, np.copy, np.flip, lambda x: x.reshape(3, 1).T),
        *(lambda x: np.roll(x, 1), lambda x: np.take(x, [1, 2]), lambda x: x.flatten()),
        *(lambda x: np.concatenate([x[:1], x[1:]]), lambda x: np.append(x, "R")),
        lambda x: np.select([x == "S", x == "R"], ["I", x], "S"),
        lambda x: np.full_like(x[:1], "I"),
    ],
)
def test_labels_outlast_a_rearrangement(spelling):
    found = spelling(pomg.Sim(Ward()).state["health"])
    assert (found == "I").sum() == (found == 1).sum() == 1
    with pytest.raises(PomgError, match="Unknown option"):
        _ = found == "ill"


def test_a_choice_can_be_printed_and_turned_into_text():
    health = pomg.Sim(Ward()).state["health"]
    assert str(health) == f"{health}" == "[0 1 2]"
    assert pd.Series(health.astype(str)).tolist() == [*map(str, health)] == ["S", "I", "R"]


def test_labels_can_be_written_in_every_spelling():
    state = pomg.Sim(Ward()).state
    assert (state["ill"] == "yes").tolist() == [False, True, False]
    writes = [
        lambda label: state["health"].fill(label),
        lambda label: state["health"].put([0, 1, 2], label),
        lambda label: np.putmask(state["health"], [True] * 3, label),
        lambda label: np.copyto(state["health"], label),
    ]
    for write, label in zip(writes, "IRSI", strict=True):
        write(label)
        assert np.array_equal(state["health"], [label] * 3)
    state.create("beds", 2, use=["taken", "free"])
    state.spawn([-1], health="R")
    assert state["beds.use"].tolist() == [1, 0] and state["health"][3] == "R"
    for write in [*writes, lambda x: state.create("beds", 1, use=x)]:
        with pytest.raises(PomgError, match="Unknown option"):
            write("ill")


def test_pettingzoo_is_shown_the_employer_and_blanks_for_other_roles():
    env = Labor(n=22, rounds=3, entry=0)
    parallel_api_test(env, 30)
    env.reset(0)
    while env.agents:
        seen = env.step(env.decide())[0]["0"]
        assert seen in env.observation_space("0") and env.state() in env.state_space
    employer, seen = env.sim.state["employer"][0], seen["observation"]
    assert seen["employer.wage"] == env.sim.state["wage"][employer] and seen["own.wage"] == 0


def test_the_leak_check_looks_through_references():
    class Indiscreet(Labor):
        @shown(Number(), roles=["firm"])
        @each
        def savings(self, world, me):
            return sum(worker.cash for worker in world.whose("employer", me))

    def leaks(env):
        case = pomg.testing.variants.Case(env, {"n": 8, "rounds": 2})
        pomg.testing.leaks.leaks(case)

    leaks(Labor())
    with pytest.raises(pomg.testing.probes.Broken, match=r"savings.* others' 'cash'"):
        leaks(Indiscreet())


@pytest.mark.slow
def test_a_budget_constraint_makes_random_traders_efficient():
    def efficiency(**settings):
        runs = (pomg.run(Auction, seed=seed, rounds=300, **settings) for seed in range(5))
        return np.mean([sim.outcomes["efficiency"] for sim in runs])

    assert efficiency() > 0.95 > efficiency(**{"policy.budget": False})


def test_a_record_holds_ids_and_gaps_and_replays(tmp_path):
    env = Labor(n=22, rounds=8, entry=0.05, fixed_cost=6)
    with pomg.io.recording(env, tmp_path / "labor", detail="everything") as recorder:
        sim = recorder.sim.play()
    record = pomg.io.open_record(tmp_path / "labor")
    assert sim.state.departed and sim.state.size() > 22 and record.replay()
    assert record.at(4).fork().play().digest == sim.digest
    for table in record.agents, record.table("states"), record.table("observations"):
        workers, firms = table[table["role"] == "worker"], table[table["role"] == "firm"]
        employers = set(workers["employer"].dropna())
        assert employers and employers <= set(sim.agents.query("role == 'firm'")["id"])
        assert workers["vacancies"].isna().all() and firms["employer"].isna().all()

    with pomg.io.recording(Auction(rounds=3), tmp_path / "auction") as recorder:
        recorder.sim.play()
    bidders = set(pomg.io.open_record(tmp_path / "auction").table("bids")["trader"])
    assert bidders and bidders <= set("012345")


def test_a_run_can_start_empty():
    class Arrivals(pomg.Env):
        roles, rounds, undefined = {"young": 0}, 3, ("age",)
        columns = {"age": own(Number())}

        @stage
        def arrive(self, state, rng):
            state.spawn([-1, -1], role="young")

        @stage
        def grow(self, world, me, rng):
            me.age += 1

        def measure(self, state):
            return {"age": state["age"].mean() if state.size() else np.nan}

    assert pomg.run(Arrivals).measures["age"].fillna(-1).tolist() == [-1, 1, 1.5, 2]


def test_those_whose_role_lacks_a_column_are_in_none_of_its_groups(either_way):
    class Shops(pomg.Env):
        roles, rounds, exposure = {"buyer": 3, "shop": 3}, 1, "groups:column=size"
        columns = {"size": shown(Choice("small", "big"), roles=["shop"]), "peers": own(Number())}

        def initial(self, ids, rng):
            return {"size": ids == 5}

        @stage
        def count(self, world, me, rng):
            me.peers = len(world.alike(me, "size"))

    state, peers = pomg.run(Shops).state, [0, 0, 0, 1, 1, 0]
    assert state["peers"].tolist() == state.alike(state.everyone, "size").count.tolist() == peers
    closed = pomg.run(Shops, events="leave:who=(community:column=size,value=small)")
    assert list(closed.table("agents").index) == ["0", "1", "2", "5"]


class Stocked(pomg.Env):
    roles, rounds, network = {"worker": 3, "firm": 2}, 2, "complete"
    columns = {"stock": shown(Number(0, integer=True), roles=["firm"]), "seen": own(Number())}

    def initial(self, ids, rng):
        return {"stock": 10}

    @stage(roles=["worker"], actions={"value": Number()})
    def look(self, world, me, action, rng):
        me.seen = action.value


def test_a_condition_skips_those_who_lack_the_column():
    shortage = pomg.Event(when=lambda state: state["stock"].mean() < 5, set={"exposure": "nobody"})
    assert not pomg.run(Stocked, lambda obs, rng: {"value": 0}, events=shortage).fired


@pytest.mark.parametrize("exposure", ["delay", "noise:sd=0,flip=1"])
def test_an_altered_feed_keeps_to_the_roles(either_way, exposure):
    @each
    def of_firms(me, feed, rng):
        return {"value": min(other.stock for other in feed if other.role == "firm")}

    @each
    def of_anyone(me, feed, rng):
        return {"value": min(other.stock for other in feed)}

    assert pomg.run(Stocked, of_firms, exposure=exposure).state["seen"][0] == 10
    with pytest.raises(PomgError, match="has no column 'stock'"):
        pomg.run(Stocked, of_anyone, exposure=exposure)


def test_a_newcomer_has_the_attributes_of_its_own_role():
    def people(ids, rng):
        return {"age": [30, 31, 32, 1, 2]}

    sim = pomg.run(Stocked, lambda obs, rng: {"value": 0}, population=people, events="join:k=30")
    assert sim.agents.groupby("role", observed=True)["age"].agg(set).to_dict() == {
        "worker": {30, 31, 32},
        "firm": {1, 2},
    }


def test_the_first_arrival_in_an_empty_world_leaves_the_world_as_it_is():
    class Clock(pomg.Env):
        n, rounds, network = 0, 4, "empty"
        columns = {"world.time": shown(Number())}

        def initial(self, ids, rng):
            return {"world.time": 0}

        @stage
        def tick(self, state, rng):
            state["world.time"] += 1
            if state.round == 3:
                state.spawn([-1])

    assert pomg.run(Clock).state["world.time"] == 4
