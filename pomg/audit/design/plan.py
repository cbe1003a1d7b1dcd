"""A study, read and checked: every design and arm as a scenario that is ready to play."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pomg.audit.design import factors as factoring
from pomg.audit.design.changes import changed, dotted
from pomg.audit.design.factors import DOSE, Design, Factor
from pomg.audit.design.foreign import foreign
from pomg.audit.design.judged import judge_setting
from pomg.audit.design.loaded import Loaded
from pomg.audit.design.opened import opened
from pomg.audit.design.player import Player
from pomg.audit.design.scenario import Scenario
from pomg.audit.design.spec import CONTROL, Place, Spec
from pomg.audit.design.variant import Variant
from pomg.io.fingerprint import file_digest, fingerprint, value_digest
from pomg.kernel.config import names
from pomg.kernel.config.component import parameters, parts, settings
from pomg.kernel.config.errors import PomgError, unknown
from pomg.kernel.config.limits import check_limit
from pomg.kernel.rules.families import AsPart

RESERVED = ("arm", "seed", "digest", "error", "round", "measure", "low", "middle", "high")
Change = tuple[Place, str, Any]  # where the study says it, the setting, and its value

# Raise this when a fix to the kernel changes results. Do not raise it for a mere release, which
# would invalidate the saved runs and model replies that a study has paid for.
KERNEL_VERSION = 0


def player_of(scenario: Any, given: Mapping[str, Any]) -> Player:
    """What a study's `scenario` names, with these settings."""
    player = scenario if isinstance(scenario, Player) else foreign(scenario)
    if player:
        return player.changed(given)
    return Scenario(changed(scenario, given))


