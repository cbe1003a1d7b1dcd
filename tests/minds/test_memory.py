import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pomg.agents.emotion import Emotion, in_words
from pomg.agents.memory import Memory


def test_entries_pass_through_the_three_tiers():
    memory = Memory(active=2, cache=1, long_term=2, merge=0.5, decay=0)
    mind = memory.initial(1, 1, text=True)
    for now, value in enumerate([0.0, 0.2, 5.0, 6.0, 7.0, 8.0]):
        memory.remember(mind, np.array([[value]]), now, [f"saw {value}"])
    assert mind["memory.vector"][0, :, 0] == pytest.approx([8, 7, 6, 0.1, 5])
    assert mind["memory.weight"][0].tolist() == [1, 1, 1, 2, 1]
    slots = memory.recall(mind, np.array([[7.9]]), 6, k=2, skip=1)
    assert memory.texts(mind, slots) == [["saw 7.0", "saw 6.0"]]


def test_attention_is_a_softmax_of_nearness_and_recency():
    memory = Memory(sharpness=1, decay=0.5)
    mind = memory.initial(2, 1)
    memory.remember(mind, np.array([[1.0], [9.0]]), 0, weight=[1, 0])
    memory.remember(mind, np.array([[0.0], [9.0]]), 2, weight=[1, 0])
    older = np.exp(-2) / (1 + np.exp(-2))
    assert memory.gist(mind, np.zeros((2, 1)), 2)[:, 0] == pytest.approx([older, 0])
    assert memory.recall(mind, np.zeros((2, 1)), 2, k=3).tolist() == [[0, 1, -1], [-1, -1, -1]]


@given(st.integers(1, 3), st.integers(0, 3), st.integers(1, 3), st.integers(0, 999))
def test_memory_is_capped_loses_no_weight_and_ignores_the_batch(active, cache, long_term, seed):
    memory, rng = Memory(active, cache, long_term), np.random.default_rng(seed)
    everyone, alone, total = memory.initial(5, 3), memory.initial(1, 3), np.zeros(5)
    for now in range(20):
        vector, weight = rng.random((5, 3)), rng.integers(0, 3, 5)
        memory.remember(everyone, vector, now, weight=weight)
        memory.remember(alone, vector[2:3], now, weight=weight[2:3])
        total += weight
    assert memory.size(everyone).max() <= active + cache + long_term
    assert (everyone["memory.weight"].sum(axis=1) == total).all()
    assert (memory.gist(everyone, vector, 20)[2] == memory.gist(alone, vector[2:3], 20)).all()


def test_emotion_follows_the_update_and_reads_as_words():
    after = Emotion(decay=0.5, impact=1, context=0.1).update(np.array([[0.4, 0, -1]]), [1, 0, 0], 1)
    assert after == pytest.approx(np.array([[1, 0.1, -0.4]]))
    assert in_words(after) == ["delighted, alert, unsure"]
