"""A `Choice` is a truth value or a number only where that cannot mislead."""

import linecache
import math
from collections import Counter

import numpy as np
import pytest

import pomg
from pomg import Choice, Number, PomgError, each, shown
from pomg.audit.design.outcomes import Summary
from pomg.io import open_record, recording
from tests.kernel.test_each import agree, compiled, plain

TRUTH, NUMBER = "used as a truth value", "used as a number"
COLUMNS = {
    "health": Choice("well", "ill", "immune"),
    "safe": Choice("yes", "no"),
    "employed": Choice("working", "jobless"),
    "sharing": Choice("no", "yes"),
}
START = {"health": [0, 0, 1, 2], "safe": [0, 0, 0, 1], "employed": [0, 0, 0, 1]}


def game(kinds=COLUMNS, start=START | {"sharing": [0, 1, 1, 1]}, **members):
    columns = {"out": Number(), "whole": Number(integer=True), **kinds}
    usual = {
        "n": 4,
        "rounds": 1,
        "network": "complete",
        "columns": {name: shown(kind) for name, kind in columns.items()},
        "initial": lambda self, ids, rng: start,
        "transition": lambda self, state, ids, actions, rng: None,
    }
    return type("Game", (pomg.Env,), usual | members)()


def for_one(code):
    """The compiler reads a rule's source, so this puts it where a traceback would find it."""
    text, names = f"def transition(self, world, me, action, rng):\n    {code}\n", {"math": math}
    linecache.cache[f"<{code}>"] = (0, None, text.splitlines(True), f"<{code}>")
    exec(compile(text, f"<{code}>", "exec"), names)
    return game(transition=each(names["transition"]), scheduler="shuffled")


def cases(text):
    return [case.strip() for case in text.split(";")]


def on_arrays(code):
    state = pomg.Sim(game()).state
    names = {"np": np, "math": math, "state": state, "feed": state.neighbors(state.everyone)}
    return eval(code, names | {name: state[name] for name in COLUMNS})


def column(name, *labels):
    return pomg.Sim(game({name: Choice(*labels)}, {name: [0, 1, 1, 1]})).state[name]


@pytest.mark.parametrize(
    "case",
    [
        ("sold", "no", "yes"),
        ("sold", "False", "True"),
        ("light", "off", "on"),
        ("ok", "0", "1"),
        ("view", "innocent", "guilty"),
        ("status", "not joined", "joined"),
        ("status", "unemployed", "employed"),
        ("unemployed", "employed", "unemployed"),
        ("is_ill", "well", "ill"),
        ("cooperates", "defect", "cooperate"),
    ],
)
def test_labels_that_read_as_no_and_yes_are_truth_values(case):
    values = column(*case)
    assert [*map(bool, values)] == [False, True, True, True]
    assert np.count_nonzero(values) == values.sum() == np.equal(values, True).sum() == 3


@pytest.mark.parametrize(
    "case",
    [
        ("employed", "working", "jobless"),
        ("ill", "sick", "well"),
        ("alive", "living", "dead"),
        ("infected", "positive", "negative"),
        ("cooperates", "C", "D"),
        ("healthy", "no symptoms", "ill"),
        ("health", "sick", "healthy"),
        ("bar", "S", "N"),
        ("group", "1", "2"),
    ],
)
def test_two_other_labels_are_numbers_but_no_truth_values(case):
    values = column(*case)
    assert values.mean() == 0.75 and 0.5 * values[1] + values[0] == 0.5
    with pytest.raises(PomgError, match=f"{TRUTH}.*== '{case[1]}'"):
        bool(values[0])


@pytest.mark.parametrize(
    "case",
    [
        ("sold", "Yes ", "No "),
        ("ok", "1", "0"),
        ("ill", "ill", "well"),
        ("deed", "buy", "don't buy"),
        ("status", "employed", "unemployed"),
        ("unvaccinated", "not vaccinated", "vaccinated"),
    ],
)
def test_labels_that_read_as_yes_and_no_are_neither(case):
    values = column(*case)
    with pytest.raises(PomgError, match=TRUTH):
        values.any()
    with pytest.raises(PomgError, match=f'{NUMBER}.*== "?.{case[1]}'):
        values.mean()


