import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pomg import PomgError
from pomg.agents.personality import Traits

ANY = st.floats() | st.sampled_from([1e308, -1e308, 1.0, -1.0])


def mind_at(start):
    start = np.array([start], float)
    return {"traits": start, "traits.first": start.copy(), "interactions": np.zeros(1, int)}


def pushed(traits, gradients, start=(0.0,) * 5):
    """The traits before each interaction, and after the last."""
    mind = mind_at(start)
    path = [mind["traits"][0]]
    for gradient in gradients:
        traits.update(mind, np.array([gradient], float))
        path.append(mind["traits"][0])
    return np.array(path)


def excess(path):
    """By how much the worst stretch of k interactions passes the paper's bound."""
    return max(
        np.linalg.norm(path[k:] - path[:-k], axis=1).max() - (0.08 * math.log(k) + 0.12)
        for k in range(1, len(path))
    )


@given(
    runs=st.lists(st.tuples(st.tuples(*[ANY] * 5), st.integers(1, 40)), min_size=1, max_size=5),
    limit=st.floats(1e-3, 1e3),
    pace=st.floats(0, 0.08) | st.just(0.08),
    slack=st.floats(1e-9, 3),
    start=st.tuples(*[st.floats(0, 1)] * 5),
)
def test_hostile_feedback_never_passes_the_bound(runs, limit, pace, slack, start):
    traits = Traits(alpha=pace / limit, limit=limit, tau=pace / 0.12 + slack)
    path = pushed(traits, [gradient for gradient, times in runs for _ in range(times)], start)
    assert excess(path) <= 1e-9 and ((path >= 0) & (path <= 1)).all()


def test_a_steady_push_follows_the_harmonic_series_and_stays_within_the_bound():
    path = pushed(Traits(), [(1e300,) * 5] * 4000)
    assert np.linalg.norm(path[-1]) == pytest.approx(0.08 * (math.log(4000) + 0.5772), abs=1e-4)
    assert excess(pushed(Traits(tau=2 / 3), [(9,) * 5] * 500)) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("settings", [{"alpha": 0.1}, {"limit": 1.5}, {"tau": 0.6}])
def test_what_is_refused_would_break_the_bound(settings):
    with pytest.raises(PomgError, match="bounded=false"):
        Traits(**settings)
    assert excess(pushed(Traits(**settings, bounded=False), [(9,) * 5] * 200)) > 0


def test_a_short_gradient_is_kept_and_only_interactions_count():
    mind = mind_at([0.5, 0.5])
    Traits().update(mind, np.array([[0.3, -0.4]]), np.array([False]))
    Traits().update(mind, np.array([[0.3, -0.4]]))
    assert mind["traits"][0] == pytest.approx([0.524, 0.468])
    assert Traits().drift(mind) == pytest.approx([0.04])
