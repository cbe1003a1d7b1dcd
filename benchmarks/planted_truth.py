"""How often the audit's statistics are right, on synthetic studies whose truth is known.

    python benchmarks/planted_truth.py [--studies 1000] [--only WORD]

Most studies have 9 designs and go through `analyze`, as a user's table would. Studies that add
seeds take longer, so there are fewer of those.
"""

import argparse
import itertools
import zlib
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import stats

from pomg.audit import Study as AuditStudy
from pomg.audit.stats.analysis import analyze
from pomg.audit.stats.result import Analysis
from pomg.audit.stats.sequential import (
    CHEAP_LOOK,
    MAX_SEEDS,
    looks_up_to,
    next_seeds,
)

DESIGNS = list(itertools.product(range(3), range(3)))
K = len(DESIGNS)
MARGIN = 0.1

# Outcomes of the control and the treated arm, by design and seed, and the true effect.
Study = tuple[np.ndarray, np.ndarray, float]
Outcome = Callable[[np.random.Generator, int], Study]


def normal(rng: np.random.Generator, seeds: int) -> Study:
    control = rng.normal(size=seeds) + rng.normal(size=(K, seeds))
    return control, control + rng.normal(0.5, 0.65, (K, seeds)), 0.5


def lognormal(rng: np.random.Generator, seeds: int) -> Study:
    """The treatment doubles a skewed outcome, so the differences are as skewed."""
    control = rng.lognormal(size=(K, seeds))
    return control, 2 * control, float(np.exp(0.5))


def coin(before: float, after: float, shared: bool = True) -> Outcome:
    """A 0/1 outcome. With shared luck, most seeds give the same result in both arms."""

    def draw(rng: np.random.Generator, seeds: int) -> Study:
        luck = rng.random((2, K, seeds))
        return 1.0 * (luck[0] < before), 1.0 * (luck[0 if shared else 1] < after), after - before

    return draw


def cascade(before: float, after: float) -> Outcome:
    """Nearly everyone is reached or nearly no one; the treatment makes a cascade likelier."""

    def draw(rng: np.random.Generator, seeds: int) -> Study:
        control, treated, effect = coin(before, after)(rng, seeds)
        rest = rng.uniform(0, 0.1, (K, seeds))
        return 0.8 * control + rest, 0.8 * treated + rest, 0.8 * effect

    return draw


OUTCOMES: dict[str, Outcome] = {
    "normal": normal,
    "lognormal, sigma 1": lognormal,
    "cascade, 0.30 to 0.35": cascade(0.30, 0.35),
    "0/1, 0.05 to 0.10": coin(0.05, 0.10),
    "0/1, 0.2 to 0.4": coin(0.2, 0.4),
}
RARE = cascade(0.05, 0.07)


def shared_harm(rng: np.random.Generator, seeds: int) -> Study:
    """What 20 seeds miss: a harm in a tenth of the seeds, and in the same seeds in every design."""
    control = rng.normal(size=(K, seeds))
    harm = 5.0 * (rng.random(seeds) < 0.1)
    return control, control + rng.normal(0.5, 0.1, (K, seeds)) - harm, 0.0


def tenfold(outcome: Outcome) -> Outcome:
    """One design's noise is ten times the others', around the same effect."""

    def draw(rng: np.random.Generator, seeds: int) -> Study:
        control, treated, effect = outcome(rng, seeds)
        return control * TENFOLD, (treated - effect) * TENFOLD + effect, effect

    return draw


def shifted(differences: Callable[[np.random.Generator, int], np.ndarray]) -> Outcome:
    def draw(rng: np.random.Generator, seeds: int) -> Study:
        control = rng.normal(size=(K, seeds))
        return control, control + differences(rng, seeds), np.nan

    return draw


def skewed(rng: np.random.Generator, seeds: int) -> np.ndarray:
    """Lognormal noise with mean 0 and standard deviation 1."""
    return (rng.lognormal(size=(K, seeds)) - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1))


def two_modes(effect: float, noise: float) -> Outcome:
    def draw(rng: np.random.Generator, seeds: int) -> Study:
        control = 0.8 * (rng.random((K, seeds)) < 0.5) + rng.uniform(0, 0.05, (K, seeds))
        return control, control + rng.normal(effect, noise, (K, seeds)), effect

    return draw


