"""Validate what a policy returned, and convert it for `transition`. Invalid actions fail."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pomg.kernel.config.errors import PomgError, unknown
from pomg.kernel.fast import Array
from pomg.kernel.loop.observation import Observation, Turn
from pomg.kernel.rules.kinds import Choice, Kind, PerSource, Target, Text, shaped
from pomg.kernel.world.labelled import Labelled, check_mask, labels_of, positions, with_labels


class Aimed(NamedTuple):
    """A `PerSource` action in `transition`: `actors[i]` gave `values[i]` to `targets[i]`."""

    actors: Array
    targets: Array
    values: Array


def resolve(
    turn: Turn, given: Any, masked: bool = True
) -> tuple[Array, dict[str, Any], Array | None]:
    """Return the agents whose actions are valid, those actions, and any failure reasons.

    A `Target` is converted from a slot of the feed to a row. Besides actions, a policy may return
    `"failure"` (a reason for each agent that could not decide, and empty text for the rest) and
    `"notes"` (arrays that go into the record).
    """
    kinds, n = turn.brief.actions, len(turn.ids)
    if type(given) is not dict or given.keys() != kinds.keys():
        _check_names(turn, given)
    reasons = None
    if "failure" in given:
        reasons = shaped(Text(), given["failure"], n, "The policy's 'failure'").copy()
        if Text().invalid(reasons) is not None:
            raise PomgError(
                "The policy's 'failure' is not text.",
                'Give a reason for each agent, as in np.where(failed, "time-out", "").',
            )
    values: dict[str, Any] = {}
    aimed = []
    for name, kind in kinds.items():
        size = n
        if type(kind) is PerSource:
            size = int(turn.feed(kind.feed).count.sum())
            turn.live().aimed[name] = turn.feed(kind.feed).table
            aimed.append((name, turn.feed(kind.feed)))
        value = given[name] if name in given else kind.blank(size)
        if isinstance(value, Labelled):  # match a column's options by label
            value = positions(labels_of(name, getattr(kind, "each", kind)), value)
        if not kind.fits(value, size):
            check_mask(labels_of(name, getattr(kind, "each", kind)), value)
            value = shaped(kind, value, size, f"The policy's action {name!r}")
            bad = kind.invalid(value)
            if bad is not None:
                bad = _per_agent(turn, kind, bad)
                _refuse_nan(turn, name, value, reasons)
                reasons = _blame(reasons, bad, f"{name} must be {kind}")
                value = _blanked(turn, kind, value, bad)
            value = value.astype(kind.dtype, copy=False)
        if type(kind) is Target:
            feed = turn.feed(kind.feed)
            rows, turn.live().aimed[name] = feed.row_at(value), feed.table
            reasons = _blame(reasons, (rows < 0) & (value >= 0), f"{name} names an empty slot")
            value = rows
        values[name] = value
    for name, mask in turn.legal().items() if masked else ():
        reasons = _blame(reasons, ~mask[np.arange(n), values[name]], f"{name} was not allowed")
    for name, feed in aimed:
        slots = slice(None) if reasons is None else feed.spread(reasons == "")
        values[name] = Aimed(feed.readers[slots], feed.rows[slots], values[name][slots])
    if reasons is None:
        return turn.ids, values, None
    able = reasons == ""
    values = {name: v if isinstance(v, Aimed) else v[able] for name, v in values.items()}
    return turn.ids[able], values, reasons


def labelled(kinds: Mapping[str, Kind], actions: Mapping[str, Any]) -> dict[str, Any]:
    """Actions as a scenario gets them: each `Choice` can also be compared with its labels."""
    found = dict(actions)
    for name, kind in kinds.items():
        if isinstance(kind, Choice):
            found[name] = with_labels(found[name], labels_of(name, kind))
        elif isinstance(kind, PerSource):
            values = with_labels(found[name].values, labels_of(name, kind.each))
            found[name] = found[name]._replace(values=values)
    return found


def merge(actions: dict[str, Any], given: Any, obs: Observation, own: Array, who: str) -> None:
    """Write the actions of the policy `who` into the rows `own` of a batch's `actions`."""
    if not isinstance(given, Mapping):
        raise PomgError(
            f"The policy {who} returned {type(given).__name__}, not a dict of actions.",
            "Return an array for each action. A policy with a mind needs an `initial` too.",
        )
    all_failed = np.all(np.asarray(given.get("failure", "")) != "")
    for name, kind in {**obs.actions, "failure": Text()}.items():
        rows = obs.seen(kind.feed).spread(own) if isinstance(kind, PerSource) else own
        if name in given:
            values = shaped(kind, given[name], int(rows.sum()), f"The action {name!r} of {who}")
            whole = actions.get(name, kind.blank(len(rows)))
            actions[name] = whole.astype(np.result_type(whole, values))
            actions[name][rows] = values
        elif not kind.optional and not all_failed:
            raise PomgError(
                f"The policy {who} gave no {name!r}, which the stage {obs.stage!r} asks for.",
                f"Return {kind} under that name, or choose a policy made for this scenario.",
            )
    for name, note in given.get("notes", {}).items():
        values = np.asarray(note)
        empty, dtype = (np.nan, np.float64) if values.dtype.kind in "biuf" else ("", object)
        name = f"{who}/policy" if name == "policy" else name  # a mix within a mix
        blank = np.full((len(obs), *values.shape[1:]), empty, dtype)
        actions["notes"].setdefault(name, blank)[own] = values
    for name in given.keys() - actions.keys():  # of another stage, or misspelled
        actions[name] = given[name]


