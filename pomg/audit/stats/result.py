"""`Analysis`: the estimates, the verdict and the findings for one outcome and one treatment."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from pomg.audit.stats.cells import Design, spoken
from pomg.audit.stats.findings import Finding, texts
from pomg.audit.stats.typical import Typical
from pomg.audit.stats.verdict import (
    OPENINGS,
    Effect,
    contrast_sentence,
    effects_in_words,
    number,
    sensitivity_sentence,
    written,
)

WITHHELD, INCONCLUSIVE = "withheld", "inconclusive"

# What to do next, where no check has advice.
_NEXT = {
    "holds": "Report it with its designs. To try it harder, add a factor that your theory leaves "
    "open.",
    "negligible": "Report it with its margin and its designs.",
    "robust": "Report it with its margin and its designs.",
    "vanishes": "Report the effect only for the designs that have it, or argue for one of them.",
    "reverses": "Report no direction without its design, or argue for one of the designs.",
    "sensitive": "Report the outcome for each design, or argue for one of them.",
    INCONCLUSIVE: "Play more seeds.",
    WITHHELD: "Mend the cause, and run the study again.",
    None: "Name a treatment, or a factor and a margin, to get a verdict.",
}


@dataclass(frozen=True, repr=False)
class Analysis:
    """An outcome, and at most one treatment, across the designs of a study.

    `effects` are treated minus control or, without a treatment, each design's mean. `contrasts`
    compare those with the `reference` design's. `seeds_needed` is the total per design that would
    decide an inconclusive headline. `pairing_gain` is how many times the runs independent seeds
    would need for the same standard error. `values[i][arm]` are the outcomes of design i, on the
    `scale` that was analyzed.

    `typical` answers the same question for the median seed. `unchanged` says that the treatment
    changed no run at all. `twins` are the positions of designs whose runs repeat an earlier one's.
    `findings` are what the checks found; `withheld`, `warnings` and `notes` give their texts.
    """

    outcome: str
    factors: tuple[str, ...]
    treatment: str | None
    control: Any
    treated: Any
    margin: float | None
    level: float
    method: str
    contrast_method: str
    effects: list[Effect]
    verdict: str | None
    reference: Design
    contrasts: list[Effect]
    sensitivity: str | None
    variance: dict[str, float]
    seeds: list[Any]
    seeds_needed: int | None
    pairing_gain: float | None
    complete: bool
    values: list[dict[Any, np.ndarray]] = field(compare=False)
    typical: Typical = field(default_factory=Typical)
    unchanged: bool = False
    twins: tuple[int, ...] = ()
    scale: str = "linear"
    findings: list[Finding] = field(default_factory=list)

    def with_findings(self, findings: Iterable[Finding]) -> Self:
        """Return a copy with these findings first. They can withhold or withdraw the verdict."""
        every = list(dict.fromkeys([*findings, *self.findings]))
        if texts(every, "withheld"):
            return replace(
                self,
                findings=[each for each in every if each.severity not in ("advice", "caveat")],
                verdict=WITHHELD,
                sensitivity=self.sensitivity and WITHHELD,
                effects=[replace(effect, status=None) for effect in self.effects],
                contrasts=[replace(contrast, status=None) for contrast in self.contrasts],
                typical=Typical(WITHHELD, [replace(e, status=None) for e in self.typical.effects]),
                seeds_needed=None,
            )
        if not texts(every, "inconclusive"):
            return replace(self, findings=every)
        if self.treatment is None:
            return replace(self, findings=every, sensitivity=INCONCLUSIVE)
        typical = replace(self.typical, verdict=INCONCLUSIVE)
        return replace(self, findings=every, verdict=INCONCLUSIVE, typical=typical)

    @property
    def headline(self) -> str | None:
        """The verdict or, without a treatment, the sensitivity."""
        return self.verdict or self.sensitivity

    @property
    def judged(self) -> list[Effect]:
        """What the headline rests on: the effects or, without a treatment, the contrasts."""
        return self.effects if self.treatment else self.contrasts

    @property
    def withheld(self) -> str:
        """The cause and remedy of a withheld verdict, or empty text if it is not withheld."""
        return next(iter(texts(self.findings, "withheld")), "")

    @property
    def warnings(self) -> list[str]:
        """Problems that the checks found, and that do not withhold the verdict."""
        return texts(self.findings, "warning")

    @property
    def notes(self) -> list[str]:
        """The texts of the findings that are notes, followed by those that are advice."""
        return [*texts(self.findings, "note"), *texts(self.findings, "advice")]

    @property
    def next_step(self) -> str:
        """The first advice of a check, or else the usual next step after this verdict."""
        return next(iter(texts(self.findings, "advice")), _NEXT[self.headline])

    @property
    def means(self) -> list[dict[Any, float | None]]:
        """For each design, the mean outcome of each arm."""
        return [
            {arm: float(runs.mean()) if len(runs) else None for arm, runs in design.items()}
            for design in self.values
        ]

    @property
    def _distinct(self) -> list[Effect]:
        return [effect for at, effect in enumerate(self.effects) if at not in self.twins]

    @property
    def quantity(self) -> str:
        """The outcome's name on the scale that was analyzed."""
        names = {"log": f"log {self.outcome}", "log1p": f"log(1 + {self.outcome})"}
        return names.get(self.scale, self.outcome)

    @property
    def treatment_name(self) -> str:
        """The treated arm as a sentence names it."""
        if self.treated == "treated":
            return "the treatment"
        return self.arm_name(self.treated)

    def arm_name(self, arm: Any) -> str:
        """A value of the treatment column as a sentence names it."""
        named_arm = self.treatment == "arm" and isinstance(arm, str)
        return arm if named_arm else f"{self.treatment} = {spoken(arm)}"

    @property
    def title(self) -> str:
        """A heading that names the outcome and, if there is one, the treatment."""
        if self.treatment is None:
            return f"{self.quantity} across designs"
        return f"Effect of {self.treatment_name} on {self.quantity}"

    @property
    def sentence(self) -> str:
        """The headline in plain words, with the caveats that belong to it."""
        if self.withheld:
            return f"The verdict is withheld. {self.withheld}"
        return " ".join([self._verdict_sentence, *texts(self.findings, "caveat")])

    @property
    def _verdict_sentence(self) -> str:
        causes = " ".join(texts(self.findings, "inconclusive"))
        if self.verdict is None or self.margin is None:
            return f"{self.contrast_sentence} {causes}".strip()
        if self.unchanged:
            return (
                f"{self.treatment_name[0].upper()}{self.treatment_name[1:]} changed nothing: on "
                "every seed, the treated run is identical to its control. Check that the scenario "
                "reads what it sets, before you report that it has no effect."
            )
        words = effects_in_words(self._distinct, self.quantity, self.treatment_name, self.margin)
        if causes:  # the effects alone would seem to give a verdict
            return f"{OPENINGS[self.verdict]}. In the study's own runs, {words} {causes}"
        return f"{OPENINGS[self.verdict]}: {words}"

    @property
    def contrast_sentence(self) -> str:
        """A sentence on how the other designs compare with the reference design."""
        if self.withheld:
            return "No comparison of the designs is given, since the verdict is withheld."
        if self.treatment is None:
            compared = contrast_sentence(self.contrasts, self.reference, self.quantity, self.margin)
            return sensitivity_sentence(self.sensitivity, compared)
        what = f"the effect on {self.quantity}"
        return contrast_sentence(self.contrasts, self.reference, what, self.margin)

    @property
    def means_sentence(self) -> str:
        """A sentence with each arm's mean outcome, as a range over the designs."""
        parts, varies = [], False
        for arm in self.values[0]:
            known = [mean for mean in (design[arm] for design in self.means) if mean is not None]
            if not known:
                continue
            ends = list(dict.fromkeys([number(min(known)), number(max(known))]))
            varies |= len(ends) > 1
            parts.append(" to ".join(ends) + (f" ({self.arm_name(arm)})" if self.treatment else ""))
        by_design = ", by design" if varies else ""
        return f"Mean {self.quantity}{by_design}: {'; '.join(parts)}." if parts else ""

    def to_json(self) -> dict[str, Any]:
        """Plain data for `json.dumps`. What cannot be estimated is None, never NaN."""
        keys = (
            *("outcome", "treatment", "control", "treated", "margin", "level", "method", "scale"),
            *("verdict", "sentence", "next_step", "variance", "reference", "sensitivity"),
            *("seeds_needed", "pairing_gain", "complete", "notes", "warnings"),
        )
        roles = ["control", "treated"] if self.treatment else ["mean"]
        return {key: getattr(self, key) for key in keys} | {
            "effects": [effect.to_json() for effect in self.effects],
            "means": [dict(zip(roles, design.values(), strict=True)) for design in self.means],
            "contrasts": [contrast.to_json() for contrast in self.contrasts],
            "typical": asdict(self.typical)
            | {"effects": [e.to_json() for e in self.typical.effects]},
            "findings": [asdict(finding) for finding in self.findings],
        }

    def __repr__(self) -> str:
        numbers = zip(self.effects, written(self.effects), strict=True)
        lines = [
            self.sentence,
            *(f"Warning: {warning}" for warning in self.warnings),
            self.means_sentence,
            *(f"  {effect.label}: {' '.join(text)}" for effect, text in numbers),
            *texts(self.findings, "note"),
            f"Next: {self.next_step}",
        ]
        return "\n".join(filter(None, lines))
