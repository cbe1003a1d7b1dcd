"""Mesa models of our own, under whichever Mesa is installed. `make test` runs them under two."""

import linecache
import pickle
import tomllib

import cloudpickle
import mesa
import numpy as np
import pytest

import pomg
from benchmarks import mesa_planted as planted
from benchmarks.mesa_planted import OLD, SIZE, Person, Town
from pomg.audit.design.foreign import foreign
from pomg.audit.design.foreign.order import ORDERS
from pomg.audit.design.foreign.versions import installed
from pomg.audit.design.plan import player_of
from pomg.audit.design.player import Ask
from pomg.kernel.config.errors import PomgError

pytestmark = pytest.mark.filterwarnings("ignore")
NUMBERS = list(range(SIZE))
with_sets = pytest.mark.skipif(installed() < (2, 2), reason="no agent sets")
with_schedulers = pytest.mark.skipif(not OLD, reason="no schedulers")


def played(code, measures=(), **settings):
    settings = {"activates": getattr(code, "activates", None), **settings}
    return player_of(code, settings).measuring(measures).play(3, Ask())


def logged(code, order, rounds=60, **settings):
    log = played(code, rounds=rounds, scheduler=order, **settings).final.model.log
    return np.reshape(log, (-1, SIZE))


def seeded(seed):
    return {"seed" if installed() < (4, 0) else "rng": seed}


@pytest.mark.parametrize("code", planted.MODELS)
def test_no_order_moves_a_model_in_which_order_plays_no_part(code):
    for order in ORDERS:
        run = played(code, rounds=8, scheduler=order)
        assert np.diff(run.final.measures["total"]) == pytest.approx([SIZE] * 8), order
        did_nothing = code in (planted.OnlyTidied, planted.Paired) and order != "as-written"
        assert bool(run.facts["warnings"]) == did_nothing


class OverASet(Town):
    activates = "for"

    def turns(self):
        for _, person in enumerate(self.agents):
            person.step()


def take_turns(people):
    for person in people:
        if person.number >= 0:
            person.step()


class InAHelper(Town):
    activates = f"test_mesa.py:{take_turns.__code__.co_firstlineno + 1}"

    def turns(self):
        order = list(self.people)
        self.random.shuffle(order)
        take_turns(order)


class ByBreed(mesa.time.BaseScheduler if OLD else object):
    def step(self):
        breed = {agent.unique_id: agent for agent in self.agents}
        keys = list(breed)
        self.model.random.shuffle(keys)
        for key in keys:
            breed[key].step()


class OwnScheduler(planted.Scheduled):
    def scheduler(self):
        return ByBreed(self)


class InPlace(Town):
    def turns(self):
        self.agents.shuffle(inplace=True).do(Person.step)
        self.agents.do("bank")


@pytest.mark.parametrize(
    "code",
    [
        planted.PlainLoop,
        planted.LoopByKey,
        InAHelper,
        *(pytest.param(code, marks=with_sets) for code in (planted.TidiedUp, OverASet, InPlace)),
        *(
            pytest.param(code, marks=with_schedulers)
            for code in (planted.Scheduled, planted.ByType, OwnScheduler)
        ),
    ],
)
def test_each_order_is_what_it_says(code):
    assert (logged(code, "fixed-order") == NUMBERS).all()
    shuffled = logged(code, "shuffled")
    assert (np.sort(shuffled) == NUMBERS).all()
    assert len({*map(tuple, shuffled)}) == 60
    acted = np.mean([len({*step}) for step in logged(code, "random")])
    assert acted == pytest.approx(SIZE * (1 - (1 - 1 / SIZE) ** SIZE), abs=0.5)


class FirstComeFirstServed(Town):
    def turns(self):
        stock = 3
        for person in self.people:
            person.cash += stock > 0
            stock -= 1
        self.richest = max(person.cash for person in self.people)


def test_a_plain_loop_is_pointed_out_and_once_named_shows_a_real_dependence():
    keys = {"rounds": 10, "outcome": "richest", "margin": 1, "workers": 0, "progress": False}
    keys |= {"seeds": 10, "controls": False}
    place = f"test_mesa.py:{FirstComeFirstServed.turns.__code__.co_firstlineno + 2}"
    (warning,) = played(FirstComeFirstServed, rounds=2, scheduler="random").facts["warnings"]
    assert "The factor scheduler did nothing" in warning
    assert f'activates = ["{place}"]' in warning
    audit = pomg.audit.run(FirstComeFirstServed, activates=[place], **keys)
    assert audit.analyses[0].sensitivity == "sensitive"


def test_a_name_in_activates_that_is_never_reached_is_told():
    run = played(planted.PlainLoop, rounds=2, scheduler="shuffled", activates=["step", "stpe"])
    assert "names stpe" in run.facts["warnings"][0]


