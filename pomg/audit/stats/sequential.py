"""`seeds = "auto"`: which designs get more seeds, and when to stop.

The looks are fixed before any run, and each has an equal share of the error rate. So all the
intervals that could ever be computed hold together, and no rule for stopping can spoil them.
"""

from collections.abc import Sequence
from typing import Any, Protocol

# The first look. A verdict there ends the study, so it decides how rare an event can go unseen.
CHEAP_LOOK, COSTLY_LOOK, MODEL_LOOK = 160, 60, 20
MAX_SEEDS = 640


class Judged(Protocol):
    """What the rule reads of an analysis."""

    @property
    def verdict(self) -> str | None: ...
    @property
    def sensitivity(self) -> str | None: ...
    @property
    def effects(self) -> Sequence[Any]: ...
    @property
    def contrasts(self) -> Sequence[Any]: ...
    @property
    def reference(self) -> Any: ...


def looks_up_to(max_seeds: int = MAX_SEEDS, first: int = MODEL_LOOK) -> tuple[int, ...]:
    """The first look, twice as many seeds, and so on, and then the cap."""
    doubled = (first << times for times in range(max_seeds.bit_length()))
    return (*(look for look in doubled if look < max_seeds), max_seeds)


def next_seeds(analyses: Sequence[Judged], seeds: Sequence[int], looks: Sequence[int]) -> list[int]:
    """How many seeds each design should have at the next look; the same, if the study is over.

    A design grows while it is undecided in a finding whose headline is inconclusive. The reference
    keeps up with the largest, so that every contrast has its pairs.
    """
    wanted = list(seeds)
    for analysis in analyses:
        if (analysis.verdict or analysis.sensitivity) != "inconclusive":
            continue
        judged = list(analysis.effects if analysis.verdict else analysis.contrasts)
        base = [effect.design for effect in analysis.effects].index(analysis.reference)
        places = [at for at in range(len(seeds)) if analysis.verdict or at != base]
        for at, effect in zip(places, judged, strict=True):
            # A design whose runs have no outcome, or end before it, would only use up the cap.
            if effect.status == "undecided" and effect.seeds and not effect.censored:
                wanted[at] = next((look for look in looks if look > seeds[at]), seeds[at])
        wanted[base] = max(wanted)
    return wanted


def grew_by_looks(sizes: Sequence[int], looks: int) -> bool:
    """Whether these numbers of seeds differ, and are all ones at which `auto` can stop."""
    firsts = CHEAP_LOOK, COSTLY_LOOK, MODEL_LOOK
    planned = (set(looks_up_to(max(sizes), first)) for first in firsts)
    return looks > 1 and len(set(sizes)) > 1 and any(set(sizes) <= each for each in planned)