TENFOLD = np.array([[1]] * (K - 1) + [[10]])
BUT_ONE = np.array([[1]] * (K - 1) + [[0]])

# Effects that are plain to see: how they are drawn, the margin, and the right verdict.
PLAIN: dict[str, tuple[Outcome, float, str]] = {
    "1.2 + z": (shifted(lambda rng, n: rng.normal(1.2, 1, (K, n))), 0.1, "holds"),
    "2 + z, and 0 in one": (
        shifted(lambda rng, n: rng.normal(2, 1, (K, n)) * BUT_ONE),
        0.25,
        "vanishes",
    ),
    "skewed, one tenfold": (
        shifted(lambda rng, n: (2 + 0.5 * skewed(rng, n)) * TENFOLD),
        0.5,
        "holds",
    ),
    "two modes, 0.1": (two_modes(0.1, 0.01), 0.05, "holds"),
    "two modes, 0": (two_modes(0, 0), 0.05, "negligible"),
    "lognormal, doubled": (lognormal, 0.1, "holds"),
}


def audit(
    control: np.ndarray,
    treated: np.ndarray,
    paired: bool = True,
    seeds: list[int] | None = None,
    **more,
) -> Analysis:
    """The analysis of all the runs, or of each design's first `seeds`."""
    arm, design, seed = np.indices((2, *control.shape)).reshape(3, -1)
    a, b = np.array(DESIGNS)[design].T
    columns = {"a": a, "b": b, "arm": arm, "y": np.ravel([control, treated])}
    table = pd.DataFrame(columns | {"seed": seed if paired else np.arange(len(seed))})
    table = table[seed < np.array(seeds)[design]] if seeds else table
    settings = {"factors": ["a", "b"], "treatment": "arm", "control": 0, "margin": MARGIN}
    return analyze(table, outcome="y", **settings | more)


def play_on(
    control: np.ndarray, treated: np.ndarray, first: int = CHEAP_LOOK, **more
) -> tuple[Analysis, list[int]]:
    """As `seeds = "auto"` does: the last analysis, and the seeds of each design."""
    looks = looks_up_to(control.shape[1], first)
    seeds = [looks[0]] * K
    while True:
        analysis = audit(control, treated, seeds=seeds, looks=len(looks), **more)
        if seeds == (seeds := next_seeds([analysis], seeds, looks)):
            return analysis, seeds


def power(name: str, studies: int, rng: np.random.Generator) -> dict[str, float]:
    """How often the mean's verdict, and the typical one, is right with 20 seeds."""
    outcome, margin, right = PLAIN[name]
    found = [audit(*outcome(rng, 20)[:2], margin=margin) for _ in range(studies)]
    return {
        "mean": np.mean([analysis.verdict == right for analysis in found]),
        "typical": np.mean([analysis.typical.verdict == right for analysis in found]),
    }


def power_of_auto(name: str, studies: int, rng: np.random.Generator) -> dict[str, float]:
    outcome, margin, right = PLAIN[name]
    found = [play_on(*outcome(rng, MAX_SEEDS)[:2], margin=margin) for _ in range(studies)]
    return {
        "right": np.mean([analysis.verdict == right for analysis, _ in found]),
        "seeds a design": np.mean([seeds for _, seeds in found]),
    }


def false_with_auto(
    outcome: Outcome, studies: int, rng: np.random.Generator, cap: int = MAX_SEEDS
) -> dict[str, float]:
    """On the edge, any verdict at all rests on an interval that missed."""
    found = [play_on(*on_the_edge(outcome, rng, cap)[:2])[0] for _ in range(studies)]
    return {"false": np.mean([analysis.verdict != "inconclusive" for analysis in found])}


# Losses with a mean of 2, which turn a gain of 1 into an effect of -1. Most seeds show the gain.
LOSSES: dict[str, Callable[[np.random.Generator, int], np.ndarray]] = {
    "a harm in 10%": lambda rng, n: (rng.random(n) < 0.1) * 2 / 0.1,
    "a harm in 3%": lambda rng, n: (rng.random(n) < 0.03) * 2 / 0.03,
    "a lognormal loss": lambda rng, n: 2 * rng.lognormal(-2, 2, n),
}


