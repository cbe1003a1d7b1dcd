"""How many rounds a variant's runs could have had. A function shows that only by its runs."""

from collections.abc import Callable, Iterable, Sequence

from pomg.audit.design.variant import Variant
from pomg.audit.running.play import Run


def length_settings(variant: Variant, rounds: int) -> list[str]:
    """The names of the settings that may give the variant this number of rounds."""
    if variant.player.rounds is not None and "rounds" in variant.player.settings:
        return ["rounds"]
    settings = variant.player.settings.items() if rounds else ()
    return [name for name, v in settings if type(v) is int and v in (rounds, rounds + 1)]


def last_rounds(
    variants: Sequence[Variant], runs_of: Callable[[Variant], Iterable[Run]], stretch: int = 1
) -> dict[str, int]:
    """The last round of each variant, by key, where its length was multiplied by `stretch`.

    A function's run that is shorter than the study's longest has ended early, unless the setting
    that gives that length is lower for it.
    """
    found = {v.key: stretch * v.player.rounds for v in variants if v.player.rounds is not None}
    functions = [variant for variant in variants if variant.key not in found]
    own = {v.key: max((r.facts.get("rounds", 0) for r in runs_of(v)), default=0) for v in functions}
    if functions:
        longest = max(functions, key=lambda variant: own[variant.key])
        most, full = own[longest.key], longest.player.settings
        names = length_settings(longest, most // stretch)
        for variant in functions:
            values = {name: variant.player.settings.get(name) for name in names}
            fewer = [full[name] - v for name, v in values.items() if type(v) is int]
            found[variant.key] = max(own[variant.key], most - stretch * max([0, *fewer]))
    return found