@pytest.mark.parametrize("name", ["health", "safe", "employed"])
@pytest.mark.parametrize(
    "code",
    cases("""np.count_nonzero(X); np.flatnonzero(X); X.nonzero(); np.where(X); np.where(X, 1, 0);
    np.argwhere(X); X == True; X[0] != False; X.all(); ~X; X[0] & True; X.astype(bool);
    np.logical_xor(X, True); np.extract(X, state["out"]); feed.where(feed["X"])"""),
)
def test_a_truth_value_is_refused_on_arrays(code, name):
    with pytest.raises(PomgError, match=TRUTH):
        on_arrays(code.replace("X", name))


@pytest.mark.parametrize("name", ["health", "safe"])
@pytest.mark.parametrize(
    "code",
    cases("""X.mean(); X.sum(); -X; abs(X); X // 2; X % 2; X ^ 1; np.sqrt(X); np.clip(X, 0, 1);
    X.round(); np.dot(X, np.ones(4)); X.dot(np.ones(4)); np.corrcoef(X, np.arange(4)); np.cov(X);
    np.interp(X, [0, 2], [0, 1]); np.convolve(X, [1, 1]); np.average(np.ones(4), weights=X);
    np.bincount(np.arange(4), X); np.bincount(np.arange(4), weights=X); np.mean([x for x in X]);
    math.fsum(X); np.ones(4) * X[0]; sharing + X[0]; feed.sum("X"); feed.mean(feed["X"]);
    feed.sum_within("X", 0, 1); state.pay(np.arange(4), X); state.add("X", [0], 1)"""),
)
def test_a_number_is_refused_on_arrays(code, name):
    with pytest.raises(PomgError, match=NUMBER):
        on_arrays(code.replace("X", name))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("np.bincount(health, [1, 2, 3, 4])", [3, 3, 4]),
        ("np.unique(health, return_counts=True)[1]", [2, 1, 1]),
        ("np.isin(health, ['ill', 'immune'])", [0, 0, 1, 1]),
        ("np.array([5, 6, 7])[health]", [5, 5, 6, 7]),
        ("np.array([5, 6, 7])[health[3]]", 7),
        ("(health > 0) & (health < health[3])", [0, 0, 1, 0]),
        ("np.argsort(health[::-1], kind='stable')", [2, 3, 1, 0]),
        ("np.histogram(health, [0, 1, 3])[0]", [2, 2]),
        ("np.random.default_rng(0).permutation(health).max()", 2),
        ("np.add.at(counts := np.zeros(3), health, 1) or counts", [2, 1, 1]),
        ("[str(x) for x in sorted({*health})]", ["well", "ill", "immune"]),
        ("health.astype(int).mean()", 0.75),
        ("np.maximum(health, 1) == 'ill'", [1, 1, 1, 0]),
        ("np.minimum(health, 'ill') == 'ill'", [0, 0, 1, 1]),
        ("health >= 'ill'", [0, 0, 1, 1]),
        ("[x < 'immune' for x in health]", [1, 1, 1, 0]),
        ("[x > 'working' for x in employed]", [0, 0, 0, 1]),
        ("employed == (employed.mean() < 0.5)", [0, 0, 0, 1]),  # as in an earlier tutorial
    ],
)
def test_what_needs_no_number_works_on_arrays(code, expected):
    assert np.asarray(on_arrays(code)).tolist() == expected


def test_a_mask_sets_any_labels_but_those_that_read_as_yes_and_no():
    mask = np.arange(4) < 1
    state = pomg.Sim(game(start={"employed": mask, "health": mask})).state
    assert state["employed"].tolist() == state["health"].tolist() == [1, 0, 0, 0]
    asks = game(actions={"safe": COLUMNS["safe"]}, scheduler="synchronous")
    for slip in (
        lambda: pomg.Sim(game(start={"safe": mask})),
        lambda: state.__setitem__("safe", mask),
        lambda: state["safe"].__setitem__(0, True),
        lambda: pomg.run(asks, lambda obs, rng: {"safe": mask}),
    ):
        with pytest.raises(PomgError, match=TRUTH):
            slip()