class Plan:
    """A validated study, expanded so that `cells[i][arm]` is the `Variant` of design i."""

    def __init__(self, study: Spec) -> None:
        self.study, self.seeds, self.outcomes = study, study.all_seeds, study.named_outcomes()
        self.variants: dict[str, Variant] = {}  # by key: all that workers may be asked to play
        self.files: set[Path] = set()
        self.versions: dict[str, int] = {}
        self.digests: dict[str, str] = {}  # of input files and the user's code
        self._summaries = tuple(
            sorted({o.summary for o in self.outcomes.values() if o.summary}, key=str)
        )
        self.functions = {
            outcome.source(name): outcome.function
            for name, outcome in self.outcomes.items()
            if outcome.function
        }
        self.loaded: dict[str, dict[str, str]] = {}  # for each variant, the user's code in memory
        self._loaded = Loaded()
        with opened() as self.opened:  # the default factors are found by trial
            self._lay_out()

    def _lay_out(self) -> None:
        study = self.study
        measures = {outcome.measure for outcome in self.outcomes.values() if outcome.measure}
        measures |= {"*"} if study.observed else set()  # its file may name any
        self.coded = self._coded_files()
        self.base = self._base().measuring(measures)
        self.arms = {arm: dotted(changes) for arm, changes in study.arms.items()}
        self.factors = self._factors()
        with study.at("sample" if study.sample else "factors"):
            designs = factoring.count_designs(self.factors, study.sample, study.indices)
            check_limit("runs", designs * len(self.arms) * len(self.seeds), "The study")
            self.points = factoring.points(self.factors, study.sample, study.indices)
        self.names = [factor.name for factor in self.factors]
        self.designs = [dict(zip(self.names, p, strict=True)) for p in dict.fromkeys(self.points)]
        self.cells = [self.cell(design) for design in self.designs]
        self.reference = self._reference()
        self._check_outcomes()
        self._check_events()

    def cell(self, design: Design, more: Sequence[Change] = ()) -> dict[str, Variant]:
        """The variant of each arm of a design."""
        chosen: list[Change] = [
            (("factors", factor.name), key, value)
            for factor in self.factors
            for key, value in factor.settings(design[factor.name]).items()
        ]
        chosen += more
        shared = [change for change in chosen if not change[1].startswith(DOSE)]
        doses = [(at, key[len(DOSE) :], v) for at, key, v in chosen if key.startswith(DOSE)]
        if doses and len(self.arms) == 1:
            with self.study.at(*doses[0][0]):
                raise PomgError("The study varies a treatment, but has none.", "Add [treatment].")
        title = ", ".join(f"{name} = {level}" for name, level in design.items())
        cell = {}
        for arm, treatment in self.arms.items():
            table = ("treatments", arm) if self.study.treatments else ("treatment",)
            own = [((*table, key), key, value) for key, value in treatment.items()]
            changes = [*shared, *own, *(doses if arm != CONTROL else [])]
            player = self._changed(self.base.changed, [*self._fixed_roles(changes), *changes])
            cell[arm] = self.variant(player, ", ".join(filter(None, [title, f"{arm} arm"])))
            control = cell[CONTROL].player
            if isinstance(player, Scenario) and isinstance(control, Scenario):
                self._check_same_judges(player, control, table)
        return cell

    def _fixed_roles(self, changes: Sequence[Change]) -> list[Change]:
        """The study's own `roles.NAME` settings, which a change of `n` would otherwise scale."""
        if all(key != "n" for _, key, _ in changes):
            return []
        given = dotted(self.study.settings).items()
        return [((key,), key, value) for key, value in given if key.startswith("roles.")]

    def _check_same_judges(self, player: Scenario, control: Scenario, place: Place) -> None:
        if player.judged != control.judged:
            with self.study.at(*place):
                raise PomgError(
                    "A treatment changes the judge, who has to be the same in every arm.",
                    "Vary the judge under [factors].",
                )

    def variant(self, player: Player, title: str, task: str = "run") -> Variant:
        """Wrap `player` as a `Variant`, keyed by a hash of all that could change its results."""
        identity = player.identity
        inputs = fingerprint(identity, self.functions)
        self.files |= set(map(Path, inputs["files"]))
        self.versions |= inputs["versions"]
        self.digests |= inputs["files"] | inputs["code"]
        contents = [sorted(part.values(), key=str) for part in inputs.values()]
        # By position too, as a scheduler and a prior can share a name.
        contents.append([AsPart(part).version for part in parts(settings(identity))])
        measured = [self._summaries, self.functions] if self.functions else self._summaries
        key = value_digest([KERNEL_VERSION, task, identity, measured, contents])[:32]
        variant = Variant(key, title, player, self._summaries, task, self.functions)
        loaded = self._loaded.of(variant.code)
        if self.loaded.get(key, loaded) != loaded:  # two objects that print alike
            variant = replace(variant, key=value_digest([key, loaded])[:32])
        self.loaded[variant.key] = loaded
        return self.variants.setdefault(variant.key, variant)

    @property
    def played(self) -> list[Variant]:
        """The variants of the study itself, each once."""
        return list({v.key: v for cell in self.cells for v in cell.values()}.values())

    def _coded_files(self) -> dict[str, Path]:
        """For each judged outcome that has one, the file of the user's own scores."""
        found = {}
        for name, outcome in self.outcomes.items():
            if outcome.coded:
                with self.study.at("outcomes", name, "coded"), names.reading(self.study.folder):
                    found[name] = path = names.existing(outcome.coded)
                self.files.add(path)
                self.digests[str(path)] = file_digest(path)
        return found

    def _player(self, given: Mapping[str, Any]) -> Player:
        """The study's scenario with these settings, and with the judges of its outcomes."""
        judged = {name: o.judged_texts(name) for name, o in self.outcomes.items() if o.judge}
        if not judged:
            return player_of(self.study.scenario, given)
        of_judges = {key: v for key, v in given.items() if judge_setting(key, judged)[0]}
        player = player_of(self.study.scenario, {k: given[k] for k in given if k not in of_judges})
        if not isinstance(player, Scenario):
            raise PomgError(
                "A judged outcome reads a column of texts, which only pomg's scenarios have.",
                "Score the texts in an outcome's `function`, with pomg.llm.Judge.",
            )
        return replace(player, judged=judged).changed(of_judges)

    def _base(self) -> Player:
        study, given = self.study, dotted(self.study.settings)
        make = self._player
        try:
            with names.reading(study.folder):
                bare = make({})
            known = [*bare.settings, *parameters(Spec)]
            known += [key.partition(".")[0] for key in given if bare.takes_any]
        except PomgError:  # it lacks a default, or the next step will say what is wrong
            known = [key.partition(".")[0] for key in given]
        for key in given:
            if key.partition(".")[0] not in known:
                with study.at(key):
                    raise unknown("key", key, known)
        return self._changed(make, [((key,), key, value) for key, value in given.items()])

    def _changed(
        self, make: Callable[[dict[str, Any]], Player], changes: Sequence[Change]
    ) -> Player:
        def attempt(count: int) -> Player | PomgError:
            try:
                with names.reading(self.study.folder):
                    return make({key: value for _, key, value in changes[:count]})
            except PomgError as error:
                return error

        result = attempt(len(changes))
        if isinstance(result, Player):
            return result
        # Blame the first change after which the same error appears.
        first = next(n for n in range(len(changes) + 1) if str(attempt(n)) == str(result))
        with self.study.at(*(changes[first - 1][0] if first else ["scenario"])):
            raise result

    def _factors(self) -> list[Factor]:
        given = self.study.factors
        if given is None:
            with names.reading(self.study.folder):
                given = self.base.battery(list(self.arms.values()))
        found = []
        for name, levels in factoring.entries(given):
            with self.study.at("factors", name):
                if name in RESERVED:
                    raise PomgError(
                        f"A factor cannot be called {name!r}, which the results use.",
                        "Seeds go in `seeds`. For a setting of that name, name the levels: "
                        f"[factors.OTHER.levels], with lines like a = {{{name} = 1}}.",
                    )
                found.append(factoring.factor(name, levels, self.base))
        return found

    def _reference(self) -> int:
        wanted = dict(factoring.entries(self.study.reference))
        for name, level in wanted.items():
            with self.study.at("reference", name):
                if name not in self.names:
                    raise unknown("factor", name, self.names)
                levels = [design[name] for design in self.designs]
                if level not in levels:  # a default level may be named without its settings
                    meant = (full for full in levels if str(full).startswith(f"{level}:"))
                    wanted[name] = next(meant, None) if self.study.factors is None else None
                if wanted[name] is None:
                    raise unknown(f"level of {name}", level, set(map(str, levels)))
        for index, design in enumerate(self.designs):
            if wanted.items() <= design.items():
                return index
        with self.study.at("reference"):
            raise PomgError("The reference design is not in the sample.", "Name fewer levels.")

    def _check_outcomes(self) -> None:
        lengths = (variant.player.rounds for variant in self.played)
        rounds = min((length for length in lengths if length is not None), default=math.inf)
        self.check_windows(rounds)
        for name, outcome in self.outcomes.items():
            with self.study.at(*self.place_of(name)):
                if name in (*RESERVED, *self.names):
                    raise PomgError(
                        f"The name {name!r} of an outcome is taken, by a factor or by the results.",
                        f'Rename it, as in [outcomes.result] with measure = "{name}".',
                    )
                finals = self.base.env.final_outcomes if isinstance(self.base, Scenario) else ()
                is_last = outcome.is_final or (outcome.window and outcome.window[0] == rounds)
                if outcome.measure in finals and not is_last:
                    raise PomgError(
                        f"{outcome.measure!r} is taken only at the end, so it has no course.",
                        "Take its final value, or return it from `measure`.",
                    )

    def check_windows(self, rounds: float) -> None:
        """Refuse a window that reaches past runs of so many rounds."""
        for name, outcome in self.outcomes.items():
            first, last = outcome.window or (0, 0)
            if (last or first) > rounds:
                end = f"ends in round {last}" if last else f"starts in round {first}"
                with self.study.at(*self.place_of(name)):
                    raise PomgError(
                        f"The window of {name!r} {end}, but a run has {rounds}.",
                        "Move the window, or raise the number of rounds.",
                    )

    def _check_events(self) -> None:
        """Refuse a treatment whose only event is due after the last round."""
        for cell in self.cells if isinstance(self.base, Scenario) else ():
            control = cell[CONTROL].env
            for arm, variant in cell.items():
                rounds, events = variant.env.rounds, variant.env.events
                late = [e.round for e in events if e.round > rounds and e not in control.events]
                timely = [event for event in events if event.round <= rounds]
                if not late or timely != [e for e in control.events if e.round <= rounds]:
                    continue
                table = ("treatments", arm) if self.study.treatments else ("treatment",)
                with self.study.at(*table, "events"):
                    raise PomgError(
                        f"With {variant.title}, the change is planned for round {late[0]}, but a "
                        f"run has {rounds} rounds, so it would never happen.",
                        "Plan it for an earlier round, or raise `rounds`.",
                    )

    def shortened(self, text: str) -> str:
        """Replace the full paths of the study's files by their names, for use in a report."""
        for path in map(Path, sorted(self.digests, key=len, reverse=True)):
            text = text.replace(str(path), path.name)
        return text

    def place_of(self, outcome: str) -> Place:
        return ("outcomes", outcome) if outcome in self.study.outcomes else ("outcome",)