def is_false(analysis: Analysis) -> bool:
    """Whether it has a verdict other than the true one: that the outcome is lowered everywhere."""
    lowered = all(effect.status == "negative" for effect in analysis.effects)
    return analysis.verdict != "inconclusive" and not lowered


def rare_loss(name: str, studies: int, rng: np.random.Generator) -> dict[str, float]:
    """The loss strikes the same seeds in every design, so that no design can warn another."""
    false = 0
    for _ in range(studies):
        control = rng.normal(size=(K, MAX_SEEDS))
        gain = rng.normal(1, 0.1, (K, MAX_SEEDS))
        false += is_false(play_on(control, control + gain - LOSSES[name](rng, MAX_SEEDS))[0])
    return {"false": false / studies}


def lossy(seed: int, name: str = "", study: int = 0, gain: float = 1, treated: bool = False):
    rng = np.random.default_rng([seed, study])
    return rng.normal() + treated * (rng.normal(gain, 0.1) - LOSSES[name](rng, 1)[0])


def rare_loss_by_default(
    name: str, gain: float, studies: int, rng: np.random.Generator
) -> dict[str, float]:
    """Whole audits of one design, which name no seeds and no margin. A gain of 2 has no effect."""
    found = [
        AuditStudy(lossy, name=name, study=int(study), gain=gain, treatment={"treated": True})
        .run(workers=0, progress=False)
        .analyses[0]
        for study in rng.integers(2**31, size=studies)
    ]
    return {
        "false": np.mean([a.effects[0].status == "positive" for a in found]),
        "lowered": np.mean([a.effects[0].status == "negative" for a in found]),
        "negligible": np.mean([a.verdict == "negligible" for a in found]),
        "warned": np.mean([bool(analysis.warnings) for analysis in found]),
    }


def failing(control: float, treated: float, studies: int, rng: np.random.Generator) -> dict:
    """How often the verdict is withheld, where these shares of each arm's seeds fail."""
    withheld = 0
    for _ in range(studies):
        arms = normal(rng, MAX_SEEDS)[:2]
        for runs, share in zip(arms, (control, treated), strict=True):
            runs[:, rng.random(MAX_SEEDS) < share] = np.nan
        withheld += play_on(*arms)[0].verdict == "withheld"
    return {"withheld": withheld / studies}


def false_typical(studies: int, rng: np.random.Generator) -> dict[str, float]:
    """Eight medians of skewed differences exactly at minus the margin, and one far above."""
    false = covered = 0
    medians = np.array([-MARGIN] * (K - 1) + [20])
    for _ in range(studies):
        control = rng.normal(size=(K, 20))
        treated = control + rng.lognormal(size=(K, 20)) - 1 + medians[:, None]
        typical = audit(control, treated).typical
        false += typical.verdict != "inconclusive"
        covered += all(e.low <= m <= e.high for e, m in zip(typical.effects, medians, strict=True))
    return {"false": false / studies, "coverage": covered / studies}


def miss_with_20_seeds(studies: int, rng: np.random.Generator) -> dict[str, float]:
    found = [audit(*shared_harm(rng, 20)[:2]) for _ in range(studies)]
    return {
        "coverage": np.mean([all(e.low <= 0 <= e.high for e in a.effects) for a in found]),
        "false": np.mean([a.verdict not in ("inconclusive", "negligible") for a in found]),
    }


def plain_t(differences: np.ndarray) -> np.ndarray:
    """The textbook Bonferroni t limits, one row per design."""
    n = differences.shape[1]
    reach = stats.t.isf(0.025 / K, n - 1) * differences.std(axis=1, ddof=1) / np.sqrt(n)
    return differences.mean(axis=1)[:, None] + np.outer(reach, [-1, 1])


def coverage(
    outcome: Outcome, studies: int, rng: np.random.Generator, seeds: int = 20, paired: bool = True
) -> dict[str, float]:
    """The share of studies in which every interval holds the truth, and the mean width."""
    rows = []
    for _ in range(studies):
        control, treated, truth = outcome(rng, seeds)
        if not paired:
            treated = outcome(rng, seeds)[1]
        analysis = audit(control, treated, paired)
        ours = np.array([(effect.low, effect.high) for effect in analysis.effects])
        row = {"contrasts": all(c.low <= 0 <= c.high for c in analysis.contrasts)}
        for name, limits in ("", ours), ("t ", plain_t(treated - control)):
            row[f"{name}coverage"] = ((limits[:, 0] <= truth) & (truth <= limits[:, 1])).all()
            row[f"{name}width"] = np.diff(limits).mean()
        rows.append(row)
    return pd.DataFrame(rows).mean().to_dict()