def test_a_list_of_labels_is_an_action_and_a_column():
    def transition(self, state, ids, actions, rng):
        state["health"] = [*actions["health"]][::-1]

    env = game(actions={"health": COLUMNS["health"]}, transition=transition)
    sim = pomg.run(env, lambda obs, rng: {"health": [*obs["health"]]}, scheduler="synchronous")
    assert sim.state["health"].tolist() == [2, 1, 0, 0]


def test_what_a_generator_picks_keeps_its_labels():
    found = []

    def settle(self, state, rng):
        generator, health = rng.generator("mix"), state["health"]
        for picked in (
            generator.permutation(health),
            generator.permuted(health),
            generator.choice(health, 4, replace=False),
        ):
            found.append((picked == "well").sum())
        found.append(generator.choice(health[:2]) == "well")

    pomg.run(game(settle=settle))
    assert found == [2, 2, 2, True]


def test_pythons_errors_call_it_a_label():
    with pytest.raises(TypeError, match=r'concatenate str \(not "Label"\)'):
        on_arrays("'is ' + health[0]")


@pytest.mark.parametrize(
    ("measure", "expected"),
    [
        (lambda values: Counter(values[:3]), {"well": 2, "ill": 1, "immune": 0}),
        (lambda values: dict.fromkeys(np.unique(values), 5), {"well": 5, "ill": 5, "immune": 5}),
    ],
)
def test_labels_name_measures(measure, expected):
    env = game(measure=lambda self, state: measure(state["health"]))
    outcomes = pomg.run(env, events=[pomg.Event(when="immune > 9", set={"rounds": 2})]).outcomes
    assert outcomes == expected and {*map(type, outcomes)} == {str}


def test_a_label_is_the_reason_for_a_failure():
    state = pomg.Sim(game()).state
    state.fail([0], state["health"][2])
    assert [(type(reason), reason) for reason in state.failures] == [(str, "ill")]


# In tables


@pytest.fixture(scope="module", params=["agents", "table", "record"])
def table(request, tmp_path_factory):
    env = game(start=START | {"sharing": [0, 1, 1, 1], "out": [1, 2, 3, 4]})
    if request.param == "record":
        folder = tmp_path_factory.mktemp("choices") / "run"
        with recording(env, folder) as recorder:
            recorder.sim.play()
        return open_record(folder).agents
    return pomg.run(env).agents if request.param == "agents" else pomg.run(env).table("agents")


def sharing_if_well(obs, rng):
    return {"share": obs["health"] == "well"}


def in_table(code, table, name):
    return eval(code, {"np": np, "table": table, "name": name, "X": table[name]})


@pytest.mark.parametrize(
    "code",
    cases("""X.astype(bool); [bool(x) for x in X]; np.where(X, 1, 0); X.apply(bool); X == True;
    ~~X; X & (table.out > 0); [bool(row[name]) for _, row in table.iterrows()];
    table.groupby("out")[name].any()"""),
)
def test_a_column_of_a_table_is_a_truth_value_where_a_label_is(table, code):
    assert list(in_table(code, table, "sharing")) == [False, True, True, True]
    for name in ("health", "safe", "employed"):
        with pytest.raises(PomgError, match=TRUTH):
            in_table(code, table, name)


