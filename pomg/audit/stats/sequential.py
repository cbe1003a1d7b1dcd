"""The stopping rule of `seeds = "auto"`: which designs get more seeds, and how many.

A look is an interim analysis. The looks are fixed before any run, and each has an equal share of
the error rate. So all the intervals that could ever be computed hold together, whenever the study
stops.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a study is defined without loading pandas and SciPy
    from pomg.audit.stats.result import Analysis

# The first look. A verdict there ends the study, so it decides how rare an event can go unseen.
CHEAP_LOOK, COSTLY_LOOK, MODEL_LOOK = 160, 60, 20
MAX_SEEDS = 640
# Findings that say that a verdict may not last, and that more seeds would settle.
DOUBTS = {"long-tail", "suspect-failures"}


def looks_up_to(max_seeds: int = MAX_SEEDS, first: int = MODEL_LOOK) -> tuple[int, ...]:
    """The numbers of seeds at the looks: `first`, doubled again and again, and then `max_seeds`."""
    doubled = (first << times for times in range(max_seeds.bit_length()))
    return (*(look for look in doubled if look < max_seeds), max_seeds)


def next_seeds(
    analyses: Sequence["Analysis"], seeds: Sequence[int], looks: Sequence[int]
) -> list[int]:
    """The number of seeds for each design at the next look. It equals `seeds` if the study is over.

    A design gets more seeds while it is undecided in an inconclusive analysis, and every design
    does while an analysis has one of the `DOUBTS`. The reference design gets as many as any other,
    so that every contrast is paired.
    """
    wanted = list(seeds)
    for analysis in analyses:
        is_doubted = not analysis.withheld and any(f.code in DOUBTS for f in analysis.findings)
        if analysis.headline != "inconclusive" and not is_doubted:
            continue
        base = [effect.design for effect in analysis.effects].index(analysis.reference)
        places = [at for at in range(len(seeds)) if analysis.verdict or at != base]
        for at, effect in zip(places, analysis.judged, strict=True):
            # A design whose runs have no outcome, or end before it, would only use up the cap.
            if (
                (effect.status == "undecided" or is_doubted)
                and effect.seeds
                and not effect.censored
            ):
                wanted[at] = next((look for look in looks if look > seeds[at]), seeds[at])
        wanted[base] = max(wanted)
    return wanted


def grew_by_looks(sizes: Sequence[int], looks: int) -> bool:
    """Whether the designs differ in their numbers of seeds only because `auto` added some."""
    firsts = CHEAP_LOOK, COSTLY_LOOK, MODEL_LOOK
    planned = (set(looks_up_to(max(sizes), first)) for first in firsts)
    return looks > 1 and len(set(sizes)) > 1 and any(set(sizes) <= each for each in planned)
