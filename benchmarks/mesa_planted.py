"""Mesa models in which the order plays no part, in each style. None may be called sensitive.

    python benchmarks/mesa_planted.py

They run under any Mesa. In each, `total` grows by 12 in a step, plus noise that no agent draws.
"""

import warnings

import mesa

import pomg

OLD = int(mesa.__version__[0]) < 3
SIZE = 12


class Person(mesa.Agent):
    def __init__(self, model, number):
        super().__init__(*([f"person {number}"] if OLD else []), model)
        self.number, self.cash, self.earned, self.payee, self.pledge = number, 0, 0, None, 0
        self.unique_id = f"person {number}"  # so that the tenth sorts before the second

    def step(self):
        self.model.log.append(self.number)
        self.earned += 1

    def clear(self):
        self.earned = 0

    def bank(self):
        self.model.paid += self.earned

    def choose(self):
        self.payee = self.random.choice(self.model.people)
        self.cash -= 1

    def pay(self):
        self.payee.cash += 2
        self.payee = None

    def promise(self):
        self.pledge = self.number % 3
        self.cash -= self.pledge

    def meet(self, other):
        self.cash += other is not self

    def offer(self):
        self.model.offers[self.number] = 1


class TwoPhase(Person):
    step, advance = Person.choose, Person.pay


class Town(mesa.Model):
    """`turns` gives what a step adds to the total."""

    person, activates = Person, None

    def __init__(self):
        super().__init__()
        self.people = [self.person(self, number) for number in range(SIZE)]
        self.log, self.offers, self.paid = [], {}, 0
        self.total = self.random.random()
        self.prepare()

    def prepare(self):
        pass

    def step(self):
        before = self.wealth()
        self.turns()
        self.total += self.wealth() - before

    def wealth(self):
        return self.paid + sum(person.cash for person in self.people)


class PlainLoop(Town):
    activates = "step"

    def turns(self):
        for person in self.people:
            person.clear()
        for person in self.people:
            person.step()
        for person in self.people:
            person.bank()


class EveryLoop(PlainLoop):
    activates = "for"


class LoopByKey(Town):
    activates = "step"

    def turns(self):
        for at in range(SIZE):
            person = self.people[at]
            person.step()
        self.paid = len(self.log)


class TwoLoops(Town):
    activates = ["choose", "pay"]

    def turns(self):
        for person in self.people:
            person.choose()
        for person in self.people:
            person.pay()


class ByStageName(Town):
    activates = "for"

    def turns(self):
        for stage in ("choose", "pay"):
            for person in self.people:
                getattr(person, stage)()


class TidiedUp(Town):
    def turns(self):
        self.agents.do("clear")
        self.agents.shuffle().do("step")
        self.agents.do("bank")


class TidiedAtRandom(Town):
    def turns(self):
        self.agents.shuffle().do("clear")
        self.agents.shuffle().do("step")
        self.agents.shuffle().do("bank")


class OnlyTidied(Town):
    def turns(self):
        self.agents.do("clear")
        for person in self.agents:
            person.earned += 1
        self.agents.do("bank")


class StepThenAdvance(Town):
    person = TwoPhase

    def turns(self):
        self.agents.do("step")
        self.agents.do("advance")


class NamedHalf(StepThenAdvance):
    activates = "step"


class ChooseThenPay(Town):
    def turns(self):
        self.agents.shuffle().do("choose")
        self.agents.do("pay")


class TwoFunctions(Town):
    def turns(self):
        self.agents.shuffle().do(lambda person: person.choose())
        self.agents.shuffle().do(lambda person: person.pay())


class PaidByTheModel(Town):
    def turns(self):
        for person in self.agents.shuffle():
            person.promise()
        self.paid += SIZE + sum(person.pledge for person in self.people)


class OrderBook(Town):
    def turns(self):
        self.agents.shuffle().do("offer")
        self.paid += sum(self.offers.values())
        self.offers.clear()


class Lottery(Town):
    """Under a fixed order the same four would win each time, and under draws some twice."""

    def turns(self):
        self.agents.shuffle().do("step")
        winners = [person for person in self.agents.shuffle()][:4]  # noqa: C416
        for person in self.agents.shuffle():
            if len(winners) == 8:
                break
            winners.append(person)
        self.paid += 3 * len({*winners[4:]})


class Paired(Town):
    """Under draws, some would meet themselves."""

    def turns(self):
        before = None
        for person in self.agents.shuffle():
            person.meet(before)
            before = person


class Scheduled(Town):
    def prepare(self):
        self.schedule = self.scheduler()
        for person in self.people:
            self.schedule.add(person)

    def scheduler(self):
        return mesa.time.RandomActivation(self)

    def turns(self):
        self.schedule.step()
        self.paid = len(self.log)


class ByType(Scheduled):
    def scheduler(self):
        return mesa.time.RandomActivationByType(self)


class Simultaneous(Scheduled):
    person = TwoPhase

    def scheduler(self):
        return mesa.time.SimultaneousActivation(self)


class Staged(Scheduled):
    def scheduler(self):
        return mesa.time.StagedActivation(self, stage_list=["choose", "pay"], shuffle=True)


MODELS = [PlainLoop, EveryLoop, LoopByKey, TwoLoops, ByStageName]
if hasattr(mesa.Model, "agents"):
    MODELS += [TidiedUp, TidiedAtRandom, OnlyTidied, StepThenAdvance, NamedHalf, ChooseThenPay]
    MODELS += [PaidByTheModel, OrderBook, Lottery, Paired]
if not mesa.__version__.startswith(("2.1", "2.2")):
    MODELS += [TwoFunctions]
if OLD:
    MODELS += [Scheduled, ByType, Simultaneous, Staged]

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"Mesa {mesa.__version__}")
    for model in MODELS:
        keys = {"rounds": 4, "outcome": "total", "margin": 0.5, "activates": model.activates}
        keys |= {"seeds": 20, "controls": False, "checks": False}
        audit = pomg.audit.run(model, **keys, workers=0, progress=False)
        print(f"{model.__name__:16} {audit.analyses[0].sensitivity}")