@pytest.mark.parametrize(
    "code",
    cases("""X.sum(); 4 * X.mean(); 4 * np.mean(X); sum(X); 4 - (1 - X).sum(); (X * X).sum();
    (table.out * X > 0).sum(); table[[name]].sum()[name]; table.groupby("out")[name].mean().sum();
    np.asarray(X, float).sum()"""),
)
def test_a_column_of_a_table_is_a_number_where_a_label_is(table, code):
    assert in_table(code, table, "sharing") == 3 and in_table(code, table, "employed") == 1
    for name in ("health", "safe"):
        with pytest.raises(PomgError, match=NUMBER):
            in_table(code, table, name)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("X.astype(int)", [0, 0, 1, 2]),
        ("X > 0", [0, 0, 1, 1]),
        ("X >= 'immune'", [0, 0, 0, 1]),
        ("[x == 1 for x in X]", [0, 0, 1, 0]),
        ("X.map({0: 5, 1: 6, 2: 7})", [5, 5, 6, 7]),
        ("X.map({'well': 2, 'ill': 0, 'immune': 1}) == 2", [1, 1, 0, 0]),
        ("['is ' + x.upper() for x in X[2:]]", ["is ILL", "is IMMUNE"]),
        ("X[3:].cat.remove_unused_categories() == 2", [1]),
    ],
)
def test_a_column_of_a_table_has_texts_and_positions(table, code, expected):
    assert list(in_table(code, table, "health")) == expected


def test_a_recorded_action_is_a_choice_too(tmp_path):
    env = game(actions={"share": COLUMNS["sharing"]}, scheduler="synchronous")
    with recording(
        env.replace(policy=sharing_if_well), tmp_path / "run", detail="actions"
    ) as recorder:
        recorder.sim.play()
    assert open_record(tmp_path / "run").table("actions")["share"].astype(bool).sum() == 2


def test_an_outcome_of_three_labels_is_told_what_a_study_can_do():
    state = pomg.Sim(game()).state
    assert Summary("mean", "sharing", None)(state) == {"mean of sharing": 0.75}
    with pytest.raises(PomgError, match=r"from `measure`.*by = 'health'"):
        Summary("mean", "health", None)(state)


def test_a_gap_in_a_table_is_skipped_and_is_no_truth_value(table):
    sharing = table["sharing"].where(table["out"] < 3)
    assert sharing.mean() == 0.5 and not sharing[table["out"] != 2].any()
    with pytest.raises(PomgError, match="gaps"):
        sharing.astype(bool)


# For one agent


@pytest.mark.parametrize("play", [compiled, plain])
@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("me.out = 1 if me.employed else 0", TRUTH),
        ("me.out = not me.safe", TRUTH),
        ("me.out = me.employed == (me.out == 0)", TRUTH),
        ("me.out = me.employed & (me.out == 0)", TRUTH),
        ("me.safe = True", TRUTH),
        ("me.out = 100.0 * me.health", NUMBER),
        ("me.out = 0.5 + me.safe", NUMBER),
        ("me.out = me.sharing - me.health", NUMBER),
        ("me.out = -me.health", NUMBER),
        ("me.out = math.exp(me.health)", NUMBER),
        ("me.out = round(me.health)", NUMBER),
        ("me.out = me.health", NUMBER),
        ("world.pay(me, me.health)", NUMBER),
        ("me.out = sum(other.health for other in world.others(me))", NUMBER),
    ],
)
def test_what_could_mislead_is_refused_for_one_agent(play, code, cause):
    with pytest.raises(PomgError, match=cause):
        play(for_one(code))


def test_labels_order_by_position_for_one_agent():
    code = "me.out = (me.health >= 'ill') + 10 * ('working' < me.employed)"
    assert agree(for_one(code)).state["out"].tolist() == [0, 0, 1, 11]


def test_a_position_indexes_orders_and_is_stored_for_one_agent():
    code = """me.whole = me.health
    me.employed = me.health >= 1
    keyed = rng.uniform("luck", me.health) == rng.uniform("luck", int(me.health))
    worst = world.others(me).top(1, lambda other: other.health)[0].health
    me.out = (100, 200, 300)[me.health] + 10 * int(worst) + keyed + 0.5 * me.employed"""
    state = agree(for_one(code)).state
    assert state["out"].tolist() == [121, 121, 221.5, 311.5]
    assert state["whole"].tolist() == [0, 0, 1, 2]