def test_each_call_is_listed_with_its_line():
    first = planted.PlainLoop.turns.__code__.co_firstlineno
    assert played(planted.PlainLoop, rounds=2, scheduler="random").facts["calls"] == [
        [f"mesa_planted.py:{first + 1}", "a loop that calls clear()", "left as written"],
        [f"mesa_planted.py:{first + 3}", "a loop that calls step()", "reordered"],
        [f"mesa_planted.py:{first + 5}", "a loop that calls bank()", "left as written"],
    ]


class Logged(Person):
    advance = Person.step


@pytest.mark.parametrize("base", [planted.StepThenAdvance, planted.Simultaneous])
@pytest.mark.parametrize("order", ["shuffled", "random"])
def test_both_phases_get_the_same_order_with_each_agent_once(base, order):
    if base not in planted.MODELS:
        pytest.skip("not in this Mesa")
    log = logged(type("Model", (base,), {"person": Logged}), order, rounds=5)
    assert (log[::2] == log[1::2]).all()
    assert (np.sort(log) == NUMBERS).all()
    assert len({*map(tuple, log)}) == 5


class Mortal(Person):
    def step(self):
        self.model.log.append(self.number)
        self.model.people.remove(self)


class Dying(Town):
    person, activates = Mortal, "step"

    def turns(self):
        for person in self.people[:]:
            person.step()


class Growing(Town):
    activates = "step"

    def turns(self):
        for person in self.people:
            person.step()
            if len(self.people) == SIZE:
                self.people.append(Person(self, SIZE))


def test_a_loop_over_a_list_minds_who_leaves_and_who_joins():
    assert sorted(played(Dying, rounds=40, scheduler="random").final.model.log) == NUMBERS
    log = played(Growing, rounds=1, scheduler="shuffled").final.model.log
    assert (sorted(log[:-1]), log[-1]) == (NUMBERS, SIZE)


def test_a_run_leaves_the_models_code_as_it_was():
    before = planted.PlainLoop.turns.__code__, dict(vars(mesa.Agent))
    played(planted.PlainLoop, rounds=1, scheduler="random")
    assert (planted.PlainLoop.turns.__code__, dict(vars(mesa.Agent))) == before


def test_a_notebooks_loop_is_reordered_where_its_source_is_not_known(monkeypatch):
    text = (
        "import math\n"
        "class Mine(Town):\n"
        "    def turns(self):\n"
        "        for person in self.people:\n"
        "            person.step(); math.sqrt(2)\n"
    )
    monkeypatch.setitem(linecache.cache, "<cell>", (0, None, text.splitlines(True), "<cell>"))
    cell = {"__name__": "__main__", "Town": Town}
    for statement in ("import math", text.replace("import math", "")):
        exec(compile(statement, "<cell>", "exec"), cell)
    settings = {"rounds": 1, "scheduler": "shuffled", "activates": "step"}
    sent = cloudpickle.dumps(player_of(cell["Mine"], settings))
    del linecache.cache["<cell>"]
    run = pickle.loads(sent).play(0, Ask())
    assert sorted(run.final.model.log) == NUMBERS != run.final.model.log
    assert run.facts["calls"][0][0] == "<cell>:4"


class Clinic(mesa.Model):
    """Five cases a step, with a reporter that resets, one that counts and one that draws."""

    def __init__(self, at_start=False, **seed):
        super().__init__(**seed)
        self.year, self.cases, self.counted, self.looks = 2020, 0, 0, []
        self.data = mesa.DataCollector(
            {"year": "year", "cases": "cases", "new": self.new, "looks": self.look}
        )
        if at_start:
            self.data.collect(self)

    def new(self):
        new, self.counted = self.cases - self.counted, self.cases
        return new

    def look(self):
        self.looks = [*self.looks, self.random.random()]
        return self.looks[-1]

    def work(self):
        self.cases += 5


class First(Clinic):
    def step(self):
        self.data.collect(self)
        self.year += 1
        self.work()


class Last(Clinic):
    def step(self):
        self.year += 1
        self.work()
        self.data.collect(self)


class Between(Clinic):
    def step(self):
        self.year += 1
        self.data.collect(self)
        self.work()


class Inherited(First):
    def step(self):
        super().step()


class Sparse(Clinic):
    def step(self):
        self.year += 1
        self.work()
        if self.year % 2:
            self.data.collect(self)


@pytest.mark.parametrize("at_start", [False, True])
@pytest.mark.parametrize("code", [First, Last, Between, Inherited, Sparse])
def test_as_written_is_a_plain_run_with_each_rounds_values_after_its_step(code, at_start):
    plain = code(at_start, **seeded(3))
    for _ in range(4):
        plain.step()
    run = played(code, rounds=4, at_start=at_start).final
    assert run.model.data.model_vars == plain.data.model_vars
    assert (run.model.looks, run.model.counted) == (plain.looks, plain.counted)
    assert run.model.random.getstate() == plain.random.getstate()
    assert run.measures["cases"].tolist() == [0, 5, 10, 15, 20]
    assert run.measures["year"].tolist() == [2020, 2021, 2022, 2023, 2024]
    if code is Last:  # some versions call a reporter twice at first, to check it
        assert run.measures["new"].tolist()[1:] == plain.data.model_vars["new"][-4:]
    elif code is not Sparse:
        assert run.measures["new"].tolist() == [0, 5, 5, 5, 5]


