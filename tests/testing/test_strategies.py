from hypothesis import find, given
from hypothesis import strategies as st

import pomg
from pomg import testing
from tests.adapters.worlds import Village
from tests.kernel.scenarios import Market, Rumor


@given(testing.networks(max_agents=5), testing.schedulers(), st.data())
def test_drawn_actions_are_legal(network, scheduler, data):
    sim = pomg.Sim(Village(network=network, scheduler=scheduler, rounds=2))
    while (obs := sim.observe()) is not None:
        sim.step(data.draw(testing.actions(obs)))
    assert sim.completed == 2 and sim.failures == {}


def test_networks_shrink_to_the_least_that_shows_a_thing():
    hub = find(testing.networks(directed=True), lambda network: network.graph.degree.max() == 2)
    assert len(hub.ids) == 3 and hub.graph.directed


def test_the_shelf_is_drawn_from():
    assert find(testing.exposures(), lambda name: name.startswith("del")) == "delay"
    assert find(testing.schedulers(), lambda name: name.startswith("bur")) == "bursty"


@given(testing.cases(Market, keep=["scheduler", "network"]))
def test_what_is_kept_is_not_varied(case):
    assert case.changes.keys() <= {"n", "exposure", "policy", "rounds"}
    assert case.start().state.size() <= 12


def test_small_leaves_a_scenario_its_own_world():
    assert testing.small("spatial-dilemma").n == 16  # a lattice is a square
    assert testing.small(Rumor, network="karate") == Rumor(network="karate")