def _check_names(turn: Turn, given: Any) -> None:
    kinds = turn.brief.actions
    if not isinstance(given, Mapping):
        example = ", ".join(f'"{name}": ...' for name in kinds)
        raise PomgError(
            f"The policy returned {type(given).__name__}, not a dict of actions.",
            f"Return {{{example}}}. A policy with a mind needs an `initial` too.",
        )
    for name in given:  # those of other stages are passed over
        if name not in (*kinds, *turn.live().env.all_actions, "failure", "notes"):
            raise unknown("action", name, kinds)
    all_failed = "failure" in given and np.all(np.asarray(given["failure"]) != "")
    for name, kind in kinds.items():
        if name not in given and not kind.optional and not all_failed:
            raise PomgError(
                f"The policy gave no {name!r}, which the stage {turn.brief.stage!r} asks for.",
                f"Return {kind} under that name, or choose a policy made for this scenario.",
            )


def _per_agent(turn: Turn, kind: Kind, mask: Array) -> Array:
    return turn.feed(kind.feed).sum(mask) > 0 if isinstance(kind, PerSource) else mask


def _blanked(turn: Turn, kind: Kind, values: Array, bad: Array) -> Array:
    out = kind.blank(len(values))
    good = ~(turn.feed(kind.feed).spread(bad) if isinstance(kind, PerSource) else bad)
    out[good] = values[good]
    return out


def _blame(reasons: Array | None, mask: Array, reason: str) -> Array | None:
    if not mask.any():
        return reasons
    reasons = np.full(len(mask), "", object) if reasons is None else reasons
    reasons[mask & (reasons == "")] = reason
    return reasons


def _refuse_nan(turn: Turn, name: str, values: Array, reasons: Array | None) -> None:
    """Stop the run on a NaN action, which is a bug in the policy and not a decision."""
    if values.dtype.kind != "f":
        return
    nan = np.asarray(np.isnan(values).any(axis=tuple(range(1, values.ndim))))
    nan = _per_agent(turn, turn.brief.actions[name], nan)
    if reasons is not None:
        nan = nan & (reasons == "")
    if nan.any():
        agent = turn.live()["id"][turn.ids[nan][0]]
        raise PomgError(
            f"The policy's action {name!r} is NaN for agent {agent!r}.",
            "Look for a division by zero, as on an empty feed; feed.mean takes a default.",
        )