def on_the_edge(outcome: Outcome, rng: np.random.Generator, seeds: int) -> Study:
    """Eight designs exactly at minus the margin, and one far above: `reverses` would be false."""
    control, treated, truth = outcome(rng, seeds)
    return control, treated - truth + np.array([[-MARGIN]] * (K - 1) + [[20]]), -MARGIN


def false_reverses(outcome: Outcome, studies: int, rng: np.random.Generator) -> dict[str, float]:
    ours = textbook = 0
    for _ in range(studies):
        control, treated, _ = on_the_edge(outcome, rng, 20)
        ours += audit(control, treated).verdict == "reverses"
        textbook += (plain_t(treated - control)[:, 1] < -MARGIN).any()
    return {"false": ours / studies, "t false": textbook / studies}


def recovered(
    planted: dict[str, float], studies: int, rng: np.random.Generator
) -> dict[str, float]:
    """The mean estimated shares. Half of the seed's variance is common to all designs."""
    a, b = (np.array(DESIGNS).T - 1) * np.sqrt(1.5)  # each has mean 0 and variance 1
    terms = {"a": a, "b": b, "a:b": a * b}
    effects = sum(np.sqrt(planted[name]) * term for name, term in terms.items())[:, None]
    rows = []
    for _ in range(studies):
        control = rng.normal(size=(K, 20))
        noise = np.sqrt(planted["seed"] / 2) * (rng.normal(size=20) + rng.normal(size=(K, 20)))
        rows.append(audit(control, control + effects + noise).variance)
    return pd.DataFrame(rows).mean().to_dict()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--only", default="", help="measure the lines that hold this word")
    given = parser.parse_args()
    studies, half, fifth = given.studies, given.studies // 2, given.studies // 5

    def show(name: str, measure: Callable[..., dict[str, float]], *first, **more) -> None:
        if given.only in name:
            result = measure(*first, rng=np.random.default_rng(zlib.crc32(name.encode())), **more)
            print(f"{name:46}", "  ".join(f"{k} {v:.3f}" for k, v in result.items()), flush=True)

    for shares in (0.1, 0.1), (0, 0.03), (0.1, 0.2), (0, 0.1):
        show(f"failures: {shares}", failing, *shares, 2 * fifth)
    for name in LOSSES:
        for gain in 1, 2:
            show(f"default audit: {name}, gain {gain}", rare_loss_by_default, name, gain, 2 * fifth)
        show(f"auto from {CHEAP_LOOK}: {name}", rare_loss, name, 2 * fifth)
    for name in PLAIN:
        show(f"power: {name}", power, name, half)
        show(f"power of auto: {name}", power_of_auto, name, 2 * fifth)
    for name, outcome in OUTCOMES.items():
        show(name, coverage, outcome, studies)
    for seeds in (20, 10):
        show(f"cascade, 0.05 to 0.07, {seeds} seeds", coverage, RARE, studies, seeds=seeds)
    show("cascade, 0.30 to 0.35, 160 seeds", coverage, cascade(0.3, 0.35), fifth, seeds=160)
    show("one design tenfold: lognormal", coverage, tenfold(lognormal), half)
    show("a shared harm", miss_with_20_seeds, half)
    show("typical on the edge", false_typical, half)
    for name, outcome in list(OUTCOMES.items())[:3]:
        show(f"reverses: {name}", false_reverses, outcome, studies)
        show(f"auto on the edge: {name}", false_with_auto, outcome, 2 * fifth)
    for name, outcome in OUTCOMES.items():
        show(f"10 seeds: {name}", coverage, outcome, half, seeds=10)
        show(f"unpaired: {name}", coverage, outcome, half, paired=False)
    for shares in (0.5, 0.2, 0.1, 0.2), (0.3, 0, 0, 0.7), (0, 0, 0, 1):
        planted = dict(zip(("a", "b", "a:b", "seed"), shares, strict=True))
        show(f"shares: {shares}", recovered, planted, fifth)


if __name__ == "__main__":
    main()