def test_agents_and_steps_are_outcomes_in_every_version():
    code = planted.Scheduled if OLD else planted.TidiedUp
    outcomes = {"steps": {}, "top": {"column": "number", "statistic": "max"}}
    keys = {"rounds": 3, "seeds": 2, "factors": {}, "controls": False, "checks": False}
    runs = pomg.audit.run(code, outcomes=outcomes, **keys, workers=0, progress=False).runs
    assert runs[["steps", "top"]].to_numpy().tolist() == [[3, SIZE - 1]] * 2


MODEL = """import mesa
{top}
class Mine(mesa.Model):
    def __init__(self, seed=None):
        super().__init__({seed})
        {start}
"""
WITH_ID = "class A(mesa.Agent):\n    def __init__(self, unique_id, model):\n        {}"
OTHER_VERSIONS = [
    ((3, 1), (9, 0), "from mesa.time import RandomActivation", "", "", "mesa==2.4.0"),
    ((3, 1), (9, 0), "", "seed=seed", "mesa.time.BaseScheduler(self)", "mesa==2.4.0"),
    (
        (3, 0),
        (9, 0),
        WITH_ID.format("super().__init__(unique_id, model)"),
        "",
        "A(1, self)",
        "mesa==2.4.0",
    ),
    ((3, 0), (9, 0), "", "", "self.agents = []", "mesa==2.1.5"),
    ((2, 1), (2, 4), "", "", "mesa.Agent(self)", "mesa>=3,<4"),
    ((2, 1), (2, 4), "", "", "mesa.Agent.create_agents(self, 3)", "mesa>=3,<4"),
    ((2, 1), (3, 1), "import mesa.discrete_space", "", "", "mesa>=3.2,<4"),
    ((2, 1), (3, 4), "from mesa.experimental.scenarios import Scenario", "", "", "mesa>=3.5"),
    ((4, 0), (9, 0), "", "seed=seed", "", "mesa>=3,<4"),
    ((4, 0), (9, 0), "from mesa.space import MultiGrid", "", "", "mesa>=3,<4"),
    ((2, 1), (3, 9), "from mesa.space import Grid", "", "", "Mesa 2.1 or later"),
]


@pytest.mark.parametrize(
    ("top", "seed", "start", "remedy"),
    [case[2:] for case in OTHER_VERSIONS if case[0] <= installed() <= case[1]],
)
def test_code_for_another_mesa_is_told_which_to_install(tmp_path, top, seed, start, remedy):
    (tmp_path / "m.py").write_text(MODEL.format(top=top, seed=seed, start=start))
    with pytest.raises(PomgError, match="This is code for Mesa") as refusal:
        played(f"mesa:{tmp_path}/m.py:Mine", rounds=1)
    assert remedy in refusal.value.remedy


def test_an_ordinary_mistake_is_not_blamed_on_the_version(tmp_path):
    top = "# ported from mesa.time's RandomActivation, with next_id and create_agents"
    (tmp_path / "m.py").write_text(MODEL.format(top=top, seed="", start="self.welth"))
    with pytest.raises(AttributeError, match="welth"):
        played(f"mesa:{tmp_path}/m.py:Mine", rounds=1)


FOUND = '''import random
import mesa

class Person:
    def __init__(self):
        self.cash = 0

    def work(self, wage):
        self.cash += wage * random.random()

class Mine(mesa.Model):
    """People work."""

    def __init__(self, n, wage=1.5, level=2):
        super().__init__()
        self.people = [Person() for _ in range(n)]
        self.data = mesa.DataCollector({"Total cash": lambda m: sum(p.cash for p in m.people)})

    def step(self):
        for person in self.people:
            person.work(2)
        self.data.collect(self)
'''


def test_the_overview_lists_what_was_found_and_its_study_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.py").write_text(FOUND)
    player = foreign("mesa:model.py:Mine")
    bare = player.overview()
    for part in ("People work.", "no default", "wage   1.5", "Total cash", "model.py:20", "# n ="):
        assert part in bare
    study = player.changed({"n": 4, "level": 3, "rounds": 2}).overview().rpartition(".toml")[2]
    assert tomllib.loads(study) == {
        "scenario": "mesa:model.py:Mine",
        "rounds": 2,
        "seeds": 20,
        "outcome": "Total cash",
        "seed_globals": True,
        "activates": ["work"],
        "n": 4,
        "settings": {"level": 3},
    }
    (tmp_path / "study.toml").write_text(study)
    audit = pomg.audit.run("study.toml", seeds=2, controls=False, workers=0, progress=False)
    assert (len(audit.failed), audit.analyses[0].withheld or None) == (0, None)
