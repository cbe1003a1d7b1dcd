"""Emotion as pleasure (or valence), arousal and dominance, each from -1 to 1."""

import numpy as np
from numpy.typing import ArrayLike

from pomg.kernel.api import Array, Component, NonNegative, Share

CUTS = (-0.6, -0.2, 0.2, 0.6)
WORDS = (
    ("miserable", "unhappy", "neither happy nor unhappy", "pleased", "delighted"),
    ("listless", "calm", "alert", "lively", "agitated"),
    ("helpless", "unsure", "steady", "confident", "in command"),
)


class Emotion(Component):
    """The update of SALM: `E' = (1 - decay) E + impact * what happened + context * the setting`."""

    decay: Share = 0.2
    impact: NonNegative = 0.3
    context: NonNegative = 0.1

    def initial(self, n: int) -> Array:
        return np.zeros((n, 3))

    def update(self, emotion: Array, impact: ArrayLike, context: ArrayLike = 0.0) -> Array:
        pushed = self.impact * np.asarray(impact) + self.context * np.asarray(context)
        return np.clip((1 - self.decay) * emotion + pushed, -1, 1)


def in_words(emotion: Array) -> list[str]:
    """Each agent's emotion for a prompt, on five levels of each dimension."""
    return [
        ", ".join(words[level] for words, level in zip(WORDS, levels, strict=True))
        for levels in np.digitize(emotion, CUTS)
    ]
