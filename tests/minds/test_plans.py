import numpy as np
import pytest

import pomg
from pomg.agents.memory import Memory
from pomg.agents.plans import Plans


def test_a_plan_is_kept_revised_or_replaced_as_its_context_moves():
    state = pomg.Sim(pomg.make("opinion", network="complete:n=3")).state
    rng, plans = pomg.Rng(state, state.everyone, "policy"), Plans(0.2, 0.5, horizon=2)
    mind = plans.initial(3, 1)
    plans.update(mind, np.zeros((3, 1)), np.tile([1.0, 0.0], (3, 1)), rng)
    other = np.tile([0.0, 1.0], (3, 1))
    plans.update(mind, np.array([[0.1], [0.4], [0.6]]), other, rng)
    assert mind["plan.goal"].tolist() == [0, 0, 1]
    assert mind["plan.commitment"].tolist() == [1, 0, 1]
    assert mind["plan.context"][:, 0] == pytest.approx([0, 0.2, 0.6])
    plans.update(mind, mind["plan.context"], other, rng)
    assert mind["plan.goal"].tolist() == [1, 1, 1]
    assert mind["plan.age"].tolist() == [0, 0, 1]


def test_a_narrow_query_recalls_by_the_first_values():
    memory = Memory(decay=0)
    mind = memory.initial(1, 2)
    for entry in ([0.0, 99.0], [1.0, 0.0]):
        memory.remember(mind, np.array([entry]), 0)
    assert memory.recall(mind, np.array([[0.1]]), 0, k=1).tolist() == [[1]]
