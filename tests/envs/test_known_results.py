"""Published and closed-form results. A random figure may miss by 3.5 standard errors."""

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from benchmarks import known_results as known


def near(values, expected, rounding=0.0):
    error = np.std(values, ddof=1) / np.sqrt(len(values))
    return abs(np.mean(values) - expected) <= 3.5 * error + rounding


def share_near(share, expected, trials):
    return abs(share - expected) <= 3.5 * np.sqrt(expected * (1 - expected) / trials)


def test_nowak_and_may_settle_near_0_318():
    # 12 log 2 - 8 is the paper's approximation, so it is held to two places.
    assert known.nowak_may(0) == pytest.approx(0.318, abs=0.01)


def test_one_defector_grows_the_kaleidoscope():
    assert known.kaleidoscope() == [9792, 9776, 9760, 9548, 7364]


def test_huberman_and_glance_lose_every_cooperator():
    sim = known.huberman_glance(0, rounds=400)
    assert sim.outcomes["cooperation"] == 0
    assert sim.completed > 30  # about 100, with a long tail


def test_huberman_and_glance_keep_cooperators_under_1_8():
    assert known.huberman_glance(0, 1.7, rounds=120).outcomes["cooperation"] > 0.5


@pytest.mark.parametrize(("scheduler", "wins"), [("random", 17 / 156), ("degree-weighted", 1 / 34)])
def test_a_voter_wins_with_its_share_of_degree_or_of_heads(scheduler, wins):
    assert share_near(known.voter(scheduler, 1500), wins, 1500)


def test_degroot_ends_at_the_mean_weighted_by_degree_plus_one():
    assert known.degroot_error() < 1e-12


def test_friedkin_and_johnsen_reach_their_closed_form():
    assert known.friedkin_johnsen_error() < 1e-12


def test_hegselmann_and_krause():
    assert known.hegselmann_krause(50, 0.2) == pytest.approx([0.3039, 0.6961], abs=5e-5)
    assert len(known.hegselmann_krause(100, 0.05)) == 9
    assert known.hegselmann_krause(100, 0.25) == pytest.approx([0.5])


@pytest.mark.parametrize(("epsilon", "camps"), [(0.2, 2.0), (0.15, 2.9), (0.1, 4.4), (0.05, 8.8)])
def test_deffuant_clusters(epsilon, camps):
    # Five whole numbers can agree by chance and so have no spread; a count that is one of two
    # neighboring numbers has a standard deviation of at most a half.
    counts = [known.deffuant(epsilon, seed) for seed in range(5)]
    spread = max(np.std(counts, ddof=1), 0.5)
    assert abs(np.mean(counts) - camps) <= 3.5 * spread / np.sqrt(5)


def test_sirbu_bias_gives_more_clusters_more_slowly():
    # The biased runs need thousands of rounds, so here they are counted before they have settled.
    plain, biased = ([known.sirbu(gamma, seed, 150) for seed in range(8)] for gamma in (0, 1.3))
    assert (mannwhitneyu(biased, plain, alternative="greater").pvalue < 0.05).all()


def test_granovetter_riot_hangs_on_one_threshold():
    assert (known.granovetter(1), known.granovetter(2)) == (100, 1)


def test_watts_cascades_at_mean_degree_3():
    reach = known.watts(3, 100)
    assert share_near((reach > 0.1).mean(), 0.88, 100)
    assert near(reach[reach > 0.1], 0.94, rounding=0.005)


@pytest.mark.parametrize(("degree", "inside"), [(0.8, False), (1.2, True), (5.5, True), (7, False)])
def test_watts_window(degree, inside):
    assert (known.watts(degree, 30) > 0.1).any() == inside


@pytest.mark.parametrize(("r0", "size"), [(1.5, 0.5828), (2, 0.7968), (3, 0.9405)])
def test_sir_final_size(r0, size):
    assert near(known.sir(r0, 800, 12), size)


def test_xie_tips_between_9_and_11_percent():
    assert known.xie(0.09) < 0.5
    assert known.xie(0.11) == 1


def test_xie_tips_one_conversation_at_a_time_too():
    small = {"n": 200, "scheduler": "random", "rounds": 80}
    assert known.xie(0.05, **small) < 0.5
    assert known.xie(0.15, **small) == 1
